/* SPDX-License-Identifier: MIT */
/* The host memory that a context has pinned or tried to, by address, and the cap on it. */
#pragma once

#include "lib/mover/device/device.h"

enum pages_owner { OWNER_LIBRARY, OWNER_POOL, OWNER_REGION, OWNER_APPLICATION };

struct pages {
	char *base;
	size_t size;
	enum gputopo_memory_kind kind; /* that they are */
	int node; /* that was aimed for */
	enum gputopo_placement placement;
	struct gputopo_device *device;
	enum pages_owner owner;
	void *memory; /* the back end's handle for the pinning */
	void *allocation; /* from the driver's allocator, if they lie in one; else NULL */
	bool is_read_only;
	bool fell_back; /* they are not what was asked for */
	bool by_chance; /* and that was for want of room, or a refusal, which may pass */
	size_t charged; /* against the cap */
};

struct registry {
	pthread_mutex_t lock;
	void *tree;
	size_t cap;
	void (*relieve)(const struct environment *environment); /* with no lock held */
	atomic_bool warned[4]; /* of each fallback */
};

/* The function relieve has the pools give back what is idle. */
int registry_new(const struct environment *environment,
		 void (*relieve)(const struct environment *environment),
		 struct registry **registry);

/* Calls the function for the pages that are left, which frees them. */
void registry_free(struct registry *registry, void (*free_pages)(void *pages));

/* Fails with -EBUSY if some of the pages are there. The struct must stay put until removed. */
int registry_add(struct pages *pages);
void registry_remove(struct pages *pages);

/* Copies out the pages that hold the address. */
bool registry_find(const struct gputopo_device *device, const void *address, struct pages *found);

/* Removes and returns the application's pages that start there, or returns NULL. */
struct pages *registry_take(const struct gputopo_device *device, const void *base);

/* What all of the process's contexts have pinned counts against each one's cap. */
bool registry_charge(struct registry *registry, size_t size);
void registry_refund(size_t size);
size_t registry_charged(void);

/* Returns whether the device can copy to and from the pages directly. */
bool pages_are_pinned_for(const struct pages *pages, const struct gputopo_device *device);

/*
 * Pages that are too many for one registration have several. Returns where the one that holds the
 * byte at this offset starts, and gives its size.
 */
size_t pages_find_registration(const struct pages *pages, size_t offset, size_t *size);

/* Tells how the device sees host memory. All zeros is pageable. Only for_kernel gives on_device. */
int registry_classify(struct gputopo_device *device, const void *address, bool for_kernel,
		      struct pointer_kind *kind);
