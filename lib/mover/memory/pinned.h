/* SPDX-License-Identifier: MIT */
/* Host pages of a kind and on a node, or the next best. */
#pragma once

#include "lib/mover/memory/registry.h"

/* These private flags go beside GPUTOPO_STRICT. */
#define PINNED_FOR_STAGING (1U << 31) /* outside the cap, and with no relief from the pools */
#define PINNED_IF_ROOM (1U << 30) /* for want of room, fail with -ENOMEM before trying anything */

/*
 * The caller fills in device, owner, size, kind and node. What was settled for is logged, and shows
 * in the struct, which must stay put. Zero-copy memory has no next best kind.
 */
int pinned_new(struct pages *pages, unsigned int flags);

/* Pins memory that exists, whose base is given too. A region's memory is moved to the node. */
int pinned_adopt(struct pages *pages, unsigned int flags);

/* No copy may be using the pages. If the driver will not let go, they stay, which is logged. */
void pinned_free(struct pages *pages);

/* Unpins pages of the application's that are out of the registry, and frees their record. */
void pinned_drop_adopted(void *pages);

/* Touches new pages on their node, without pinning them. It takes GPUTOPO_SHARED too. */
int pinned_place(struct pages *pages, unsigned int flags);

/* Fails unless the device and the settings allow the kind at all, and says which does not. */
int pinned_check_kind(const struct gputopo_device *device, enum gputopo_memory_kind kind,
		      enum gputopo_bound *bound);

enum fallback { FALLBACK_FAR, FALLBACK_PAGEABLE, FALLBACK_NOT_COMBINED, FALLBACK_NOT_ZERO_COPY };

/* Logs the present error as the reason for a fallback. */
void fallback_log(struct gputopo_device *device, enum fallback fallback);
