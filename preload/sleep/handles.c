/* SPDX-License-Identifier: MIT */
#include "preload/sleep/handles.h"

#include "preload/sleep/checkpoint.h"
#include "preload/sleep/gate.h"
#include "preload/sleep/links.h"
#include "preload/sleep/mappings.h"

/* One of our handles is a backing's address with this in its top byte. */
#define TAG 0x5eULL
#define TAG_SHIFT 56

static CUmemGenericAllocationHandle handle_of(const struct backing *backing)
{
	return TAG << TAG_SHIFT | (uintptr_t)backing;
}

/* NULL for one of the driver's, as imported memory, host memory and multicast objects have. */
static struct backing *backing_of(CUmemGenericAllocationHandle handle)
{
	return handle >> TAG_SHIFT == TAG ?
		       (struct backing *)(uintptr_t)(handle ^ TAG << TAG_SHIFT) :
		       NULL;
}

/* The driver's handle, for a use after which the memory cannot sleep, or with STAY_NONE can. */
static CUmemGenericAllocationHandle lend(CUmemGenericAllocationHandle handle, enum stay stay)
{
	struct backing *backing = backing_of(handle);
	LOCKED(&memory_lock);

	if (backing && stay)
		backing_keep_awake(backing, stay);
	return backing ? backing->handle : handle;
}

static CUresult keep_range_awake(CUdeviceptr address, size_t size, enum stay stay, CUresult result)
{
	struct mapping *mapping;
	LOCKED(&memory_lock);

	mappings_foreach_in (mapping, address, result == CUDA_SUCCESS ? size : 0)
		backing_keep_awake(mapping->backing, stay);
	return result;
}

CUresult handle_create(CUmemGenericAllocationHandle *handle, size_t size,
		       const CUmemAllocationProp *kind, unsigned long long flags)
{
	struct backing *backing;

	/* A library that has just been loaded must not take our handle straight to the driver. */
	links_refresh();
	TRY(NEXT(cuMemCreate)(handle, size, kind, flags));
	if (kind->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
		return CUDA_SUCCESS;
	LOCKED(&memory_lock);

	backing = backing_new(kind, size);
	if (!backing)
		return CUDA_SUCCESS;
	backing->handle = *handle;
	backing->has_handle = true;
	if (flags || !device_bit(kind->location.id))
		backing_keep_awake(backing, STAY_MAPPING);
	*handle = handle_of(backing);
	return CUDA_SUCCESS;
}

CUresult handle_release(CUmemGenericAllocationHandle handle)
{
	if (!backing_of(handle))
		return NEXT(cuMemRelease)(handle);
	LOCKED(&memory_lock);

	backing_put(backing_of(handle));
	return CUDA_SUCCESS;
}

/* NCCL and UCX tell allocations from mappings by this call's failure. */
CUresult handle_retain(CUmemGenericAllocationHandle *handle, void *address)
{
	LOCKED(&memory_lock);
	struct mapping *mapping = mapping_at((uintptr_t)address);

	if (!mapping || !handle)
		return NEXT(cuMemRetainAllocationHandle)(handle, address);
	if (mapping->context)
		return CUDA_ERROR_INVALID_VALUE;
	mapping->backing->references++;
	*handle = handle_of(mapping->backing);
	return CUDA_SUCCESS;
}

CUresult handle_get_properties(CUmemAllocationProp *kind, CUmemGenericAllocationHandle handle)
{
	return NEXT(handle_get_properties)(kind, lend(handle, STAY_NONE));
}

CUresult handle_export(void *shareable, CUmemGenericAllocationHandle handle,
		       CUmemAllocationHandleType type, unsigned long long flags)
{
	TRY(NEXT(handle_export)(shareable, lend(handle, STAY_NONE), type, flags));
	lend(handle, STAY_EXPORTED);
	checkpoint_note_sharing();
	return CUDA_SUCCESS;
}

CUresult handle_import(CUmemGenericAllocationHandle *handle, void *shareable,
		       CUmemAllocationHandleType type)
{
	TRY(NEXT(handle_import)(handle, shareable, type));
	checkpoint_note_sharing();
	return CUDA_SUCCESS;
}

CUresult handle_map(CUdeviceptr address, size_t size, size_t offset,
		    CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	struct backing *backing = backing_of(handle);

	TRY(NEXT(cuMemMap)(address, size, offset, lend(handle, STAY_NONE), flags));
	LOCKED(&memory_lock);

	if (backing && (!mapping_add(address, size, offset, backing) || flags))
		backing_keep_awake(backing, STAY_MAPPING);
	return CUDA_SUCCESS;
}

/* The addresses stay reserved, so no other thread can be given them before they are forgotten. */
CUresult handle_unmap(CUdeviceptr address, size_t size)
{
	struct mapping *mapping;

	TRY(NEXT(cuMemUnmap)(address, size));
	LOCKED(&memory_lock);

	mappings_foreach_in (mapping, address, size)
		mapping_remove(mapping);
	return CUDA_SUCCESS;
}

static void note_rights(struct mapping *mapping, const CUmemAccessDesc *rights)
{
	const uint64_t bit = rights->location.type == CU_MEM_LOCATION_TYPE_DEVICE ?
				     device_bit(rights->location.id) :
				     0;

	if (!bit)
		backing_keep_awake(mapping->backing, STAY_MAPPING);
	mapping->readers &= ~bit;
	mapping->writers &= ~bit;
	if (rights->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE)
		mapping->readers |= bit;
	if (rights->flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
		mapping->writers |= bit;
}

CUresult handle_set_access(CUdeviceptr address, size_t size, const CUmemAccessDesc *rights,
			   size_t count)
{
	struct mapping *mapping;

	TRY(NEXT(cuMemSetAccess)(address, size, rights, count));
	LOCKED(&memory_lock);

	mappings_foreach_in (mapping, address, size) {
		if (mapping->address < address ||
		    !range_fits(mapping->address - address, mapping->size, size))
			backing_keep_awake(mapping->backing, STAY_MAPPING);
		for (size_t i = 0; i < count; i++)
			note_rights(mapping, &rights[i]);
	}
	return CUDA_SUCCESS;
}

CUresult handle_map_array(CUarrayMapInfo *list, unsigned int count, CUstream stream)
{
	AUTO_FREE CUarrayMapInfo *copy = list && count ? calloc(count, sizeof(*copy)) : NULL;

	if (!copy)
		return list && count ? CUDA_ERROR_OUT_OF_MEMORY :
				       NEXT(handle_map_array)(list, count, stream);
	for (unsigned int i = 0; i < count; i++) {
		copy[i] = list[i];
		if (list[i].memOperationType == CU_MEM_OPERATION_TYPE_MAP)
			copy[i].memHandle.memHandle =
				lend(list[i].memHandle.memHandle, STAY_MAPPING);
	}
	return NEXT(handle_map_array)(copy, count, stream);
}

CUresult handle_bind(CUmemGenericAllocationHandle group, size_t group_offset,
		     CUmemGenericAllocationHandle handle, size_t offset, size_t size,
		     unsigned long long flags)
{
	return NEXT(handle_bind)(group, group_offset, lend(handle, STAY_EXPORTED), offset, size,
				 flags);
}

CUresult handle_bind_on(CUmemGenericAllocationHandle group, CUdevice device, size_t group_offset,
			CUmemGenericAllocationHandle handle, size_t offset, size_t size,
			unsigned long long flags)
{
	return NEXT(handle_bind_on)(group, device, group_offset, lend(handle, STAY_EXPORTED),
				    offset, size, flags);
}

CUresult handle_bind_address(CUmemGenericAllocationHandle group, size_t group_offset,
			     CUdeviceptr address, size_t size, unsigned long long flags)
{
	return keep_range_awake(
		address, size, STAY_EXPORTED,
		NEXT(handle_bind_address)(group, group_offset, address, size, flags));
}

CUresult handle_bind_address_on(CUmemGenericAllocationHandle group, CUdevice device,
				size_t group_offset, CUdeviceptr address, size_t size,
				unsigned long long flags)
{
	return keep_range_awake(
		address, size, STAY_EXPORTED,
		NEXT(handle_bind_address_on)(group, device, group_offset, address, size, flags));
}

CUresult handle_for_range(void *handle, CUdeviceptr address, size_t size, int type,
			  unsigned long long flags)
{
	return keep_range_awake(address, size, STAY_RDMA,
				NEXT(handle_for_range)(handle, address, size, type, flags));
}
