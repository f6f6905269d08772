/* SPDX-License-Identifier: MIT */
#include "lib/mover/memory/pinned.h"

#include <sys/mman.h>

#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "lib/mover/memory/placement.h"
#include "sysfs-probe/headroom.h"

/* The driver packs its smaller allocations, which then need not start at a page. */
#define DRIVER_ALIGNS_FROM (2 * MIB)

void fallback_log(struct gputopo_device *device, enum fallback fallback)
{
	static const char *const outcomes[] = { "some is on another node",
						"it stays pageable, and copies will be slower",
						"it is plain pinned memory",
						"it is device memory" };

	log_fallback(&device->environment->log, &device->environment->registry->warned[fallback],
		     "%s; %s", error_message(), outcomes[fallback]);
}

int pinned_check_kind(const struct gputopo_device *device, enum gputopo_memory_kind kind,
		      enum gputopo_bound *bound)
{
	const struct settings *settings = &device->environment->settings;

	*bound = GPUTOPO_BOUND_SETTING;
	if (!settings->pinned_memory)
		return error_set(-ENOTSUP, "the setting pinned-memory is off");
	if (kind == GPUTOPO_KIND_ZERO_COPY && !settings->zero_copy)
		return error_set(-ENOTSUP, "the setting zero-copy is off");
	*bound = GPUTOPO_BOUND_UNSUPPORTED;
	if (kind == GPUTOPO_KIND_ZERO_COPY && !device->traits.maps_host)
		return error_set(-ENOTSUP, "%s cannot use host memory in place through %s",
				 device->id, device->backend->name);
	if (kind == GPUTOPO_KIND_WRITE_COMBINED && !device->backend->allocates_pinned)
		return error_set(-ENOTSUP, "the %s back end has no write-combined memory",
				 device->backend->name);
	return 0;
}

/* Takes the next best, if the failure is one that the request allows to be made up for. */
static int settle(struct pages *pages, unsigned int flags, int failure, enum fallback fallback)
{
	if (flags & GPUTOPO_STRICT ||
	    (pages->kind == GPUTOPO_KIND_ZERO_COPY && fallback != FALLBACK_FAR))
		return failure;
	fallback_log(pages->device, fallback);
	if (fallback != FALLBACK_FAR)
		pages->kind =
			fallback == FALLBACK_PAGEABLE ? GPUTOPO_KIND_PAGEABLE : GPUTOPO_KIND_PINNED;
	pages->fell_back = true;
	pages->by_chance |= failure != -ENOTSUP;
	return 0;
}

static int choose_kind(struct pages *pages, unsigned int flags)
{
	enum gputopo_bound bound;
	int r = pinned_check_kind(pages->device, pages->kind, &bound);

	return r < 0 ? settle(pages, flags, r,
			      bound == GPUTOPO_BOUND_SETTING ? FALLBACK_PAGEABLE :
							       FALLBACK_NOT_COMBINED) :
		       0;
}

static int charge(struct pages *pages)
{
	struct registry *registry = pages->device->environment->registry;

	if (!registry_charge(registry, pages->size))
		return error_set(
			-ENOMEM,
			"pinning %s more for %s would pass the setting pinned-max, %s, of which %s is in use",
			SIZE_TEXT(pages->size), pages->device->id, SIZE_TEXT(registry->cap),
			SIZE_TEXT(registry_charged()));
	pages->charged = pages->size;
	return 0;
}

static int check_node(struct pages *pages)
{
	size_t room = pages->node >= 0 && pages->device->environment->topology->nodes.count > 1 ?
			      headroom_of_node(pages->node).bytes :
			      SIZE_MAX;

	if (pages->size > room)
		return error_set(
			-ENOMEM,
			"cannot have %s for %s on NUMA node %d: the job may use %s more of it",
			SIZE_TEXT(pages->size), pages->device->id, pages->node, SIZE_TEXT(room));
	return 0;
}

static int claim(struct pages *pages)
{
	return headroom_claim(pages->size);
}

/* What the pools hold idle counts as room. */
static int with_relief(struct pages *pages, unsigned int flags, int (*attempt)(struct pages *))
{
	const struct environment *environment = pages->device->environment;
	int r = attempt(pages);

	if (r == 0 || flags & (PINNED_IF_ROOM | PINNED_FOR_STAGING) || pages->owner == OWNER_REGION)
		return r;
	environment->registry->relieve(environment);
	return attempt(pages);
}

static int charge_or_settle(struct pages *pages, unsigned int flags)
{
	int r = pages->kind == GPUTOPO_KIND_PAGEABLE || flags & PINNED_FOR_STAGING ?
			0 :
			with_relief(pages, flags, charge);

	return r < 0 && !(flags & PINNED_IF_ROOM) ? settle(pages, flags, r, FALLBACK_PAGEABLE) : r;
}

static void refund(struct pages *pages)
{
	registry_refund(pages->charged);
	pages->charged = 0;
}

/* Undoes the registrations of the first so many bytes. */
static int unregister_pages(const struct pages *pages, size_t end)
{
	int r = 0;

	for (size_t at = 0, size; at < end && r == 0; at += size) {
		pages_find_registration(pages, at, &size);
		r = BACKEND(pages->device, unpin, pages->base + at, pages->memory,
			    pages->kind == GPUTOPO_KIND_ZERO_COPY);
	}
	return r;
}

/* A failure leaves none of them registered. */
static int register_pages(struct pages *pages)
{
	struct gputopo_device *device = pages->device;
	const enum pinning pinning = pages->kind == GPUTOPO_KIND_ZERO_COPY ? PIN_IN_PLACE :
				     pages->is_read_only		   ? PIN_READ_ONLY :
									     PIN_FOR_COPIES;

	pages->memory = pages->base;
	if (pages->kind == GPUTOPO_KIND_PAGEABLE || !device->backend->pins)
		return 0;
	for (size_t at = 0, size; at < pages->size; at += size) {
		int r;

		pages_find_registration(pages, at, &size);
		r = BACKEND(device, pin, pages->base + at, size, pinning, &pages->memory);
		if (r < 0) {
			device_report(device, unregister_pages(pages, at));
			return r;
		}
	}
	return 0;
}

static int settle_for_pageable(struct pages *pages, unsigned int flags, int refusal)
{
	int r = error_set(refusal == -ENOTSUP ? refusal : -EIO,
			  "the driver would not pin %s for %s: %s", SIZE_TEXT(pages->size),
			  pages->device->id, error_message());

	refund(pages);
	return settle(pages, flags, r, FALLBACK_PAGEABLE);
}

/* Memory whose node nobody knows is no worse than any other, so only a strict request minds. */
static int judge_placement(struct pages *pages, unsigned int flags)
{
	int r = pages->placement == GPUTOPO_PLACEMENT_NEAR ? 0 : placement_explain(pages);

	if (r == -ENODATA && !(flags & GPUTOPO_STRICT)) {
		log_info(&pages->device->environment->log, "%s", error_message());
		return 0;
	}
	return r < 0 ? settle(pages, flags, r, FALLBACK_FAR) : 0;
}

int pinned_place(struct pages *pages, unsigned int flags)
{
	const int r = placement_touch(pages, flags & GPUTOPO_SHARED);

	return r < 0 ? r : judge_placement(pages, flags);
}

static int map_and_touch(struct pages *pages, unsigned int flags)
{
	void *base;
	int r = pages_map(pages->size, pages->node, &base);

	if (r < 0)
		return r;
	pages->memory = pages->base = base;
	/* Copy-on-write could part this process from the pages that the device reads. */
	madvise(base, pages->size, MADV_DONTFORK);
	/* One huge page cannot be on several nodes. */
	if (pages->node == GPUTOPO_NODE_INTERLEAVED && pages->size < 16 * huge_page_size())
		madvise(base, pages->size, MADV_NOHUGEPAGE);
	r = pinned_place(pages, flags);
	if (r < 0)
		pages_unmap(steal(&pages->base), pages->size);
	return r;
}

static int allocate_by_driver(struct pages *pages)
{
	const size_t slack = pages->size < DRIVER_ALIGNS_FROM ? page_size() : 0;
	const struct thread_policy before = pages_prefer(pages->node);
	void *start;
	int r = BACKEND(pages->device, host_new, pages->size + slack,
			pages->kind == GPUTOPO_KIND_WRITE_COMBINED, &start);

	pages_restore(&before);
	if (r < 0)
		return r;
	if (!slack && (uintptr_t)start % page_size()) {
		device_report(pages->device, BACKEND(pages->device, host_free, start));
		return error_set(-EIO, "the driver's pinned memory does not start at a page");
	}
	pages->allocation = start;
	pages->memory = pages->base = (char *)start + -(uintptr_t)start % page_size();
	placement_locate(pages);
	return 0;
}

/*
 * Confidential computing refuses every registration, but the driver's own allocator works. Once
 * that is known, no more pages are cleared in vain.
 */
static int make_pinned(struct pages *pages, unsigned int flags)
{
	struct gputopo_device *device = pages->device;
	int r;

	if (!device->lacks_registration) {
		r = map_and_touch(pages, flags);
		if (r < 0 || (r = register_pages(pages)) == 0)
			return r;
		if (!device->backend->allocates_pinned) {
			r = settle_for_pageable(pages, flags, r);
			if (r < 0)
				pages_unmap(steal(&pages->base), pages->size);
			return r;
		}
		log_info(&device->environment->log,
			 "%s; the driver's allocator pins for %s instead", error_message(),
			 device->id);
		pages_unmap(steal(&pages->base), pages->size);
		if (r == -ENOTSUP)
			device->lacks_registration = true;
	}
	if (allocate_by_driver(pages) == 0)
		return 0;
	r = settle_for_pageable(pages, flags, -EIO);
	return r < 0 ? r : map_and_touch(pages, flags);
}

static int make(struct pages *pages, unsigned int flags)
{
	int r = with_relief(pages, flags, check_node);

	/* Otherwise the pages spill, and that is judged once they have. */
	if (r < 0 && flags & (GPUTOPO_STRICT | PINNED_IF_ROOM))
		return r;
	r = charge_or_settle(pages, flags);
	if (r == 0 && pages->kind == GPUTOPO_KIND_WRITE_COMBINED &&
	    (r = allocate_by_driver(pages)) < 0)
		r = settle(pages, flags, r, FALLBACK_NOT_COMBINED);
	if (r == 0 && !pages->base)
		r = pages->kind == GPUTOPO_KIND_PAGEABLE ? map_and_touch(pages, flags) :
							   make_pinned(pages, flags);
	return r == 0 && pages->allocation ? judge_placement(pages, flags) : r;
}

/* The pages are not in the registry. */
static void pinned_release(struct pages *pages)
{
	struct gputopo_device *device = pages->device;
	int r = 0;

	refund(pages);
	if (!pages->base)
		return;
	if (pages->allocation)
		r = BACKEND(device, host_free, pages->allocation);
	else if (pages->kind != GPUTOPO_KIND_PAGEABLE && device->backend->pins)
		r = unregister_pages(pages, pages->size);
	device_report(device, r);
	if (r == 0 && !pages->allocation && pages->owner != OWNER_APPLICATION &&
	    pages->owner != OWNER_REGION)
		pages_unmap(pages->base, pages->size);
	pages->base = pages->allocation = NULL;
}

int pinned_new(struct pages *pages, unsigned int flags)
{
	int r = choose_kind(pages, flags);

	if (r == 0)
		r = with_relief(pages, flags, claim);
	if (r < 0)
		return r;
	r = make(pages, flags);
	headroom_settle(pages->size);
	if (r == 0)
		r = registry_add(pages);
	if (r < 0)
		pinned_release(pages);
	return r;
}

int pinned_adopt(struct pages *pages, unsigned int flags)
{
	/* The memory is in the registry, as pageable, to keep others off while the driver works. */
	struct pages placeholder = *pages;
	int r;

	placeholder.kind = GPUTOPO_KIND_PAGEABLE;
	placeholder.owner = OWNER_LIBRARY;
	r = registry_add(&placeholder);
	if (r < 0)
		return r;
	r = choose_kind(pages, flags);
	if (r == 0 && pages->owner == OWNER_REGION &&
	    pages->device->environment->topology->nodes.count > 1) {
		placement_move(pages);
		r = judge_placement(pages, flags);
	}
	if (r == 0)
		r = charge_or_settle(pages, flags);
	if (r == 0 && (r = register_pages(pages)) < 0)
		r = settle_for_pageable(pages, flags, r);
	registry_remove(&placeholder);
	if (r < 0)
		return r;
	r = registry_add(pages);
	if (r < 0)
		pinned_release(pages);
	return r;
}

void pinned_free(struct pages *pages)
{
	if (!pages->base)
		return;
	registry_remove(pages);
	pinned_release(pages);
}

void pinned_drop_adopted(void *pages)
{
	pinned_release(pages);
	free(pages);
}
