/* SPDX-License-Identifier: MIT */
/* A plug-in that links the driver, which is then not in the process's global scope. */
#include "tests/preload/common.h"

#define SIZE (8 * MIB)

__attribute__((visibility("default"))) void plugin_run(void);

/* The dynamic linker holds its lock meanwhile. */
__attribute__((constructor)) static void run_at_load(void)
{
	if (getenv("PLUGIN_RUNS_AT_LOAD"))
		plugin_run();
}

void plugin_run(void)
{
	char *from = new_pageable(SIZE), *to = new_pageable(SIZE);
	CUdeviceptr memory;
	CUcontext context;

	/* Both are found only if dlsym() knows who is asking. */
	EXPECT(dlsym(RTLD_DEFAULT, "cuInit") && dlsym(RTLD_DEFAULT, "cuMemcpyDtoH_v2"));
	MUST(cuInit(0));
	MUST(cuDevicePrimaryCtxRetain(&context, 0));
	MUST(cuCtxSetCurrent(context));
	MUST(cuMemAlloc(&memory, SIZE));
	fill_with_noise(from, SIZE, 1);
	MUST(cuMemcpyHtoD(memory, from, SIZE));
	MUST(FIND(RTLD_DEFAULT, cuMemcpyDtoH, "cuMemcpyDtoH_v2")(to, memory, SIZE));
	EXPECT(memcmp(to, from, SIZE) == 0);
}
