// SPDX-License-Identifier: MIT
#pragma once

#include <cstdio>
#include <cstdlib>
#include <gputopo.hpp>

#define EXPECT(condition) \
	((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

// On the CPU, a buffer's pool is that of the kind "device" too.
inline uint64_t allocated(const gputopo_cxx::device &device, gputopo_memory_kind kind)
{
	gputopo_pool_stats stats = {};

	gputopo_cxx::check(gputopo_pool_get_stats(device.get(), kind, GPUTOPO_NODE_NEAR, &stats,
						  sizeof(stats)));
	return stats.bytes_allocated;
}
