/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/registry.h"

#include <search.h>

#include "lib/base/error.h"
#include "lib/base/fork.h"
#include "sysfs-probe/headroom.h"

/* Entries never overlap, so one that overlaps the key is the match. */
static int by_range(const void *a, const void *b)
{
	const struct pages *first = a, *second = b;
	uintptr_t first_base = (uintptr_t)first->base, second_base = (uintptr_t)second->base;

	if (first_base < second_base)
		return second_base - first_base < first->size ? 0 : -1;
	return first_base - second_base < second->size ? 0 : 1;
}

int registry_new(const struct environment *environment,
		 void (*relieve)(const struct environment *environment), struct registry **registry)
{
	const size_t cap = environment->settings.pinned_max;

	*registry = calloc(1, sizeof(**registry));
	if (!*registry)
		return error_no_memory();
	pthread_mutex_init(&(*registry)->lock, NULL);
	(*registry)->cap = cap ? cap : headroom_job_total() / 2 / environment->ranks;
	(*registry)->relieve = relieve;
	return 0;
}

void registry_free(struct registry *registry, void (*free_pages)(void *pages))
{
	if (registry)
		tdestroy(registry->tree, free_pages);
	free(registry);
}

int registry_add(struct pages *pages)
{
	struct registry *registry = pages->device->environment->registry;
	LOCKED(&registry->lock);
	struct pages **entry = tsearch(pages, &registry->tree, by_range);

	if (entry && *entry != pages)
		return error_set(
			-EBUSY,
			"the memory at %p overlaps some that the library has already, from %p",
			(void *)pages->base, (void *)(*entry)->base);
	return entry ? 0 : error_no_memory();
}

void registry_remove(struct pages *pages)
{
	struct registry *registry = pages->device->environment->registry;
	LOCKED(&registry->lock);

	tdelete(pages, &registry->tree, by_range);
}

/* The caller holds the lock. */
static struct pages *find(struct registry *registry, const void *address)
{
	struct pages **entry =
		tfind(&(struct pages){ (char *)(uintptr_t)address, 1 }, &registry->tree, by_range);

	return entry ? *entry : NULL;
}

bool registry_find(const struct gputopo_device *device, const void *address, struct pages *found)
{
	struct registry *registry = device->environment->registry;
	LOCKED(&registry->lock);
	const struct pages *pages = find(registry, address);

	if (pages)
		*found = *pages;
	return pages;
}

struct pages *registry_take(const struct gputopo_device *device, const void *base)
{
	struct registry *registry = device->environment->registry;
	LOCKED(&registry->lock);
	struct pages *pages = find(registry, base);

	if (!pages || pages->base != base || pages->owner != OWNER_APPLICATION)
		return NULL;
	tdelete(pages, &registry->tree, by_range);
	return pages;
}

static atomic_size_t charged_in_process;

IN_EACH_CHILD(forget_charges)
{
	charged_in_process = 0;
}

size_t registry_charged(void)
{
	return charged_in_process;
}

void registry_refund(size_t size)
{
	charged_in_process -= size;
}

bool registry_charge(struct registry *registry, size_t size)
{
	size_t charged = charged_in_process;

	while (range_fits(charged, size, registry->cap))
		if (atomic_compare_exchange_weak(&charged_in_process, &charged, charged + size))
			return true;
	return false;
}

bool pages_are_pinned_for(const struct pages *pages, const struct gputopo_device *device)
{
	const struct backend *backend = device->backend;

	return pages->kind != GPUTOPO_KIND_PAGEABLE &&
	       (backend->is_cpu || device == pages->device ||
		(backend == pages->device->backend && backend->spans_devices));
}

size_t pages_find_registration(const struct pages *pages, size_t offset, size_t *size)
{
	const size_t most = pages->device->traits.largest_pinning;
	size_t lead, start;

	*size = pages->size;
	/* A zero-copy buffer is one stretch of device memory, whose copies cannot be cut. */
	if (!most || pages->size <= most || pages->allocation || pages->kind != GPUTOPO_KIND_PINNED)
		return 0;
	/* Registrations meet at the edge of a page, since no page may be in two. */
	lead = (uintptr_t)pages->base % page_size();
	start = (lead + offset) / most * most;
	*size = min_size(start + most - lead, pages->size);
	start -= min_size(start, lead);
	*size -= start;
	return start;
}

int registry_classify(struct gputopo_device *device, const void *address, bool for_kernel,
		      struct pointer_kind *kind)
{
	struct pages pages;
	int r = 0;

	*kind = (struct pointer_kind){ false };
	if (!(for_kernel && device->backend->knows_pointers) &&
	    registry_find(device, address, &pages) && pages_are_pinned_for(&pages, device)) {
		const size_t offset = (size_t)((const char *)address - pages.base);

		kind->is_pinned = true;
		kind->before = offset - pages_find_registration(&pages, offset, &kind->extent);
		kind->extent -= kind->before;
		kind->on_device = device->backend->is_cpu ? pages.base + offset : NULL;
	} else if (device->backend->knows_pointers) {
		r = BACKEND(device, classify, address, kind);
	}
	if (r == 0 && kind->is_device)
		return error_set(-EINVAL, "%p is device memory, where host memory was expected",
				 address);
	if (!kind->is_pinned || !kind->extent)
		*kind = (struct pointer_kind){ false };
	return r;
}
