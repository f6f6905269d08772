/* SPDX-License-Identifier: MIT */
#include "tests/unit/suites.h"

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

Suite *accessors_suite(void)
{
	return SUITE("accessors", NULL, every_failure_has_a_message_of_its_own);
}
