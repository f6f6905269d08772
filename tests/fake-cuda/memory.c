/* SPDX-License-Identifier: MIT */
/*
 * Device addresses come from the lower half of an arena, which is never mapped. The memory is at
 * the same place in the upper half. Addresses are not reused, so a late access faults.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/list.h"
#include "tests/fake-cuda/fake.h"

#define HALF (128 * GIB)
#define GRANULE (2 * MIB)
#define POISON 0xa5

enum kind { ALLOCATED = 1, RESERVED = 2, MAPPED = 4, REGISTERED = 8 };

/* What cuMemCreate() makes. */
struct backing {
	CUcontext context;
	size_t size;
	int file, references;
};

struct range {
	enum kind kind;
	uintptr_t base;
	size_t size;
	CUcontext context; /* that may use it */
	unsigned int granted; /* the GPUs that may use a mapping, as bits */
	unsigned int flags; /* of a registration */
	struct backing *backing;
	struct list link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list ranges = { &ranges, &ranges };

static void *shadow(uintptr_t address)
{
	return (void *)(address + HALF);
}

static void *must_map(void *address, size_t size, int protection, int file)
{
	int flags = (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED) |
		    (address ? MAP_FIXED : 0);
	void *mapped = mmap(address, size, protection, flags, file, 0);

	if (mapped == MAP_FAILED)
		abort();
	return mapped;
}

static uintptr_t take_addresses(size_t size)
{
	static uintptr_t arena;
	static size_t taken;
	size_t start = taken;

	if (!arena)
		arena = round_up((uintptr_t)must_map(NULL, 2 * HALF + GRANULE, PROT_NONE, -1),
				 GRANULE);
	taken += round_up(size, GRANULE) + GRANULE;
	if (taken > HALF)
		abort();
	return arena + start;
}

/* A range of one of those kinds that overlaps this one. */
static struct range *find(unsigned int kinds, uintptr_t base, size_t size)
{
	list_foreach (link, &ranges) {
		struct range *range = list_entry(link, struct range, link);

		if (range->kind & kinds && base < range->base + range->size &&
		    range->base < base + size)
			return range;
	}
	return NULL;
}

static bool holds(const struct range *range, uintptr_t base, size_t size)
{
	return range && base >= range->base && range_fits(base - range->base, size, range->size);
}

static struct range *add(enum kind kind, uintptr_t base, size_t size, CUcontext context)
{
	struct range *range = fake_object_new(sizeof(*range));

	*range = (struct range){ kind, base, size, context };
	list_append(&ranges, &range->link);
	return range;
}

static void drop(struct backing *backing)
{
	if (--backing->references)
		return;
	backing->context->used -= backing->size;
	close(backing->file);
	fake_object_free(backing);
}

/* The size must match, unless it is 0. */
static CUresult take_away(enum kind kind, uintptr_t base, size_t size)
{
	LOCKED(&lock);
	struct range *range = find(kind, base, 1);

	REQUIRE(range && range->base == base && (!size || size == range->size), INVALID_VALUE);
	REQUIRE(kind != RESERVED || !find(MAPPED, base, size), INVALID_VALUE);
	if (kind == ALLOCATED || kind == MAPPED)
		must_map(shadow(base), range->size, PROT_NONE, -1);
	if (kind == ALLOCATED)
		range->context->used -= range->size;
	if (kind == MAPPED)
		drop(range->backing);
	list_remove(&range->link);
	fake_object_free(range);
	return CUDA_SUCCESS;
}

static CUresult charge(size_t size)
{
	CUcontext context = fake_current();

	REQUIRE(range_fits(context->used, size, context->capacity), OUT_OF_MEMORY);
	context->used += size;
	return CUDA_SUCCESS;
}

void *fake_reach_in(CUcontext context, CUdeviceptr address, size_t size)
{
	LOCKED(&lock);

	if (holds(find(REGISTERED, address, 1), address, size))
		return (void *)(uintptr_t)address;
	for (uintptr_t at = address; at < address + size;) {
		const struct range *range = find(ALLOCATED | MAPPED, at, 1);

		if (!range || range->context != context)
			return NULL;
		at = range->base + range->size;
	}
	return shadow(address);
}

void *fake_reach(CUdeviceptr address, size_t size)
{
	return fake_reach_in(fake_current(), address, size);
}

bool fake_is_shared(CUdeviceptr address, CUcontext context)
{
	LOCKED(&lock);
	const struct range *range = find(MAPPED, address, 1);

	return !range || range->granted & 1U << context->index;
}

int fake_pinning(const void *address, size_t size)
{
	LOCKED(&lock);
	const struct range *range = find(REGISTERED, (uintptr_t)address, size);

	if (!range)
		return 0;
	return holds(range, (uintptr_t)address, size) ? 1 : -1;
}

bool fake_is_read_only(const void *address)
{
	LOCKED(&lock);
	const struct range *range = find(REGISTERED, (uintptr_t)address, 1);

	return range && range->flags & CU_MEMHOSTREGISTER_READ_ONLY;
}

size_t fake_cuda_registered_bytes(void)
{
	size_t bytes = 0;
	LOCKED(&lock);

	list_foreach (link, &ranges)
		if (list_entry(link, struct range, link)->kind == REGISTERED)
			bytes += list_entry(link, struct range, link)->size;
	return bytes;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total)
{
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT);
	*total = fake_current()->capacity;
	*free_bytes = *total - fake_current()->used;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	REQUIRE(size, INVALID_VALUE);
	TRY(charge(size));
	*address = add(ALLOCATED, take_addresses(size), size, fake_current())->base;
	memset(must_map(shadow(*address), size, PROT_READ | PROT_WRITE, -1), POISON, size);
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP | SPOILS_CAPTURE);
	fake_drain(fake_current());
	return take_away(ALLOCATED, address, 0);
}

/* Whether any of it is mapped but not writable. */
static bool is_write_protected(uintptr_t base, size_t size)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	bool found = false;

	while (maps && !found && getline(&line, &capacity, maps) > 0) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16),
				end = strtoul(rest + 1, &rest, 16);

		found = start < base + size && base < end && rest[2] != 'w';
	}
	if (maps)
		fclose(maps);
	return found;
}

static CUresult register_pages(void *address, size_t size, unsigned int flags)
{
	LOCKED(&lock);

	REQUIRE(address && size, INVALID_VALUE);
	REQUIRE(!find(REGISTERED, (uintptr_t)address, size), HOST_MEMORY_ALREADY_REGISTERED);
	add(REGISTERED, (uintptr_t)address, size, fake_current())->flags = flags;
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned int flags)
{
	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	REQUIRE(flags & CU_MEMHOSTREGISTER_READ_ONLY ||
			!is_write_protected((uintptr_t)address, size),
		INVALID_VALUE);
	return register_pages(address, size, flags);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *mapped, void *address, unsigned int flags)
{
	ENTER(NEEDS_CONTEXT);
	REQUIRE(fake_pinning(address, 1), INVALID_VALUE);
	*mapped = (uintptr_t)address;
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *address)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP | SPOILS_CAPTURE);
	fake_drain(fake_current());
	return take_away(REGISTERED, (uintptr_t)address, 0);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags)
{
	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	REQUIRE(posix_memalign(address, page_size(), size) == 0, OUT_OF_MEMORY);
	return register_pages(memset(*address, POISON, size), size, 0);
}

CUresult cuMemFreeHost(void *address)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP | SPOILS_CAPTURE);
	fake_drain(fake_current());
	TRY(take_away(REGISTERED, (uintptr_t)address, 0));
	free(address);
	return CUDA_SUCCESS;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the header's signature */
CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *names, void **values,
				CUdeviceptr address)
{
	LOCKED(&lock);
	const struct range *range = find(ALLOCATED | MAPPED | REGISTERED, address, 1);
	const struct range *whole =
		range && range->kind == MAPPED ? find(RESERVED, address, 1) : range;

	ENTER(0);
	for (unsigned int i = 0; range && range->context && i < count; i++) {
		if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE)
			*(unsigned int *)values[i] = range->kind == REGISTERED ?
							     CU_MEMORYTYPE_HOST :
							     CU_MEMORYTYPE_DEVICE;
		else if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)
			*(int *)values[i] = range->context->index;
		else if (names[i] == CU_POINTER_ATTRIBUTE_DEVICE_POINTER)
			*(CUdeviceptr *)values[i] = address;
		else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)
			*(CUdeviceptr *)values[i] = whole->base;
		else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE)
			*(size_t *)values[i] = whole->size;
		else if (names[i] == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE)
			*(unsigned int *)values[i] = range->kind == ALLOCATED;
		else if (names[i] == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS &&
			 range->granted & 1U << fake_current()->index)
			*(unsigned int *)values[i] = CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE;
	}
	return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *granule, const CUmemAllocationProp *kind,
				       CUmemAllocationGranularity_flags option)
{
	ENTER(0);
	*granule = GRANULE;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr hint,
			     unsigned long long flags)
{
	LOCKED(&lock);

	ENTER(0);
	REQUIRE(size && size % GRANULE == 0, INVALID_VALUE);
	*address = add(RESERVED, take_addresses(size), size, NULL)->base;
	return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size)
{
	ENTER(CLEANS_UP);
	return take_away(RESERVED, address, size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *kind, unsigned long long flags)
{
	struct backing *backing;
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT);
	REQUIRE(size && size % GRANULE == 0 && kind->location.id == fake_current()->index,
		INVALID_VALUE);
	TRY(charge(size));
	backing = fake_object_new(sizeof(*backing));
	*backing = (struct backing){ fake_current(), size, memfd_create("gpu", MFD_CLOEXEC), 1 };
	if (ftruncate(backing->file, (off_t)size) < 0)
		abort();
	munmap(memset(must_map(NULL, size, PROT_WRITE, backing->file), POISON, size), size);
	*handle = (uintptr_t)backing;
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	LOCKED(&lock);

	ENTER(CLEANS_UP);
	drop((struct backing *)(uintptr_t)handle);
	return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
		  CUmemGenericAllocationHandle handle, unsigned long long flags)
{
	struct backing *backing = (struct backing *)(uintptr_t)handle;
	LOCKED(&lock);

	ENTER(0);
	REQUIRE(holds(find(RESERVED, address, 1), address, size) && !find(MAPPED, address, size) &&
			address % GRANULE == 0 && size == backing->size && !offset,
		INVALID_VALUE);
	must_map(shadow(address), size, PROT_READ | PROT_WRITE, backing->file);
	add(MAPPED, address, size, NULL)->backing = backing;
	backing->references++;
	return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
			size_t count)
{
	LOCKED(&lock);
	struct range *range = find(MAPPED, address, 1);

	ENTER(0);
	REQUIRE(holds(range, address, size), INVALID_VALUE);
	for (size_t i = 0; i < count; i++)
		range->granted |= 1U << access[i].location.id;
	if (range->granted & 1U << range->backing->context->index)
		range->context = range->backing->context;
	return CUDA_SUCCESS;
}

/* Like the real one, it does not wait for work that uses the memory. */
CUresult cuMemUnmap(CUdeviceptr address, size_t size)
{
	ENTER(CLEANS_UP);
	return take_away(MAPPED, address, size);
}
