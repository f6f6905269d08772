// SPDX-License-Identifier: MIT
// Thrust's vectors and temporary memory come from the pool, on its C++ system or on CUDA.
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <gputopo-thrust.hpp>

#include "expect.hpp"

namespace gt = gputopo_cxx;

int main()
{
	const gt::context context({ { "statistics", "on" } });
	const gt::device device(context);
	const gt::queue queue = device.backend() == "cuda" ? gt::queue::wrap_cuda(device, nullptr) :
							     gt::queue(device);
	gt::thrust_allocator<int> allocator(queue);
	gt::thrust_allocator<char> temporary(allocator);
	gputopo_pool_stats stats = {};

	{
		thrust::device_vector<int, gt::thrust_allocator<int>> numbers(100000, allocator);

		EXPECT(allocated(device, GPUTOPO_KIND_DEVICE) == 400000);
		thrust::sequence(numbers.begin(), numbers.end(), 100000, -1);
		thrust::stable_sort(thrust::device(temporary), numbers.begin(), numbers.end());
		EXPECT(numbers[0] == 1 && numbers[99999] == 100000);
	}
	gputopo_pool_get_stats(device.get(), GPUTOPO_KIND_DEVICE, GPUTOPO_NODE_NEAR, &stats,
			       sizeof(stats));
	EXPECT(stats.bytes_allocated == 0 && stats.hits + stats.misses > 1);
	try {
		allocator.allocate(size_t{ 1 } << 55);
		EXPECT(false);
	} catch (const std::bad_alloc &refusal) {
		std::printf("Thrust works on %s: %s\n", device.id().c_str(), refusal.what());
	}
}
