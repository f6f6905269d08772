/* SPDX-License-Identifier: MIT */
#include "preload/sleep/attributes.h"

#include "preload/sleep/allocations.h"
#include "preload/sleep/gate.h"

#define CONTEXT_SYNC_MEMOPS 0x80 /* CU_CTX_SYNC_MEMOPS of CUDA 12.1 */

CUresult attribute_get_range(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
	const struct block *block;

	TRY(NEXT(attribute_get_range)(base, size, address));
	LOCKED(&memory_lock);

	block = block_at(mapping_at(address), address);
	if (block && base)
		*base = block->address;
	if (block && size)
		*size = block->size;
	return CUDA_SUCCESS;
}

/* Whether it has stored a value, which it does only where the driver's would differ. */
static bool correct(CUpointer_attribute name, void *value, CUdeviceptr address)
{
	LOCKED(&memory_lock);
	const struct mapping *mapping = mapping_at(address);
	const struct block *block = value ? block_at(mapping, address) : NULL;

	if (!block)
		return false;
	if (name == CU_POINTER_ATTRIBUTE_CONTEXT)
		*(CUcontext *)value = mapping->context;
	else if (name == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
		*(CUdeviceptr *)value = block->address;
	else if (name == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
		*(size_t *)value = block->size;
	else if (name == CU_POINTER_ATTRIBUTE_BUFFER_ID)
		*(unsigned long long *)value = block->id;
	else if (name == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
		*(bool *)value = !mapping->backing->is_imported;
	else if (name == CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES)
		*(CUmemAllocationHandleType *)value = CU_MEM_HANDLE_TYPE_NONE;
	else
		return false;
	return true;
}

CUresult attribute_get(void *value, CUpointer_attribute name, CUdeviceptr address)
{
	const CUresult result = NEXT(attribute_get)(value, name, address);

	return correct(name, value, address) ? CUDA_SUCCESS : result;
}

CUresult attribute_get_many(unsigned int count, CUpointer_attribute *names, void **values,
			    CUdeviceptr address)
{
	TRY(NEXT(attribute_get_many)(count, names, values, address));
	for (unsigned int i = 0; i < count; i++)
		correct(names[i], values[i], address);
	return CUDA_SUCCESS;
}

static CUresult synchronize_memory_operations(CUcontext context)
{
	unsigned int flags;

	if (!cuda.cuCtxSetFlags || !cuda.cuCtxGetFlags)
		return CUDA_ERROR_NOT_SUPPORTED;
	TRY_IN_CONTEXT(context);
	TRY(cuda.cuCtxGetFlags(&flags));
	return cuda.cuCtxSetFlags(flags | CONTEXT_SYNC_MEMOPS);
}

/*
 * A library sets this before it lets another device at the memory. Mapped memory may refuse it, and
 * the driver's way for that is a flag of the whole context.
 */
CUresult attribute_set(const void *value, CUpointer_attribute name, CUdeviceptr address)
{
	const CUresult result = NEXT(attribute_set)(value, name, address);
	LOCKED(&memory_lock);
	const struct mapping *mapping = mapping_at(address);

	if (!mapping || !value || name != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
		return result;
	backing_keep_awake(mapping->backing, STAY_RDMA);
	return result == CUDA_ERROR_NOT_SUPPORTED && block_at(mapping, address) ?
		       synchronize_memory_operations(mapping->context) :
		       result;
}
