/* SPDX-License-Identifier: MIT */
#include "backends/cuda/driver.h"

#include "lib/base/fork.h"

struct cuda_driver cuda;

int cuda_driver_start(void)
{
	static const struct cuda_symbol symbols[] = { CUDA_BACKEND_FUNCTIONS(CUDA_SYMBOL) };
	static struct fork_safe_lock lock;
	static bool started;
	FORK_SAFE_LOCKED(&lock);
	int r = started ? 0 : cuda_load(symbols, ARRAY_SIZE(symbols));

	started = r == 0;
	return r;
}
