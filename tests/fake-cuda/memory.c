/* SPDX-License-Identifier: MIT */
/*
 * Device addresses come from the lower half of an arena, which is never mapped. The memory is at
 * the same place in the upper half. Addresses are not reused, so a late access faults.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/list.h"
#include "tests/fake-cuda/fake.h"

#define HALF (128 * GIB)
#define GRANULE (2 * MIB)
#define POISON 0xa5

enum kind { ALLOCATED = 1, RESERVED = 2, MAPPED = 4, REGISTERED = 8, MANAGED = 16 };

/* What cuMemCreate() makes. */
struct backing {
	CUcontext context;
	size_t size;
	int file, references;
	bool is_exportable, is_imported;
};

struct range {
	enum kind kind;
	uintptr_t base;
	size_t size;
	CUcontext context; /* that may use it */
	unsigned int granted; /* the GPUs that may use a mapping, as bits */
	unsigned int flags; /* of a registration */
	bool is_drivers; /* and its pages are the driver's */
	struct backing *backing;
	struct list link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list ranges = { &ranges, &ranges };

static uintptr_t arena;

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
		struct range *range = container_of(link, struct range, link);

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
	if (!backing->is_imported)
		backing->context->used -= backing->size;
	close(backing->file);
	fake_object_free(backing);
}

/* A copy that was queued has its pointers already, and faults on pages that are not there. */
static void make_unreachable(const struct range *range)
{
	must_map(shadow(range->base), range->size, PROT_NONE, -1);
}

/* The size must match, unless it is 0. */
static CUresult take_away(unsigned int kinds, uintptr_t base, size_t size)
{
	LOCKED(&lock);
	struct range *range = find(kinds, base, 1);

	REQUIRE(range && range->base == base && (!size || size == range->size), INVALID_VALUE);
	REQUIRE(range->kind != RESERVED || !find(MAPPED, base, size), INVALID_VALUE);
	if (range->kind == ALLOCATED || range->kind == MAPPED)
		make_unreachable(range);
	if (range->kind == ALLOCATED)
		range->context->used -= range->size;
	if (range->kind == MAPPED)
		drop(range->backing);
	if (range->is_drivers)
		munmap((void *)base, range->size);
	list_remove(&range->link);
	fake_object_free(range);
	return CUDA_SUCCESS;
}

static CUresult charge(CUcontext context, size_t size)
{
	REQUIRE(range_fits(context->used, size, fake_capacity(context)), OUT_OF_MEMORY);
	context->used += size;
	return CUDA_SUCCESS;
}

/* Mapped memory belongs to a GPU, and not to one of its contexts. */
static bool is_within_reach(const struct range *range, CUcontext context)
{
	if (range->kind != MAPPED)
		return range->context == context;
	return context && range->context == fake_gpu(context->index);
}

void *fake_reach_in(CUcontext context, CUdeviceptr address, size_t size)
{
	LOCKED(&lock);

	if (holds(find(REGISTERED | MANAGED, address, 1), address, size))
		return (void *)(uintptr_t)address;
	for (uintptr_t at = address; at < address + size;) {
		const struct range *range = find(ALLOCATED | MAPPED, at, 1);

		if (!range || !is_within_reach(range, context))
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
	const struct range *range = find(REGISTERED, (uintptr_t)address, 1);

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

bool fake_is_on_device(CUdeviceptr address)
{
	LOCKED(&lock);

	return (arena && address - arena < HALF) || find(MANAGED, address, 1);
}

void fake_drop_memory(CUcontext context)
{
	LOCKED(&lock);

	list_foreach (link, &ranges) {
		struct range *range = container_of(link, struct range, link);

		if (range->context != context || range->kind == MAPPED)
			continue;
		if (range->kind == ALLOCATED) {
			make_unreachable(range);
			context->used -= range->size;
		}
		if (range->is_drivers)
			munmap((void *)range->base, range->size);
		list_remove(&range->link);
		free(range);
	}
}

size_t fake_cuda_registered_bytes(void)
{
	size_t bytes = 0;
	LOCKED(&lock);

	list_foreach (link, &ranges)
		if (container_of(link, struct range, link)->kind == REGISTERED)
			bytes += container_of(link, struct range, link)->size;
	return bytes;
}

CUresult cuMemGetInfo(size_t *free_bytes, size_t *total)
{
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT);
	*total = fake_current()->capacity;
	*free_bytes = fake_capacity(fake_current());
	*free_bytes -= min_size(fake_current()->used, *free_bytes);
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	REQUIRE(size, INVALID_VALUE);
	TRY(charge(fake_current(), size));
	*address = add(ALLOCATED, take_addresses(size), size, fake_current())->base;
	memset(must_map(shadow(*address), size, PROT_READ | PROT_WRITE, -1), POISON, size);
	return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP | SPOILS_CAPTURE);
	fake_drain(fake_current());
	return take_away(ALLOCATED | MANAGED, address, 0);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned int flags)
{
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	REQUIRE(size, INVALID_VALUE);
	*address = (uintptr_t)must_map(NULL, size, PROT_READ | PROT_WRITE, -1);
	add(MANAGED, *address, size, fake_current())->is_drivers = true;
	return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
	LOCKED(&lock);
	const struct range *range = find(ALLOCATED | MAPPED | REGISTERED | MANAGED, address, 1);

	ENTER(NEEDS_CONTEXT);
	REQUIRE(range, NOT_FOUND);
	*base = range->base;
	*size = range->size;
	return CUDA_SUCCESS;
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

static CUresult register_pages(void *address, size_t size, unsigned int flags, bool is_drivers)
{
	LOCKED(&lock);
	struct range *range = find(REGISTERED, (uintptr_t)address, size);

	REQUIRE(address && size && !(range && range->is_drivers), INVALID_VALUE);
	REQUIRE(!range, HOST_MEMORY_ALREADY_REGISTERED);
	range = add(REGISTERED, (uintptr_t)address, size, fake_current());
	range->flags = flags;
	range->is_drivers = is_drivers;
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned int flags)
{
	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	REQUIRE(size < 512 * GIB, OUT_OF_MEMORY);
	REQUIRE(flags & CU_MEMHOSTREGISTER_READ_ONLY ||
			!is_write_protected((uintptr_t)address, size),
		INVALID_VALUE);
	return register_pages(address, size, flags, false);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *mapped, void *address, unsigned int flags)
{
	ENTER(NEEDS_CONTEXT);
	REQUIRE(fake_pinning(address, 1), INVALID_VALUE);
	*mapped = (uintptr_t)address;
	return CUDA_SUCCESS;
}

static CUresult find_owner(const void *address, bool is_drivers, CUcontext *owner)
{
	LOCKED(&lock);
	const struct range *range = find(REGISTERED, (uintptr_t)address, 1);

	REQUIRE(range || is_drivers, HOST_MEMORY_NOT_REGISTERED);
	REQUIRE(range && range->base == (uintptr_t)address && range->is_drivers == is_drivers,
		INVALID_VALUE);
	*owner = range->context;
	return CUDA_SUCCESS;
}

static CUresult unregister_pages(void *address, bool is_drivers)
{
	CUcontext owner;

	TRY(find_owner(address, is_drivers, &owner));
	fake_drain(owner);
	return take_away(REGISTERED, (uintptr_t)address, 0);
}

CUresult cuMemHostUnregister(void *address)
{
	ENTER(CLEANS_UP | SPOILS_CAPTURE);
	return unregister_pages(address, false);
}

/* A forked child shares them, as it does the real driver's. */
static CUresult allocate_pages(void **address, size_t size, unsigned int flags)
{
	const unsigned int known = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP |
				   CU_MEMHOSTALLOC_WRITECOMBINED;
	void *pages;

	REQUIRE(address && !(flags & ~known), INVALID_VALUE);
	*address = NULL;
	if (!size)
		return CUDA_SUCCESS;
	REQUIRE(size < HALF, OUT_OF_MEMORY);
	pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED, OUT_OF_MEMORY);
	*address = memset(pages, POISON, size);
	return register_pages(pages, size, flags, true);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned int flags)
{
	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	return allocate_pages(address, size, flags);
}

CUresult cuMemAllocHost(void **address, size_t size)
{
	ENTER(NEEDS_CONTEXT | SPOILS_CAPTURE);
	return allocate_pages(address, size, 0);
}

CUresult cuMemFreeHost(void *address)
{
	ENTER(CLEANS_UP | SPOILS_CAPTURE);
	return address ? unregister_pages(address, true) : CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned int *flags, void *address)
{
	LOCKED(&lock);
	const struct range *range = find(REGISTERED, (uintptr_t)address, 1);

	ENTER(NEEDS_CONTEXT);
	REQUIRE(range, INVALID_VALUE);
	*flags = range->flags | CU_MEMHOSTALLOC_DEVICEMAP;
	return CUDA_SUCCESS;
}

static bool is_accessible(const struct range *range)
{
	if (range->kind != MAPPED)
		return range->kind != ALLOCATED || range->context == fake_current();
	return fake_current() && range->granted & 1U << fake_current()->index;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the header's signature */
CUresult cuPointerGetAttributes(unsigned int count, CUpointer_attribute *names, void **values,
				CUdeviceptr address)
{
	LOCKED(&lock);
	const struct range *range = find(ALLOCATED | MAPPED | REGISTERED | MANAGED, address, 1);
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
		else if (names[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED)
			*(unsigned int *)values[i] = range->kind == MANAGED;
		else if (names[i] == CU_POINTER_ATTRIBUTE_CONTEXT)
			*(CUcontext *)values[i] = range->kind == MAPPED ? NULL : range->context;
		else if (names[i] == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS && is_accessible(range))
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
	ENTER(CLEANS_UP | SPOILS_CAPTURE);
	return take_away(RESERVED, address, size);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
		     const CUmemAllocationProp *kind, unsigned long long flags)
{
	CUcontext gpu = fake_gpu(kind->location.id);
	struct backing *backing;
	LOCKED(&lock);

	ENTER(NEEDS_CONTEXT);
	REQUIRE(size && size % GRANULE == 0 && kind->location.id == fake_current()->index,
		INVALID_VALUE);
	TRY(charge(gpu, size));
	backing = fake_object_new(sizeof(*backing));
	*backing = (struct backing){ gpu, size, memfd_create("gpu", MFD_CLOEXEC), 1,
				     kind->requestedHandleTypes };
	if (ftruncate(backing->file, (off_t)size) < 0)
		abort();
	munmap(memset(must_map(NULL, size, PROT_WRITE, backing->file), POISON, size), size);
	*handle = (uintptr_t)backing;
	return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shareable, CUmemGenericAllocationHandle handle,
				      CUmemAllocationHandleType type, unsigned long long flags)
{
	const struct backing *backing = (struct backing *)(uintptr_t)handle;

	ENTER(0);
	REQUIRE(backing->is_exportable && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
		INVALID_VALUE);
	*(int *)shareable = fcntl(backing->file, F_DUPFD_CLOEXEC, 0);
	return CUDA_SUCCESS;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shareable,
					CUmemAllocationHandleType type)
{
	struct backing *backing;
	int file;

	ENTER(NEEDS_CONTEXT);
	file = fcntl((int)(uintptr_t)shareable, F_DUPFD_CLOEXEC, 0);
	REQUIRE(file >= 0, INVALID_VALUE);
	backing = fake_object_new(sizeof(*backing));
	*backing =
		(struct backing){ fake_gpu(fake_current()->index), (size_t)lseek(file, 0, SEEK_END),
				  file, 1, .is_imported = true };
	*handle = (uintptr_t)backing;
	return CUDA_SUCCESS;
}

/* Only mapped memory can be shared here, which these calls refuse, as the real ones do. */
CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned int flags)
{
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
	return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
	LOCKED(&lock);

	ENTER(CLEANS_UP | SPOILS_CAPTURE);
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
	ENTER(CLEANS_UP | SPOILS_CAPTURE);
	return take_away(MAPPED, address, size);
}
