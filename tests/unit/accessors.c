/* SPDX-License-Identifier: MIT */
#include <i915_drm.h>

#include "lib/map/topology/pci-address.h"
#include "tests/unit/suites.h"
#include "udev/vram.h"

START_TEST(every_failure_has_a_message_of_its_own)
{
	struct gputopo_topology *topology;
	const struct gputopo_accel *gpu;

	OK(gputopo_topology_load(SOURCE_FOLDER "/tests/fixtures/guest-hwloc.xml", NULL, 0,
				 &topology));
	gpu = gputopo_topology_get_accel(topology, 0);
	FAILS(gputopo_accel_get_numa_node(gpu), -ENODATA, "accel_get_numa_node");
	FAILS(gputopo_accel_get_partition(gpu), -ENODATA, "accel_get_partition");
	FAILS(gputopo_accel_get_link(gpu, 99), -EINVAL, "property 99");
	FAILS(gputopo_node_get_id(NULL), -EINVAL, "node_get_id: an argument is NULL");
	FAILS((int)gputopo_node_get_memory(NULL), -EINVAL, "node_get_memory");
	FAILS(gputopo_binding_get_rank(NULL), -EINVAL, "binding_get_rank");
	FAILS(gputopo_binding_get_ranks(NULL), -EINVAL, "binding_get_ranks");
	FAILS(gputopo_device_get_index(NULL), -EINVAL, "device_get_index");
	FAILS(gputopo_monitor_get_fd(NULL), -EINVAL, "monitor_get_fd");
	gputopo_topology_free(topology);
}

/* Answers as xe_drm.h lays it out: system memory, and two tiles of 3 GiB. */
static int xe_ioctl(int fd, unsigned long request, void *argument)
{
	const uint64_t regions[1 + 3 * 11] = { 3,	[2] = 64 * GIB, [12] = 0x10001,
					       3 * GIB, [23] = 0x20001, 3 * GIB };
	struct {
		uint64_t extensions;
		uint32_t query, size;
		uint64_t data;
	} *query = argument;

	if ((request & 0x3fffffff) != 0x286440 || query->query != 1 ||
	    (query->size && query->size != sizeof(regions)))
		return -1;
	if (query->size)
		memcpy((void *)(uintptr_t)query->data, regions, sizeof(regions));
	query->size = sizeof(regions);
	return 0;
}

static int i915_ioctl(int fd, unsigned long request, void *argument)
{
	const struct drm_i915_query *query = argument;
	const struct drm_i915_query_item *item = (void *)(uintptr_t)query->items_ptr;
	const uint64_t regions[2 + 2 * 11] = { 2, [3] = 64 * GIB, [13] = 1, 16 * GIB };

	if (request != DRM_IOCTL_I915_QUERY || item->query_id != 4 ||
	    item->length < (int)sizeof(regions))
		return -1;
	memcpy((void *)(uintptr_t)item->data_ptr, regions, sizeof(regions));
	return 0;
}

START_TEST(drm_gives_the_memory_of_intels_cards)
{
	ck_assert_int_eq(vram_size("xe", -1, xe_ioctl), 6 * GIB);
	ck_assert_int_eq(vram_size("i915", -1, i915_ioctl), 16 * GIB);
	ck_assert_int_eq(vram_size("i915", -1, xe_ioctl), -ENODATA);
	ck_assert_int_eq(vram_size("amdgpu", -1, xe_ioctl), -ENODATA);
}

START_TEST(nvidias_opencl_slot_holds_device_and_function)
{
	pci_address address;

	ck_assert(pci_address_parse("0001:00:1e.1", &address));
	ck_assert_uint_eq(pci_address_of_devfn(1, 0, 0xf1), address);
}

Suite *accessors_suite(void)
{
	return SUITE("accessors", NULL, every_failure_has_a_message_of_its_own,
		     drm_gives_the_memory_of_intels_cards,
		     nvidias_opencl_slot_holds_device_and_function);
}
