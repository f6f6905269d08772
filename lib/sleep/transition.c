/* SPDX-License-Identifier: MIT */
/*
 * Sleeping, waking and swapping are one operation, in which one group is saved and another is
 * restored. Either may be missing. Each of their pools has a pass, and all passes run at once.
 */
#include "lib/base/task-queue.h"
#include "lib/base/text.h"
#include "lib/sleep/group.h"
#include "lib/sleep/restore.h"
#include "lib/sleep/save.h"

struct runner {
	struct pass pass;
	bool saves;
	struct handover handover;
	struct task_queue *task_queue; /* NULL if the caller runs it */
	struct failure failure;
};

static size_t count_pools(const struct gputopo_sleep_group *group)
{
	return group ? group->pools.count : 0;
}

static size_t mapped_size(struct sleep_pool *pool)
{
	size_t size = 0;

	if (pool)
		span_foreach (span, pool)
			size += span->is_mapped ? span->span.size : 0;
	return size;
}

static int run(void *data)
{
	struct runner *runner = data;
	struct pass *pass = &runner->pass;
	const int r = runner->saves ? pass_save(pass) : pass_restore(pass);

	/* The later failures follow from the first. */
	if (r < 0 && !atomic_exchange(pass->has_failed, true))
		failure_keep(&runner->failure,
			     error_set(r, "the memory on %s cannot %s: %s", pass->pool->device->id,
				       runner->saves ? "sleep" : "wake", error_message()));
	if (runner->saves && pass->handover)
		handover_add(pass->handover, 0, true);
	return 0;
}

/* Those that save come first, so that all can finish even if no thread is free. */
static int run_passes(struct gputopo_sleep_group *out, struct gputopo_sleep_group *in,
		      bool discards)
{
	const size_t saved = count_pools(out), count = saved + count_pools(in);
	AUTO_FREE struct runner *runners = calloc(count + 1, sizeof(*runners));
	atomic_bool has_failed = false;
	int r = 0;

	if (!runners)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		struct sleep_pool *pool =
			i < saved ? out->pools.items[i] : in->pools.items[i - saved];

		runners[i].saves = i < saved;
		runners[i].pass = (struct pass){ pool, NULL, &has_failed, discards };
		for (size_t j = 0; j < saved && i >= saved; j++) {
			if (runners[j].pass.pool->device != pool->device)
				continue;
			handover_init(&runners[j].handover, mapped_size(runners[j].pass.pool));
			runners[i].pass.handover = runners[j].pass.handover = &runners[j].handover;
		}
	}
	for (size_t i = 1; i < count; i++)
		task_start_alone(runners[i].pass.pool->device->environment->workers, run,
				 &runners[i], &runners[i].task_queue);
	for (size_t i = 0; i < count; i++) {
		if (runners[i].task_queue)
			task_queue_free(runners[i].task_queue);
		else
			run(&runners[i]);
		r = r < 0 ? r : failure_raise(&runners[i].failure);
	}
	return r;
}

/* What the device's pools hold idle counts as room. */
static int check_device_room(struct sleep_pool *pool, size_t to_come)
{
	const size_t needed = sleep_pool_unmapped(pool);
	size_t room;
	int r = needed > to_come ? device_free_memory(pool->device, &room) : 1;

	if (r == 0 && needed - to_come > room && (r = gputopo_pool_trim(pool->device)) == 0)
		r = device_free_memory(pool->device, &room);
	if (r == 0 && needed - to_come > room)
		return error_set(
			-ENOMEM,
			"the memory on %s cannot wake: it needs %s, and only %s is free; free some there, and try again",
			pool->device->id, SIZE_TEXT(needed), SIZE_TEXT(room + to_come));
	return r < 0 ? r : 0;
}

/* This changes nothing that would have to be undone. */
static int prepare(struct gputopo_sleep_group *out, struct gputopo_sleep_group *in)
{
	int r = 0;

	for (size_t i = 0; i < count_pools(in) && r == 0; i++) {
		struct sleep_pool *pool = in->pools.items[i];

		r = check_device_room(pool, mapped_size(sleep_group_find_pool(out, pool->device)));
	}
	for (size_t i = 0; i < count_pools(out) && r == 0; i++) {
		struct sleep_pool *pool = out->pools.items[i];

		if (pool->device->backend->finishes_all)
			r = queues_finish_all(pool->device);
		if (out->storage.host_bytes > out->storage.host_limit)
			sleep_pool_drop_copy(pool);
	}
	return r;
}

/* No memory is given up before all is saved, since another process could take it. */
static int fall_asleep(struct gputopo_sleep_group *group)
{
	struct sleep_pool *pool;
	int r = 0;

	vector_foreach (pool, &group->pools) {
		span_foreach (span, pool) {
			span->is_asleep = true;
			r = r < 0 ? r : span_unmap(pool, span);
		}
		store_trim(&pool->store);
	}
	group->is_asleep = true;
	return r;
}

static void come_awake(struct gputopo_sleep_group *group, bool keeps_copy)
{
	struct sleep_pool *pool;

	vector_foreach (pool, &group->pools) {
		span_foreach (span, pool)
			span->is_asleep = false;
		if (!keeps_copy)
			sleep_pool_drop_copy(pool);
	}
	group->is_asleep = false;
}

static void stay_asleep(struct gputopo_sleep_group *group)
{
	struct sleep_pool *pool;

	vector_foreach (pool, &group->pools)
		span_foreach (span, pool)
			if (span->is_asleep)
				device_report(pool->device, span_unmap(pool, span));
	group->is_asleep = true;
}

/* Brings back what a sleep that failed has unmapped. False if the group must stay asleep. */
static bool undo_sleep(struct gputopo_sleep_group *group)
{
	struct sleep_pool *pool;
	bool is_whole = true;

	vector_foreach (pool, &group->pools) {
		sleep_pool_drop_copy(pool);
		span_foreach (span, pool)
			is_whole &= !span->is_asleep;
	}
	is_whole = is_whole || run_passes(NULL, group, false) == 0;
	if (is_whole)
		come_awake(group, false);
	else
		stay_asleep(group);
	return is_whole;
}

/* The caller holds the groups' locks. */
static int transition(struct gputopo_sleep_group *out, struct gputopo_sleep_group *in,
		      unsigned int flags)
{
	struct failure failure = { 0 };
	int r;

	out = out && !out->is_asleep ? out : NULL;
	in = in && in->is_asleep ? in : NULL;
	r = prepare(out, in);
	if (r < 0)
		return r;
	r = run_passes(out, in, flags & GPUTOPO_DISCARD);
	if (r == 0 && out)
		r = fall_asleep(out);
	if (r == 0) {
		if (in)
			come_awake(in, flags & GPUTOPO_KEEP_COPY);
		return 0;
	}
	failure_keep(&failure, r);
	if (in)
		stay_asleep(in);
	if (out && !undo_sleep(out))
		return error_set(r, "%s; and the group is left asleep, to be woken later, since %s",
				 failure.message, error_message());
	return failure_raise(&failure);
}

static int change_one(struct gputopo_sleep_group *group, bool sleeps, unsigned int flags)
{
	int r = sleep_group_check(group);

	if (r == 0)
		r = error_check_flags(flags, sleeps ? GPUTOPO_DISCARD : GPUTOPO_KEEP_COPY);
	if (r == 0) {
		LOCKED(&group->lock);

		r = sleeps ? transition(group, NULL, flags) : transition(NULL, group, flags);
	}
	return r;
}

int gputopo_sleep_group_sleep(struct gputopo_sleep_group *group, unsigned int flags)
{
	return change_one(group, true, flags);
}

int gputopo_sleep_group_wake(struct gputopo_sleep_group *group, unsigned int flags)
{
	return change_one(group, false, flags);
}

int gputopo_sleep_group_swap(struct gputopo_sleep_group *to_sleep,
			     struct gputopo_sleep_group *to_wake, unsigned int flags)
{
	/* Two swaps in opposite directions must take the locks in the same order. */
	const bool is_in_order = (uintptr_t)to_sleep < (uintptr_t)to_wake;
	int r = sleep_group_check(to_sleep);

	if (r == 0)
		r = sleep_group_check(to_wake);
	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_DISCARD | GPUTOPO_KEEP_COPY);
	if (r != 0)
		return r;
	if (to_sleep == to_wake || to_sleep->context != to_wake->context)
		return error_set(-EINVAL, "a swap needs two different groups of one context");
	pthread_mutex_lock(is_in_order ? &to_sleep->lock : &to_wake->lock);
	pthread_mutex_lock(is_in_order ? &to_wake->lock : &to_sleep->lock);
	r = transition(to_sleep, to_wake, flags);
	pthread_mutex_unlock(&to_sleep->lock);
	pthread_mutex_unlock(&to_wake->lock);
	return r;
}
