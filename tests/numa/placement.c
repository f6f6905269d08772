/* SPDX-License-Identifier: MIT */
/* Runs inside the machine that tests/numa/guest draws, with the fake driver on its GPUs. */
#include <dirent.h>
#include <numaif.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "tests/support/support.h"

#define SIZE (9 * MIB + 4096)

/* In CUDA's order, which here is not PCI order. */
#define GPUS \
	"0000:43:00.0,0000:23:00.0,0000:61:00.0,0000:24:00.0,0000:44:00.0,0000:26:00.0,0000:00:10.0"
enum { ON_NODE_2 = 2, ON_NO_NODE = 6 };
static const int nodes[] = { 1, 0, 2, 0, 1, 0 };

static void set_up(void)
{
	setenv("FAKE_CUDA_GPUS", GPUS, 1);
	rig_new_context("");
}

static void open_gpu(int index)
{
	OK(gputopo_device_open_index(rig.context, "cuda", index, &rig.device));
}

static void run_on(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	ck_assert_int_eq(sched_setaffinity(0, sizeof(set), &set), 0);
}

/* By another system call than the library's. */
static size_t bytes_on(int node, char *memory, size_t size)
{
	size_t bytes = 0;

	for (size_t at = 0; at < size; at += page_size()) {
		int found = -1;

		get_mempolicy(&found, NULL, 0, memory + at, MPOL_F_NODE | MPOL_F_ADDR);
		bytes += found == node ? page_size() : 0;
	}
	return bytes;
}

static void check_each_gpu(void)
{
	for (int index = 0; index < (int)ARRAY_SIZE(nodes); index++) {
		struct gputopo_region *region;
		struct gputopo_host_info info;
		void *memory;

		open_gpu(index);
		OK(gputopo_host_alloc(rig.device, SIZE, GPUTOPO_STRICT, &memory));
		OK(gputopo_host_get_info(rig.device, memory, &info, sizeof(info)));
		ck_assert(info.pinned && info.placement == GPUTOPO_PLACEMENT_NEAR);
		ck_assert_int_eq(info.numa_node, nodes[index]);
		ck_assert_uint_eq(bytes_on(nodes[index], memory, SIZE), SIZE);

		OK(gputopo_region_new(rig.device, SIZE, GPUTOPO_STRICT, &region));
		OK(gputopo_region_get_host_info(region, &info, sizeof(info)));
		ck_assert_uint_eq(bytes_on(nodes[index], info.base, SIZE), SIZE);
	}
}

static size_t huge_bytes(void)
{
	FILE *file = fopen("/proc/self/smaps_rollup", "r");
	size_t kilobytes = 0;
	char line[128];

	while (fgets(line, sizeof(line), file))
		if (strncmp(line, "AnonHugePages:", 14) == 0)
			kilobytes = strtoul(line + 14, NULL, 10);
	fclose(file);
	return kilobytes * KIB;
}

START_TEST(each_gpus_pages_are_huge_and_on_its_node)
{
	check_each_gpu();
	ck_assert_uint_ge(huge_bytes(), ARRAY_SIZE(nodes) * 2 * 8 * MIB);
}

START_TEST(that_holds_with_small_pages_from_one_far_cpu)
{
	ck_assert_int_eq(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), 0);
	run_on(0);
	check_each_gpu();
}

/* The CPUs that the process's other threads may use, as bits. */
static unsigned int cpus_of_workers(void)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	unsigned int cpus = 0;

	while ((task = readdir(tasks))) {
		pid_t id = (pid_t)strtol(task->d_name, NULL, 10);
		cpu_set_t set;

		if (id && id != getpid() && sched_getaffinity(id, sizeof(set), &set) == 0)
			for (size_t cpu = 0; cpu < 4; cpu++)
				cpus |= CPU_ISSET(cpu, &set) ? 1U << cpu : 0;
	}
	closedir(tasks);
	return cpus;
}

START_TEST(a_node_without_cpus_is_served_from_the_nearest)
{
	open_gpu(ON_NODE_2);
	new_pinned(64 * MIB);
	ck_assert_uint_eq(cpus_of_workers(), 0xc);
}

START_TEST(a_full_node_is_an_error_or_a_warning_and_never_a_kill)
{
	struct gputopo_host_info info;
	void *memory;

	open_gpu(ON_NODE_2);
	FAILS(gputopo_host_alloc(rig.device, 300 * MIB, GPUTOPO_STRICT, &memory), -ENOMEM,
	      "node 2");
	OK(gputopo_host_alloc(rig.device, 300 * MIB, 0, &memory));
	OK(gputopo_host_get_info(rig.device, memory, &info, sizeof(info)));
	ck_assert_int_eq(info.placement, GPUTOPO_PLACEMENT_FAR);
	ck_assert_int_eq(atomic_exchange(&rig.warnings, 0), 1);
}

START_TEST(an_unknown_node_is_not_guessed)
{
	struct gputopo_host_info info;
	void *memory;

	open_gpu(ON_NO_NODE);
	FAILS(gputopo_host_alloc(rig.device, MIB, GPUTOPO_STRICT, &memory), -ENODATA, "NUMA node");
	OK(gputopo_host_get_info(rig.device, new_pinned(MIB), &info, sizeof(info)));
	ck_assert_int_eq(info.placement, GPUTOPO_PLACEMENT_UNKNOWN);
	ck_assert_int_eq(info.numa_node, -ENODATA);
}

static Suite *placement_suite(void)
{
	return SUITE("placement", set_up, each_gpus_pages_are_huge_and_on_its_node,
		     that_holds_with_small_pages_from_one_far_cpu,
		     a_node_without_cpus_is_served_from_the_nearest,
		     a_full_node_is_an_error_or_a_warning_and_never_a_kill,
		     an_unknown_node_is_not_guessed);
}

int main(void)
{
	return run_suites((Suite *[]){ placement_suite(), NULL });
}
