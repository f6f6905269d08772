/* SPDX-License-Identifier: MIT */
/*
 * As in the driver, allocations of up to half a granule share one, and larger ones have their own.
 */
#include "preload/sleep/allocations.h"

#include "preload/sleep/gate.h"
#include "preload/sleep/links.h"

#define ALIGNMENT 512
#define SIZE_MOST ((size_t)1 << 46)

/* Above the driver's own buffer ids, which count from 1. */
#define FIRST_ID (1ULL << 48)

/* The devices that have enabled peer access to each, as bits, and in which contexts. */
static uint64_t peers[DEVICES_MAX];
static CUcontext peer_contexts[DEVICES_MAX];

static _Atomic(uint64_t) devices_used;

bool allocations_span_devices(void)
{
	return __builtin_popcountll(devices_used) > 1;
}

static struct block *block_of(const struct list *link)
{
	return container_of(link, struct block, link);
}

struct block *block_at(const struct mapping *mapping, CUdeviceptr address)
{
	if (mapping)
		list_foreach (link, &mapping->blocks)
			if (address - block_of(link)->address < block_of(link)->size)
				return block_of(link);
	return NULL;
}

struct block *block_add(struct mapping *mapping, struct list *before, CUdeviceptr address,
			size_t size)
{
	static unsigned long long next_id = FIRST_ID;
	struct block *block = malloc(sizeof(*block));

	if (!block)
		return NULL;
	*block = (struct block){ address, size, next_id++ };
	list_append(before, &block->link);
	mapping->used += round_up(size, ALIGNMENT);
	return block;
}

static CUresult find_current(CUcontext *context, CUdevice *device)
{
	TRY(driver->cuCtxGetCurrent(context));
	TRY(driver->cuCtxGetDevice(device));
	return device_bit(*device) ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

void allocation_unmap(struct mapping *mapping)
{
	if (mapping->backing->has_handle) {
		cuda.cuMemUnmap(mapping->address, mapping->size);
		cuda.cuMemAddressFree(mapping->address, mapping->size);
	}
	mapping_remove(mapping);
}

CUresult allocation_map(struct backing *backing, struct mapping **mapping)
{
	CUdeviceptr address;
	CUcontext context;
	CUdevice device;
	CUresult result;

	TRY(find_current(&context, &device));
	TRY(cuda.cuMemAddressReserve(&address, backing->size, 0, 0, 0));
	*mapping = mapping_add(address, backing->size, 0, backing);
	if (!*mapping) {
		cuda.cuMemAddressFree(address, backing->size);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	(*mapping)->context = context;
	(*mapping)->device = device;
	devices_used |= device_bit(device);
	(*mapping)->readers = (*mapping)->writers = device_bit(device) | peers[device];
	result = cuda.cuMemMap(address, backing->size, 0, backing->handle, 0);
	if (result == CUDA_SUCCESS)
		result = mapping_grant(*mapping);
	if (result != CUDA_SUCCESS)
		allocation_unmap(*mapping);
	return result;
}

static struct block *fit(struct mapping *mapping, size_t size)
{
	CUdeviceptr end = mapping->address + mapping->size;

	/* From the top, where the room mostly is. */
	for (struct list *link = mapping->blocks.prev;; link = link->prev) {
		const bool is_first = link == &mapping->blocks;
		const CUdeviceptr start =
			is_first ?
				mapping->address :
				round_up(block_of(link)->address + block_of(link)->size, ALIGNMENT);

		if (end - start >= size)
			return block_add(mapping, link->next, start, size);
		if (is_first)
			return NULL;
		end = block_of(link)->address;
	}
}

/* A block that joined memory that stays awake would stay too. */
static struct block *find_room(CUcontext context, size_t granule, size_t size)
{
	struct mapping *mapping;
	struct block *block;

	mappings_foreach (mapping)
		if (mapping->context == context && mapping->size == granule &&
		    granule - mapping->used >= size && !mapping->backing->stay &&
		    !mapping->backing->is_imported && (block = fit(mapping, size)))
			return block;
	return NULL;
}

/* It is fit for IPC and for RDMA, as the driver's own allocations are. */
static CUmemAllocationProp kind_for(CUdevice device)
{
	CUmemAllocationProp kind = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
				     .location = { CU_MEM_LOCATION_TYPE_DEVICE, device } };

	if (attribute_of(device, CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
		kind.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
	kind.allocFlags.gpuDirectRDMACapable =
		attribute_of(device, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) !=
		0;
	return kind;
}

static CUresult add_granules(const CUmemAllocationProp *kind, size_t size, struct mapping **mapping)
{
	struct backing *backing = backing_new(kind, size);
	CUresult result;

	if (!backing)
		return CUDA_ERROR_OUT_OF_MEMORY;
	result = backing_create(backing);
	if (result == CUDA_SUCCESS)
		result = allocation_map(backing, mapping);
	backing_put(backing);
	return result;
}

/* After a failure the driver is asked, which gives the error that the program expects. */
static bool serve(CUdeviceptr *address, size_t size)
{
	struct block *block = NULL;
	struct mapping *mapping;
	CUmemAllocationProp kind;
	CUcontext context;
	CUdevice device;
	size_t granule;
	INSIDE();
	LOCKED(&memory_lock);

	if (!address || !size || size > SIZE_MOST || find_current(&context, &device))
		return false;
	kind = kind_for(device);
	if (cuda.cuMemGetAllocationGranularity(&granule, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM))
		return false;
	if (size <= granule / 2)
		block = find_room(context, granule, size);
	if (!block && add_granules(&kind, round_up(size, granule), &mapping) == CUDA_SUCCESS &&
	    !(block = fit(mapping, size)))
		allocation_unmap(mapping);
	if (block)
		*address = block->address;
	return block;
}

/* The driver's own allocations are noted only to be counted. */
static CUresult note_drivers(CUdeviceptr address, size_t size, enum stay stay)
{
	LOCKED(&memory_lock);
	struct backing *backing = backing_new(&(CUmemAllocationProp){ 0 }, size);
	struct mapping *mapping = backing && size ? mapping_add(address, size, 0, backing) : NULL;

	if (mapping) {
		backing_keep_awake(backing, stay);
		find_current(&mapping->context, &mapping->device);
	}
	if (backing)
		backing_put(backing);
	return CUDA_SUCCESS;
}

CUresult allocation_new(CUdeviceptr *address, size_t size)
{
	/* A library that has just been loaded must not ask the driver to free this. */
	links_refresh();
	if (serve(address, size))
		return CUDA_SUCCESS;
	TRY(NEXT(allocation_new)(address, size));
	return note_drivers(*address, size, STAY_UNMAPPABLE);
}

CUresult allocation_new_pitched(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
				unsigned int element)
{
	size_t size;

	if (pitch && width <= INT_MAX - ALIGNMENT &&
	    (element == 4 || element == 8 || element == 16) &&
	    !__builtin_mul_overflow(round_up(width, ALIGNMENT), height, &size) &&
	    serve(address, size)) {
		*pitch = round_up(width, ALIGNMENT);
		return CUDA_SUCCESS;
	}
	TRY(NEXT(allocation_new_pitched)(address, pitch, width, height, element));
	return note_drivers(*address, pitch ? *pitch * height : 0, STAY_UNMAPPABLE);
}

CUresult allocation_new_managed(CUdeviceptr *address, size_t size, unsigned int flags)
{
	TRY(NEXT(allocation_new_managed)(address, size, flags));
	return note_drivers(*address, size, STAY_MANAGED);
}

/* Only the driver's own free has just its waits and its errors, during a capture too. */
CUresult allocations_wait(void)
{
	CUdeviceptr sample;
	const CUresult result = cuda.cuMemAlloc(&sample, 1);

	if (result == CUDA_ERROR_OUT_OF_MEMORY)
		return cuda.cuCtxSynchronize();
	return result == CUDA_SUCCESS ? cuda.cuMemFree(sample) : result;
}

static CUresult wait_in(CUcontext context)
{
	TRY_IN_CONTEXT(context);
	return allocations_wait();
}

/* Lists the contexts that may be using the block; none if it is not one of ours. */
static size_t find_users(CUdeviceptr address, CUcontext users[DEVICES_MAX])
{
	LOCKED(&memory_lock);
	struct mapping *mapping = mapping_at(address);
	const struct block *block = block_at(mapping, address);
	size_t count = 0;

	/*
	 * It is forgotten first, since the driver may give its address to another thread at once.
	 */
	if (mapping && mapping->context && !mapping->backing->has_handle &&
	    mapping->address == address)
		mapping_remove(mapping);
	if (!mapping || !block || block->address != address || mapping->backing->is_imported)
		return 0;
	users[count++] = mapping->context;
	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (device != mapping->device && peers[mapping->device] & device_bit(device))
			users[count++] = peer_contexts[device];
	return count;
}

static CUresult free_block(CUdeviceptr address)
{
	LOCKED(&memory_lock);
	struct mapping *mapping = mapping_at(address);
	struct block *block = block_at(mapping, address);

	if (!block)
		return CUDA_ERROR_INVALID_VALUE;
	mapping->used -= round_up(block->size, ALIGNMENT);
	list_remove(&block->link);
	free(block);
	if (list_empty(&mapping->blocks))
		allocation_unmap(mapping);
	return CUDA_SUCCESS;
}

CUresult allocation_free(CUdeviceptr address)
{
	CUcontext users[DEVICES_MAX];
	const size_t count = find_users(address, users);

	if (!count)
		return NEXT(allocation_free)(address);
	INSIDE();

	for (size_t i = 0; i < count; i++)
		TRY(wait_in(users[i]));
	return free_block(address);
}

static CUresult free_in_order(CUdeviceptr address, CUstream stream, CUstream default_stream)
{
	CUcontext users[DEVICES_MAX];

	if (!find_users(address, users))
		return NEXT(allocation_free_async)(address, stream);
	INSIDE();

	TRY(driver->cuStreamSynchronize(stream ? stream : default_stream));
	return free_block(address);
}

CUresult allocation_free_async(CUdeviceptr address, CUstream stream)
{
	return free_in_order(address, stream, CU_STREAM_LEGACY);
}

CUresult allocation_free_async_per_thread(CUdeviceptr address, CUstream stream)
{
	return free_in_order(address, stream, CU_STREAM_PER_THREAD);
}

void allocations_drop(CUcontext context)
{
	struct mapping *mapping;
	INSIDE();
	LOCKED(&memory_lock);

	mappings_foreach (mapping)
		if (mapping->context == context)
			allocation_unmap(mapping);
	for (CUdevice user = 0; user < DEVICES_MAX; user++)
		for (CUdevice device = 0; peer_contexts[user] == context && device < DEVICES_MAX;
		     device++)
			peers[device] &= ~device_bit(user);
}

static CUresult device_of(CUcontext context, CUdevice *device)
{
	TRY_IN_CONTEXT(context);
	return find_current(&context, device);
}

/* Peer access does not reach mapped memory, each mapping of which needs a grant. */
CUresult allocation_enable_peer(CUcontext peer, unsigned int flags)
{
	struct mapping *mapping;
	CUdevice user, owner;
	CUcontext context;

	TRY(NEXT(allocation_enable_peer)(peer, flags));
	INSIDE();
	LOCKED(&memory_lock);

	if (find_current(&context, &user) || device_of(peer, &owner))
		return CUDA_SUCCESS;
	peers[owner] |= device_bit(user);
	peer_contexts[user] = context;
	mappings_foreach (mapping) {
		if (mapping->context != peer || !mapping->backing->has_handle)
			continue;
		mapping->readers = mapping->writers |= device_bit(user);
		TRY(mapping_grant(mapping));
	}
	return CUDA_SUCCESS;
}

/* The grants that were made stay, which no correct program can tell. */
CUresult allocation_disable_peer(CUcontext peer)
{
	CUdevice user, owner;
	CUcontext context;

	TRY(NEXT(allocation_disable_peer)(peer));
	LOCKED(&memory_lock);

	if (!find_current(&context, &user) && !device_of(peer, &owner))
		peers[owner] &= ~device_bit(user);
	return CUDA_SUCCESS;
}
