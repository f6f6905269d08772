/* SPDX-License-Identifier: MIT */
#include "tests/hardship/workload.h"

#define PART (64 * KIB) /* of each allocation holds data, and the rest is zeros */
#define GROUPS 2
#define ALLOCATIONS 2

static struct gputopo_sleep_group *groups[GROUPS];
static struct gputopo_device *devices[ALLOCATIONS];
static struct gputopo_queue *queues[ALLOCATIONS];
static struct gputopo_buffer *buffers[GROUPS][ALLOCATIONS];
static unsigned int seeds[GROUPS][ALLOCATIONS];
static char host[2 * MIB];

static void change(size_t group, size_t index)
{
	static unsigned int seed;

	memset(host, 0, sizeof(host));
	fill(host, 0, PART, seeds[group][index] = ++seed);
	TWICE(gputopo_upload(queues[index], buffers[group][index], 0, host, sizeof(host), 0, NULL));
	TWICE(gputopo_queue_finish(queues[index]));
}

static void check(size_t group)
{
	for (size_t i = 0; i < ALLOCATIONS; i++) {
		TWICE(gputopo_download(queues[i], host, buffers[group][i], 0, PART + 1, 0, NULL));
		TWICE(gputopo_queue_finish(queues[i]));
		HOLDS(matches(host, 0, PART, seeds[group][i]) && !host[PART]);
	}
}

static void make_group(size_t group)
{
	TWICE(gputopo_sleep_group_new(rig.context, 0, &groups[group]));
	for (size_t i = 0; i < ALLOCATIONS; i++) {
		void *pointer;

		TWICE(gputopo_sleep_group_alloc(groups[group], devices[i], sizeof(host), 0,
						&pointer));
		TWICE(gputopo_buffer_wrap(devices[i], pointer, sizeof(host), &buffers[group][i]));
		change(group, i);
	}
}

/* After a failure, the group that was awake must be usable at once. */
static void swap(size_t out, unsigned int flags)
{
	if (gputopo_sleep_group_swap(groups[out], groups[!out], flags) < 0) {
		check(out);
		HOLDS(gputopo_sleep_group_swap(groups[out], groups[!out], flags) == 0);
	}
	check(!out);
}

void workload_run_sleep(void)
{
	void *small;

	TWICE(make_context());
	for (int i = 0; i < ALLOCATIONS; i++) {
		TWICE(gputopo_device_open_index(rig.context, rig.backend,
						is_backend("cuda") ? i : 0, &devices[i]));
		TWICE(gputopo_queue_new(devices[i], 0, &queues[i]));
	}
	make_group(0);
	make_group(1);
	TWICE(gputopo_sleep_group_alloc(groups[0], devices[0], 1, 0, &small));
	TWICE(gputopo_sleep_group_set_storage(groups[1], 0,
					      getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp"));
	TWICE(gputopo_sleep_group_sleep(groups[0], 0));
	swap(1, GPUTOPO_KEEP_COPY);
	change(0, 1);
	swap(0, 0);
	TWICE(gputopo_sleep_group_release(groups[0], small));
	TWICE(gputopo_sleep_group_wake(groups[0], 0));
	check(0);
	for (size_t group = 0; group < GROUPS; group++)
		gputopo_sleep_group_free(groups[group]);
}
