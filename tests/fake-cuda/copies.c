/* SPDX-License-Identifier: MIT */
/* Copies to and from the host. */
#include "tests/fake-cuda/fake.h"

static atomic_uint slowness[2];

void fake_cuda_slow_down(enum direction direction, unsigned int milliseconds)
{
	slowness[direction] = milliseconds;
}

static void run_copy(void *data)
{
	const struct copy *copy = data;
	char *to = copy->direction == UPLOAD ? copy->memory : copy->host;

	if (copy->size >= MIB && slowness[copy->direction])
		usleep(slowness[copy->direction] * 1000);
	memcpy(to, copy->direction == UPLOAD ? copy->host : copy->memory, copy->size);
	if (copy->size >= MIB && getenv("FAKE_CUDA_CORRUPT"))
		to[copy->size / 2]++;
}

static CUresult start_copy(enum direction direction, CUdeviceptr device, const void *host,
			   size_t size, CUstream stream, bool blocking)
{
	struct copy copy = { direction, fake_reach(device, size), 0, (char *)(uintptr_t)host,
			     size };
	int pinning = fake_pinning(host, size);

	REQUIRE(copy.memory && pinning >= 0, INVALID_VALUE);
	REQUIRE(direction == UPLOAD || !fake_is_read_only(host), INVALID_VALUE);
	TRY(fake_enqueue(stream, run_copy, &copy, sizeof(copy)));
	return blocking || !pinning ? cuStreamSynchronize(stream) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	return start_copy(UPLOAD, to, from, size, stream, false);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	return start_copy(DOWNLOAD, from, to, size, stream, false);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
	ENTER(NEEDS_CONTEXT);
	return start_copy(UPLOAD, to, from, size, NULL, true);
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
	ENTER(NEEDS_CONTEXT);
	return start_copy(DOWNLOAD, from, to, size, NULL, true);
}
