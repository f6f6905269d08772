/* SPDX-License-Identifier: MIT */
#include "backends/cuda/memory.h"

#include "backends/cuda/driver.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define USUAL_GRANULE (2 * MIB)

struct pointer_facts {
	unsigned int type; /* a CUmemorytype, or 0 for memory that the driver does not know */
	unsigned int managed;
	int device;
	CUdeviceptr on_device;
	size_t before, extent; /* as in struct pointer_kind */
};

static int describe_pointer(void *device, const void *pointer, struct pointer_facts *facts)
{
	CUpointer_attribute names[] = {
		CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
		CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
		CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
	};
	CUdeviceptr address = device_address(pointer), start = 0;
	size_t size = 0;
	void *values[] = { &facts->type,      &facts->managed, &facts->device,
			   &facts->on_device, &start,	       &size };
	CUDA_SCOPE(device);
	int r;

	*facts = (struct pointer_facts){ 0 };
	r = CUDA_IN_SCOPE(cuPointerGetAttributes, ARRAY_SIZE(names), names, values, address);
	/* Where registered memory has another address on the device, the range may be in those. */
	if (address - start >= size)
		address = facts->on_device;
	if (facts->type && address - start < size) {
		facts->before = address - start;
		facts->extent = size - facts->before;
	}
	return r;
}

int cuda_free_memory(void *device, size_t *bytes)
{
	CUDA_SCOPE(device);
	size_t total;

	return CUDA_IN_SCOPE(cuMemGetInfo, bytes, &total);
}

int cuda_memory_new(void *device, size_t size, void **memory)
{
	CUDA_SCOPE(device);
	CUdeviceptr address = 0;
	int r = CUDA_IN_SCOPE(cuMemAlloc, &address, size);

	*memory = (void *)(uintptr_t)address;
	return r;
}

int cuda_memory_check(void *device, void *memory, size_t size)
{
	const struct cuda_device *own = device;
	struct pointer_facts facts;
	int r = describe_pointer(device, memory, &facts);

	if (r < 0)
		return r;
	if (facts.type != CU_MEMORYTYPE_DEVICE && !facts.managed)
		return error_set(-EINVAL, "%p is not device memory; wrap what cudaMalloc() gave",
				 memory);
	if (facts.device != own->index && !facts.managed)
		return error_set(-EINVAL, "%p is on CUDA device %d, not %d; open that device",
				 memory, facts.device, own->index);
	if (size > facts.extent)
		return error_set(-ERANGE, "the allocation ends %s after %p, short of %s",
				 SIZE_TEXT(facts.extent), memory, SIZE_TEXT(size));
	return 0;
}

/* The first two mark the kinds of memory that peer access covers as a whole. */
int cuda_peer_reaches(void *device, const void *address)
{
	CUpointer_attribute names[] = { CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
					CU_POINTER_ATTRIBUTE_IS_MANAGED,
					CU_POINTER_ATTRIBUTE_ACCESS_FLAGS };
	unsigned int is_plain = 0, is_managed = 0, access = 0;
	void *values[] = { &is_plain, &is_managed, &access };
	CUDA_SCOPE(device);
	int r = CUDA_IN_SCOPE(cuPointerGetAttributes, ARRAY_SIZE(names), names, values,
			      device_address(address));

	if (r < 0)
		return r;
	return is_plain || is_managed || access == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
}

int cuda_memory_free(void *device, void *memory, size_t size)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemFree, device_address(memory));
}

int cuda_pin(void *device, void *address, size_t size, enum pinning pinning, void **memory)
{
	CUDA_SCOPE(device);
	CUdeviceptr mapped = 0;
	int r = CUDA_IN_SCOPE(
		cuMemHostRegister, address, size,
		CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP |
			(pinning == PIN_READ_ONLY ? CU_MEMHOSTREGISTER_READ_ONLY : 0));

	if (r == 0 && pinning == PIN_IN_PLACE &&
	    (r = CUDA(cuMemHostGetDevicePointer, &mapped, address, 0)) < 0)
		cuda.cuMemHostUnregister(address);
	*memory = (void *)(uintptr_t)mapped;
	return r;
}

int cuda_unpin(void *device, void *address, void *memory, bool in_place)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemHostUnregister, address);
}

int cuda_classify(void *device, const void *address, struct pointer_kind *kind)
{
	struct pointer_facts facts;
	int r = describe_pointer(device, address, &facts);

	*kind = (struct pointer_kind){ facts.type == CU_MEMORYTYPE_DEVICE && !facts.managed,
				       facts.type == CU_MEMORYTYPE_HOST && !facts.managed,
				       facts.before, facts.extent,
				       (char *)(uintptr_t)facts.on_device };
	return r;
}

int cuda_host_new(void *device, size_t size, bool is_write_combined, void **address)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemHostAlloc, address, size,
			     (is_write_combined ? CU_MEMHOSTALLOC_WRITECOMBINED : 0) |
				     CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
}

int cuda_host_free(void *device, void *address)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemFreeHost, address);
}

static CUmemAllocationProp on_device(const struct cuda_device *device)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->index },
	};
}

static int ask_granule(void *device, size_t *granule)
{
	CUmemAllocationProp kind = on_device(device);
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemGetAllocationGranularity, granule, &kind,
			     CU_MEM_ALLOC_GRANULARITY_MINIMUM);
}

/* A driver that has no virtual memory calls refuses this one too. */
int cuda_space_granule(void *device, size_t *granule)
{
	if (ask_granule(device, granule) < 0)
		*granule = USUAL_GRANULE;
	return 0;
}

int cuda_space_reserve(void *device, size_t size, size_t span_size, void **address)
{
	CUDA_SCOPE(device);
	CUdeviceptr start = 0;
	int r = CUDA_IN_SCOPE(cuMemAddressReserve, &start, size, 0, 0, 0);

	*address = (void *)(uintptr_t)start;
	return r;
}

int cuda_space_free(void *device, void *address, size_t size)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemAddressFree, device_address(address), size);
}

static int map(void *device, const struct span *span)
{
	CUmemAccessDesc access = { on_device(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
	CUdeviceptr address = device_address(span->address);
	int r = CUDA(cuMemMap, address, span->size, 0, span->backing, 0);

	if (r < 0)
		return r;
	r = CUDA(cuMemSetAccess, address, span->size, &access, 1);
	if (r < 0)
		cuda.cuMemUnmap(address, span->size);
	return r;
}

/* An older driver refuses an attribute that it does not know. */
static bool supports(const struct cuda_device *device, CUdevice_attribute attribute)
{
	int value = 0;

	return cuda.cuDeviceGetAttribute(&value, attribute, device->handle) == CUDA_SUCCESS &&
	       value;
}

/* Access for a GPU that the process does not use would only cost memory for page tables there. */
static bool is_peer_in_use(const struct cuda_device *device, int index)
{
	int is_active = 0, can = 0;
	unsigned int flags;
	CUdevice peer;

	return index != device->index && cuda.cuDeviceGet(&peer, index) == CUDA_SUCCESS &&
	       cuda.cuDevicePrimaryCtxGetState(peer, &flags, &is_active) == CUDA_SUCCESS &&
	       is_active &&
	       cuda.cuDeviceCanAccessPeer(&can, peer, device->handle) == CUDA_SUCCESS && can;
}

static int open_to_peers(const struct cuda_device *device, const struct span *span)
{
	int count = 0, r = CUDA(cuDeviceGetCount, &count);

	for (int index = 0; index < count && r == 0; index++) {
		const CUmemAccessDesc access = { { CU_MEM_LOCATION_TYPE_DEVICE, .id = index },
						 CU_MEM_ACCESS_FLAGS_PROT_READWRITE };

		if (is_peer_in_use(device, index))
			r = CUDA(cuMemSetAccess, device_address(span->address), span->size, &access,
				 1);
	}
	return r;
}

int cuda_span_commit(void *device, struct span *span)
{
	CUmemAllocationProp kind = on_device(device);
	CUmemGenericAllocationHandle handle;
	CUDA_SCOPE(device);
	int r;

	kind.allocFlags.gpuDirectRDMACapable =
		span->is_allocation &&
		supports(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
	r = CUDA_IN_SCOPE(cuMemCreate, &handle, span->size, &kind, 0);
	if (r < 0)
		return r;
	span->backing = handle;
	r = map(device, span);
	if (r == 0 && span->is_allocation && (r = open_to_peers(device, span)) < 0)
		cuda.cuMemUnmap(device_address(span->address), span->size);
	if (r < 0)
		cuda.cuMemRelease(handle);
	return r;
}

int cuda_span_decommit(void *device, const struct span *span)
{
	CUDA_SCOPE(device);
	int r = CUDA_IN_SCOPE(cuMemUnmap, device_address(span->address), span->size);

	/* The span is gone whatever this says, so it cannot be the result. */
	if (r == 0)
		cuda.cuMemRelease(span->backing);
	return r;
}

/* The device's attribute is not asked, since vGPU profiles differ in which call they refuse. */
int cuda_space_probe(void *device)
{
	struct span span = { NULL };
	void *space = NULL;
	int r = ask_granule(device, &span.size);

	if (r == 0)
		r = cuda_space_reserve(device, span.size, span.size, &space);
	if (r < 0)
		return r;
	span.address = space;
	r = cuda_span_commit(device, &span);
	if (r == 0)
		cuda_span_decommit(device, &span);
	cuda_space_free(device, space, span.size);
	return r;
}

int cuda_span_move(void *device, const struct span *from, struct span *to)
{
	CUDA_SCOPE(device);
	int r = scope.result;

	to->backing = from->backing;
	if (r == 0)
		r = map(device, to);
	if (r < 0)
		return r;
	r = CUDA(cuMemUnmap, device_address(from->address), from->size);
	if (r < 0)
		cuda.cuMemUnmap(device_address(to->address), to->size);
	return r;
}

int cuda_span_share(void *device, const struct span *span, void *peer)
{
	const CUmemAccessDesc access[] = {
		{ on_device(device).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE },
		{ on_device(peer).location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE }
	};
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemSetAccess, device_address(span->address), span->size, access,
			     ARRAY_SIZE(access));
}
