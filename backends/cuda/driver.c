/* SPDX-License-Identifier: MIT */
#include "backends/cuda/driver.h"

struct cuda_driver cuda;

int cuda_driver_start(void)
{
	static const struct cuda_symbol symbols[] = { CUDA_BACKEND_FUNCTIONS(CUDA_SYMBOL) };
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool started;
	LOCKED(&lock);
	int r = started ? 0 : cuda_load(symbols, ARRAY_SIZE(symbols));

	started = r == 0;
	return r;
}

struct cuda_scope cuda_enter(const struct cuda_device *device)
{
	struct cuda_scope scope = { .mode = CU_STREAM_CAPTURE_MODE_RELAXED };
	CUcontext current;

	scope.result = CUDA(cuCtxGetCurrent, &current);
	if (scope.result == 0 && current != device->context) {
		scope.result = CUDA(cuCtxPushCurrent, device->context);
		scope.pushed = scope.result == 0;
	}
	/* Else a capture on any other stream would forbid our calls, and be spoilt by them. */
	if (scope.result == 0)
		scope.result = CUDA(cuThreadExchangeStreamCaptureMode, &scope.mode);
	scope.relaxed = scope.result == 0;
	return scope;
}

void cuda_leave(struct cuda_scope *scope)
{
	CUcontext popped;

	if (scope->relaxed)
		cuda.cuThreadExchangeStreamCaptureMode(&scope->mode);
	if (scope->pushed)
		cuda.cuCtxPopCurrent(&popped);
}
