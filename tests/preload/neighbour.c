/* SPDX-License-Identifier: MIT */
/* Another preloaded library. It would call itself for ever if RTLD_NEXT counted from ours. */
#include "tests/preload/common.h"

__attribute__((visibility("default"))) pid_t getpgrp(void)
{
	puts("the neighbour saw getpgrp");
	return FIND(RTLD_NEXT, getpgrp, "getpgrp")();
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
	printf("the neighbour saw a download of %zu\n", size);
	return FIND(RTLD_NEXT, cuMemcpyDtoHAsync, "cuMemcpyDtoHAsync_v2")(to, from, size, stream);
}
