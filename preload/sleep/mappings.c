/* SPDX-License-Identifier: MIT */
#include "preload/sleep/mappings.h"

#include "lib/base/fork.h"

pthread_mutex_t memory_lock = PTHREAD_MUTEX_INITIALIZER;

static struct mapping **sorted;
static size_t count, capacity;

IN_EACH_CHILD(forget_mappings)
{
	if (!driver->library)
		return;
	pthread_mutex_init(&memory_lock, NULL);
	count = 0;
}

struct backing *backing_new(const CUmemAllocationProp *kind, size_t size)
{
	struct backing *backing = malloc(sizeof(*backing));

	if (!backing)
		return NULL;
	*backing = (struct backing){ .is_imported = !kind, .size = size, .references = 1 };
	if (kind) {
		backing->kind = *kind;
		channel->bytes[STAY_NONE] += size;
	}
	return backing;
}

CUresult backing_create(struct backing *backing)
{
	TRY(cuda.cuMemCreate(&backing->handle, backing->size, &backing->kind, 0));
	backing->has_handle = true;
	return CUDA_SUCCESS;
}

void backing_release(struct backing *backing)
{
	if (backing->has_handle)
		cuda.cuMemRelease(backing->handle);
	backing->has_handle = false;
}

void backing_put(struct backing *backing)
{
	if (--backing->references)
		return;
	backing_release(backing);
	if (!backing->is_imported)
		channel->bytes[backing->stay] -= backing->size;
	free(backing);
}

void backing_keep_awake(struct backing *backing, enum stay stay)
{
	if (backing->stay || backing->is_imported)
		return;
	backing->stay = stay;
	channel->bytes[STAY_NONE] -= backing->size;
	channel->bytes[stay] += backing->size;
}

static size_t index_from(CUdeviceptr address)
{
	size_t low = 0, high = count;

	while (low < high) {
		const size_t middle = (low + high) / 2;

		if (sorted[middle]->address + sorted[middle]->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct mapping *mapping_from(CUdeviceptr address)
{
	const size_t index = index_from(address);

	return index < count ? sorted[index] : NULL;
}

struct mapping *mapping_at(CUdeviceptr address)
{
	struct mapping *mapping = mapping_from(address);

	return mapping && mapping->address <= address ? mapping : NULL;
}

static bool make_room(void)
{
	struct mapping **larger;

	if (count < capacity)
		return true;
	larger = reallocarray(sorted, 2 * capacity + 64, sizeof(void *));
	if (!larger)
		return false;
	sorted = larger;
	capacity = 2 * capacity + 64;
	return true;
}

struct mapping *mapping_add(CUdeviceptr address, size_t size, size_t offset,
			    struct backing *backing)
{
	struct mapping *mapping;
	size_t index;

	/* The driver has reused the addresses, so these ended by a call that has no hook. */
	mappings_foreach_in (mapping, address, size)
		mapping_remove(mapping);
	mapping = make_room() ? malloc(sizeof(*mapping)) : NULL;
	if (!mapping)
		return NULL;
	*mapping = (struct mapping){ address, size, offset, backing };
	list_init(&mapping->blocks);
	backing->references++;
	index = index_from(address);
	memmove(sorted + index + 1, sorted + index, (count++ - index) * sizeof(void *));
	return sorted[index] = mapping;
}

void mapping_remove(struct mapping *mapping)
{
	const size_t index = index_from(mapping->address);

	memmove(sorted + index, sorted + index + 1, (--count - index) * sizeof(void *));
	list_foreach (link, &mapping->blocks)
		free(container_of(link, struct block, link));
	backing_put(mapping->backing);
	free(mapping);
}

CUresult mapping_grant(const struct mapping *mapping)
{
	CUmemAccessDesc rights[DEVICES_MAX];
	size_t devices = 0;

	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (mapping->readers & device_bit(device))
			rights[devices++] =
				(CUmemAccessDesc){ { CU_MEM_LOCATION_TYPE_DEVICE, device },
						   mapping->writers & device_bit(device) ?
							   CU_MEM_ACCESS_FLAGS_PROT_READWRITE :
							   CU_MEM_ACCESS_FLAGS_PROT_READ };
	return devices ? cuda.cuMemSetAccess(mapping->address, mapping->size, rights, devices) :
			 CUDA_SUCCESS;
}
