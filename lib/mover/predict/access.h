/* SPDX-License-Identifier: MIT */
/* What the predictor is told and what it answers. It never looks behind the pointers. */
#pragma once

#include <gputopo.h>
#include <stdbool.h>

struct access {
	void *region, *device; /* the device is NULL for the host */
	size_t offset, length;
	size_t unit; /* in which the region moves: a power of two */
	unsigned int flags; /* from access_flags() */
};

/* From a caller's flags. In this layer, GPUTOPO_READ says that the old data is needed. */
static inline unsigned int access_flags(unsigned int given)
{
	return given & GPUTOPO_DISCARD ? GPUTOPO_WRITE : given | GPUTOPO_READ;
}

static inline uint64_t access_mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15U;
	return hash ^ hash >> 29;
}

/* Who does what to which region. */
static inline uint64_t access_tag(const struct access *access)
{
	return access_mix(access_mix(access->flags, (uintptr_t)access->region),
			  (uintptr_t)access->device);
}

/* The access after that many steps. Beyond the first, a step is at least a unit long. */
static inline struct access access_stepped(struct access access, size_t stride, size_t steps)
{
	size_t length = stride < -stride ? stride : -stride;

	if (steps > 1 && length && length < access.unit) {
		steps = 1 + (steps - 1) * (access.unit / length);
		access.flags |= GPUTOPO_READ;
	}
	access.offset += stride * steps;
	return access;
}

/* How well a detector's hunches have done of late. Chance alone wears it down. */
#define TRUST_FULL 8

static inline int trust_after(int trust, bool was_right)
{
	if (was_right)
		return trust < TRUST_FULL ? trust + 1 : TRUST_FULL;
	return trust > 2 ? trust - 2 : 0;
}

static inline bool is_trusted(int trust)
{
	return trust >= TRUST_FULL / 2;
}
