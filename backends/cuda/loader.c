/* SPDX-License-Identifier: MIT */
#include "backends/cuda/loader.h"

#include <dlfcn.h>
#include <stdio.h>

#include "lib/base/error.h"

/* The unversioned name may be the toolkit's stub. */
#define LIBRARY "libcuda.so.1"

static struct {
	/* The first form has no status argument; it is all that drivers before CUDA 12 have. */
	CUresult (*find)(const char *, void **, int, cuuint64_t);
	CUresult (*find_v2)(const char *, void **, int, cuuint64_t, int *);
	CUDA_FIELD(cuInit, 2000)
	CUDA_FIELD(cuGetErrorString, 6000)
	int result;
	char message[ERROR_MAX];
} cuda;

static int resolve(const struct cuda_symbol *symbols, size_t count)
{
	const cuuint64_t flags = CU_GET_PROC_ADDRESS_LEGACY_STREAM;

	for (const struct cuda_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		void *function = NULL;
		int status;

		if (cuda.find_v2)
			cuda.find_v2(symbol->name, &function, symbol->version, flags, &status);
		else if (cuda.find)
			cuda.find(symbol->name, &function, symbol->version, flags);
		if (!function)
			return error_set(
				-ENOTSUP,
				"the NVIDIA driver lacks %s; install one for CUDA 11.4 or later",
				symbol->name);
		memcpy(symbol->pointer, &function, sizeof(function));
	}
	return 0;
}

static int start(void)
{
	static const struct cuda_symbol first[] = { CUDA_SYMBOL(cuInit, 2000)
							    CUDA_SYMBOL(cuGetErrorString, 6000) };
	/* Never closed: the driver leaves threads and exit handlers behind. */
	void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
	void *find, *find_v2;
	int r;

	if (!library)
		return error_set(-ENODEV,
				 "%s; install the NVIDIA driver, or pass it to the container",
				 dlerror());
	find = dlsym(library, "cuGetProcAddress");
	find_v2 = dlsym(library, "cuGetProcAddress_v2");
	memcpy(&cuda.find, &find, sizeof(find));
	memcpy(&cuda.find_v2, &find_v2, sizeof(find_v2));
	r = resolve(first, ARRAY_SIZE(first));
	if (r < 0)
		return r;
	r = CUDA(cuInit, 0);
	return r < 0 ? error_set(r, "%s; check nvidia-smi and CUDA_VISIBLE_DEVICES",
				 error_message()) :
		       0;
}

static void start_once(void)
{
	cuda.result = start();
	snprintf(cuda.message, sizeof(cuda.message), "%s", error_message());
}

int cuda_load(const struct cuda_symbol *symbols, size_t count)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_once);
	return cuda.result < 0 ? error_set(cuda.result, "%s", cuda.message) :
				 resolve(symbols, count);
}

static int errno_of(CUresult result)
{
	switch (result) {
	case CUDA_ERROR_OUT_OF_MEMORY:
		return -ENOMEM;
	case CUDA_ERROR_NOT_SUPPORTED:
	case CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED:
	case CUDA_ERROR_STREAM_CAPTURE_IMPLICIT:
		return -ENOTSUP;
	case CUDA_ERROR_STUB_LIBRARY:
	case CUDA_ERROR_NO_DEVICE:
	case CUDA_ERROR_INVALID_DEVICE:
		return -ENODEV;
	default:
		return -EIO;
	}
}

int cuda_fail(CUresult result, const char *call)
{
	const char *text = NULL;

	cuda.cuGetErrorString(result, &text);
	return error_set(errno_of(result), "%s failed: %s (CUDA error %d)", call,
			 text ? text : "no reason given", (int)result);
}
