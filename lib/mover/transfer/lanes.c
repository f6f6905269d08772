/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/lanes.h"

#include "lib/base/error.h"
#include "lib/mover/memory/pools.h"

struct lanes {
	struct gputopo_device *device;
	pthread_mutex_t lock;
	pthread_cond_t returned;
	struct list idle;
	size_t taken;
};

static void lane_free(struct lane *lane)
{
	for (size_t i = 0; i < LANE_SLOTS; i++)
		queue_free(lane->slots[i].queue);
	pinned_free(&lane->pages);
	free(lane);
}

static int lane_new(struct gputopo_device *device, struct lane **lane)
{
	size_t slot_size = device->environment->settings.staging_chunk;
	struct lane *made = calloc(1, sizeof(*made));
	int r;

	if (!made)
		return error_no_memory();
	r = pools_new_pages(device, device->node, LANE_SLOTS * slot_size, PINNED_FOR_STAGING,
			    &made->pages);
	for (size_t i = 0; i < LANE_SLOTS && r == 0; i++) {
		made->slots[i].memory = made->pages.base + i * slot_size;
		r = queue_new(device, &made->slots[i].queue);
	}
	if (r < 0)
		lane_free(made);
	else
		*lane = made;
	return r;
}

int lanes_new(struct gputopo_device *device, struct lanes **lanes)
{
	struct lanes *made = calloc(1, sizeof(*made));

	if (!made)
		return error_no_memory();
	made->device = device;
	pthread_mutex_init(&made->lock, NULL);
	pthread_cond_init(&made->returned, NULL);
	list_init(&made->idle);
	*lanes = made;
	return 0;
}

void lanes_free(struct lanes *lanes)
{
	if (!lanes)
		return;
	list_foreach (link, &lanes->idle)
		lane_free(list_entry(link, struct lane, link));
	free(lanes);
}

/* NULL is leave to make one, which is slow and so done without the lock. */
static struct lane *claim(struct lanes *lanes)
{
	struct lane *lane;
	LOCKED(&lanes->lock);

	while (lanes->taken == lanes->device->environment->settings.threads)
		pthread_cond_wait(&lanes->returned, &lanes->lock);
	lanes->taken++;
	if (list_empty(&lanes->idle))
		return NULL;
	lane = list_entry(lanes->idle.next, struct lane, link);
	list_remove(&lane->link);
	return lane;
}

int lane_take(struct lanes *lanes, struct lane **lane)
{
	int r;

	*lane = claim(lanes);
	r = *lane ? 0 : lane_new(lanes->device, lane);
	if (r < 0)
		lane_give_back(lanes, NULL);
	return r;
}

void lane_give_back(struct lanes *lanes, struct lane *lane)
{
	LOCKED(&lanes->lock);

	if (lane)
		list_prepend(&lanes->idle, &lane->link);
	lanes->taken--;
	pthread_cond_signal(&lanes->returned);
}
