/* SPDX-License-Identifier: MIT */
/* What runs on a stream: copies, and the project's kernels written again for the CPU. */
#include "examples/kmeans/points.h"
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

/* Both kernels have four parameters of 64 bits. */
union parameter {
	uint64_t number;
	void *pointer;
};

#define PARAMETERS 4

static void checksum(void *data)
{
	const union parameter *parameters = data;
	const uint64_t *words = parameters[0].pointer;

	for (uint64_t i = 0; i < parameters[1].number; i++)
		*(uint64_t *)parameters[3].pointer += words[i] * (2 * i + 1);
	/* Stands for the reads past the first round. */
	usleep((unsigned int)(parameters[2].number >> 10));
}

static void tally_tile(void *data)
{
	const union parameter *parameters = data;
	const float *points = (float *)parameters[0].pointer + parameters[1].number / sizeof(float);
	struct state *state = parameters[3].pointer;

	for (uint64_t i = 0; i < parameters[2].number; i++)
		tally_point(&state->model, points + i * state->model.dimensions, state->tally);
}

static struct CUfunc_st {
	const char *name;
	void (*run)(void *data);
	bool is_pointer[PARAMETERS];
} kernels[] = {
	{ "checksum", checksum, { true, false, false, true } },
	{ "tally_tile", tally_tile, { true, false, false, true } },
};

/* A module is its text. */
CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
	ENTER(NEEDS_CONTEXT);
	REQUIRE(strstr(image, ".version"), INVALID_PTX);
	fake_drain(fake_current());
	*module = (CUmodule)(uintptr_t)image;
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP);
	return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
	ENTER(NEEDS_CONTEXT);
	for (*function = kernels; *function < kernels + ARRAY_SIZE(kernels); ++*function)
		if (strcmp((*function)->name, name) == 0 && strstr((const char *)module, name))
			return CUDA_SUCCESS;
	return CUDA_ERROR_NOT_FOUND;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
			unsigned int grid_z, unsigned int block_x, unsigned int block_y,
			unsigned int block_z, unsigned int shared_bytes, CUstream stream,
			void **arguments, void **extra)
{
	union parameter parameters[PARAMETERS];

	ENTER(NEEDS_CONTEXT);
	for (size_t i = 0; i < PARAMETERS; i++) {
		memcpy(&parameters[i], arguments[i], sizeof(parameters[i]));
		if (!function->is_pointer[i])
			continue;
		parameters[i].pointer = fake_reach(parameters[i].number, 1);
		REQUIRE(parameters[i].pointer, ILLEGAL_ADDRESS);
	}
	return fake_enqueue(stream, function->run, parameters, sizeof(parameters));
}
