/* SPDX-License-Identifier: MIT */
/*
 * A program that does not link the driver.
 *
 *   loader                  checks that it seems to have none
 *   loader runtime DRIVER   opens the driver by that name, and copies as CUDA's runtime would
 *   loader plugin PLUGIN    has a plug-in that links the driver copy
 */
#include "tests/preload/common.h"

#define SIZE (8 * MIB)
#define LOOK_UP(name, version) ((__typeof__(name) *)look_up(driver, #name, version, 0))

static void without_driver(void)
{
	EXPECT(!dlerror());
	EXPECT(!dlsym(RTLD_DEFAULT, "cuMemcpy") && strstr(dlerror(), "cuMemcpy"));
	EXPECT(!dlsym(dlopen(NULL, RTLD_NOW), "cuGetProcAddress_v2") && dlerror());
	EXPECT(!dlsym(RTLD_DEFAULT, "cudnnCreate") && dlerror());
	EXPECT(dlsym(RTLD_NEXT, "puts") && !dlerror());
	EXPECT(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
	EXPECT(!dlopen("libgputopo.so.0", RTLD_NOW | RTLD_NOLOAD));
	printf("%d\n", (int)getpgrp());
}

static void as_the_runtime(void *driver)
{
	char *from = new_pageable(SIZE), *to = new_pageable(SIZE);
	CUdeviceptr memory;
	CUcontext context;

	EXPECT(dlsym(driver, "cuMemcpy") && !dlerror());
	EXPECT(!dlsym(RTLD_DEFAULT, "cuMemcpy"));
	MUST(LOOK_UP(cuInit, 2000)(0));
	MUST(LOOK_UP(cuDevicePrimaryCtxRetain, 7000)(&context, 0));
	MUST(LOOK_UP(cuCtxSetCurrent, 4000)(context));
	MUST(LOOK_UP(cuMemAlloc, 3020)(&memory, SIZE));
	fill_with_noise(from, SIZE, 1);
	MUST(LOOK_UP(cuMemcpyHtoD, 3020)(memory, from, SIZE));
	MUST(LOOK_UP(cuMemcpyDtoH, 3020)(to, memory, SIZE));
	EXPECT(memcmp(to, from, SIZE) == 0);
}

int main(int argc, char **argv)
{
	void *library = argc == 3 ? dlopen(argv[2], RTLD_NOW | RTLD_LOCAL) : NULL;

	EXPECT(argc == 1 || library);
	if (argc == 1)
		without_driver();
	else if (strcmp(argv[1], "runtime") == 0)
		as_the_runtime(library);
	else
		FIND(library, without_driver, "plugin_run")();
	return 0;
}
