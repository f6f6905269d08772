/* SPDX-License-Identifier: MIT */
/* The kernel's layouts are declared here, since RHEL 8's headers have neither query. */
#include "udev/vram.h"

#include <xf86drm.h>

#include "lib/map/topology/topology.h"

#define CLASS_DEVICE_MEMORY 1
#define REGIONS_MAX 16
#define XE_MEMORY_REGIONS 1
#define I915_MEMORY_REGIONS 4

/* The fields that are read here lie at the same offsets for both drivers. */
struct region {
	uint16_t memory_class, instance;
	uint32_t unused;
	uint64_t size, rest[9];
};

struct xe_query {
	uint64_t extensions;
	uint32_t query, size;
	uint64_t data, reserved[2];
};

struct i915_item {
	uint64_t query;
	int32_t length;
	uint32_t flags;
	uint64_t data;
};

struct i915_query {
	uint32_t count, flags;
	uint64_t items;
};

#define XE_QUERY DRM_IOWR(DRM_COMMAND_BASE + 0x00, struct xe_query)
#define I915_QUERY DRM_IOWR(DRM_COMMAND_BASE + 0x39, struct i915_query)

static int64_t sum(const struct region *regions, uint32_t count)
{
	uint64_t total = 0;

	for (uint32_t i = 0; i < count && i < REGIONS_MAX; i++)
		total += regions[i].memory_class == CLASS_DEVICE_MEMORY ? regions[i].size : 0;
	return total && total <= INT64_MAX ? (int64_t)total : UNKNOWN;
}

/* xe wants the exact size, which a first call gives. */
static int64_t ask_xe(int fd, drm_ioctl_fn call)
{
	struct {
		uint32_t count, unused;
		struct region regions[REGIONS_MAX];
	} answer = { 0 };
	struct xe_query query = { .query = XE_MEMORY_REGIONS, .data = (uintptr_t)&answer };

	if (call(fd, XE_QUERY, &query) != 0 || query.size > sizeof(answer) ||
	    call(fd, XE_QUERY, &query) != 0)
		return UNKNOWN;
	return sum(answer.regions, answer.count);
}

static int64_t ask_i915(int fd, drm_ioctl_fn call)
{
	struct {
		uint32_t count, unused[3];
		struct region regions[REGIONS_MAX];
	} answer = { 0 };
	struct i915_item item = { I915_MEMORY_REGIONS, sizeof(answer), 0, (uintptr_t)&answer };
	struct i915_query query = { 1, 0, (uintptr_t)&item };

	if (call(fd, I915_QUERY, &query) != 0 || item.length < 0)
		return UNKNOWN;
	return sum(answer.regions, answer.count);
}

int64_t vram_size(const char *driver, int fd, drm_ioctl_fn call)
{
	if (strcmp(driver, "xe") == 0)
		return ask_xe(fd, call);
	return strcmp(driver, "i915") == 0 ? ask_i915(fd, call) : UNKNOWN;
}
