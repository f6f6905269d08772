/* SPDX-License-Identifier: MIT */
/* Managed memory, of which only the calls are noted, and the limit on what L2 holds. */
#include "tests/fake-cuda/fake.h"

#define PAGE (2 * MIB)
#define PAGES 64

static char managed[PAGES * PAGE];
static struct fake_page pages[PAGES];
static size_t set_aside[FAKE_GPUS_MAX];

void *fake_cuda_new_managed(size_t size)
{
	for (size_t i = 0; i < PAGES; i++)
		pages[i] = (struct fake_page){ -1, -1 };
	return size <= sizeof(managed) ? managed : NULL;
}

struct fake_page fake_cuda_managed_page(const void *address)
{
	return pages[(size_t)((const char *)address - managed) / PAGE];
}

#define page_foreach(page, offset, size)                       \
	for (struct fake_page *page = pages + (offset) / PAGE; \
	     (page) < pages + divide_up((offset) + (size), PAGE); (page)++)

CUresult fake_prefetch(CUdeviceptr address, size_t size, CUdevice device, CUstream stream)
{
	ENTER(NEEDS_CONTEXT);
	REQUIRE(range_fits(address - (uintptr_t)managed, size, sizeof(managed)), INVALID_VALUE);
	page_foreach(page, address - (uintptr_t)managed, size) page->sent_to = device;
	return CUDA_SUCCESS;
}

CUresult fake_advise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device)
{
	ENTER(NEEDS_CONTEXT);
	REQUIRE(range_fits(address - (uintptr_t)managed, size, sizeof(managed)), INVALID_VALUE);
	page_foreach(page, address - (uintptr_t)managed, size)
	{
		if (advice == CU_MEM_ADVISE_SET_READ_MOSTLY ||
		    advice == CU_MEM_ADVISE_UNSET_READ_MOSTLY)
			page->is_read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
		else
			page->home = advice == CU_MEM_ADVISE_SET_PREFERRED_LOCATION ? device : -1;
	}
	return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit)
{
	ENTER(NEEDS_CONTEXT);
	*value = set_aside[fake_current()->index];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value)
{
	ENTER(NEEDS_CONTEXT);
	REQUIRE(limit == CU_LIMIT_PERSISTING_L2_CACHE_SIZE && value <= FAKE_L2_MOST, INVALID_VALUE);
	set_aside[fake_current()->index] = value;
	return CUDA_SUCCESS;
}

CUresult cuCtxResetPersistingL2Cache(void)
{
	ENTER(NEEDS_CONTEXT);
	return CUDA_SUCCESS;
}
