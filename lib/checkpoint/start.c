/* SPDX-License-Identifier: MIT */
/* Takes a checkpoint's snapshot, and sets its tasks going. */
#include "lib/checkpoint/copier.h"
#include "lib/checkpoint/writer.h"
#include "lib/mover/chunk/mapping.h"
#include "lib/mover/chunk/replicas.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/flush.h"
#include "lib/mover/transfer/batch.h"
#include "sysfs-probe/headroom.h"

/* The call copies host memory itself up to this size, so that a counter costs it no window. */
#define SMALL_SOURCE MIB
#define SMALL_SOURCES_MOST (32 * MIB)

static size_t size_of(const struct piece_source *source)
{
	return source->piece.end - source->piece.offset;
}

/* Copies a source to the place, which is then where the copier finds it. */
static int set_aside(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue,
		     struct piece_source *source, struct place to)
{
	const struct mirror mirror = { checkpoint->manager->environment,
				       queue,
				       to,
				       { source->piece.offset, size_of(source) } };
	const int r = piece_copy(&source->piece, &mirror, true);

	source->piece = piece_of_line(to, mirror.range.offset, mirror.range.length);
	source->phase = PHASE_DISK;
	return r;
}

static int set_aside_small_sources(struct gputopo_checkpoint *checkpoint)
{
	size_t room = SMALL_SOURCES_MOST;
	struct piece_source *source;
	int r = 0;

	vector_foreach (source, &checkpoint->sources) {
		if (r != 0 || source->phase != PHASE_CALL || source->piece.memory.device ||
		    size_of(source) > min_size(SMALL_SOURCE, room))
			continue;
		room -= size_of(source);
		source->copy = malloc(size_of(source));
		r = source->copy ? set_aside(checkpoint, NULL, source,
					     (struct place){ NULL, source->copy }) :
				   error_no_memory();
	}
	return r;
}

/* Gives each region of the checkpoint once. */
static int find_regions(const struct gputopo_checkpoint *checkpoint, struct vector *regions)
{
	const struct piece_source *source;

	vector_foreach (source, &checkpoint->sources)
		if (source->piece.region && vector_add(regions, source->piece.region) < 0)
			return -ENOMEM;
	return 0;
}

static int start_snapshot(struct gputopo_checkpoint *checkpoint, struct gputopo_region *region,
			  size_t budget)
{
	struct snapshot *snapshot;
	int r = region->snapshot ?
			error_set(-EBUSY,
				  "a checkpoint of the region is being written; wait for it") :
			region_check_no_writers(region);

	if (r == 0)
		r = region_start(region);
	if (r != 0)
		return r;
	snapshot = vector_push_new(&checkpoint->snapshots, sizeof(*snapshot));
	r = snapshot ? snapshot_start(region, budget, snapshot) : -ENOMEM;
	if (r != 0 && snapshot)
		free(checkpoint->snapshots.items[--checkpoint->snapshots.count]);
	return r;
}

static int want_box(struct gputopo_region *region, const struct box *box, const struct area *area,
		    void *data)
{
	snapshot_want(region->snapshot, box);
	return 0;
}

/* All regions are marked under one hold of the lock, so that they are of the same moment. */
static int start_snapshots(struct gputopo_checkpoint *checkpoint, const struct vector *regions,
			   size_t budget)
{
	const struct mirror file = { .range = { 0, checkpoint->size } };
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);
	const struct piece_source *source;
	int r = 0;

	for (size_t i = 0; i < regions->count && r == 0; i++)
		r = start_snapshot(checkpoint, regions->items[i], budget / regions->count);
	vector_foreach (source, &checkpoint->sources)
		if (r == 0 && source->piece.region)
			r = piece_walk_region(&source->piece, &file, want_box, NULL);
	return r;
}

/* The windows get what the other sources need, and the regions' copies share the rest. */
static int share_host_budget(struct gputopo_checkpoint *checkpoint)
{
	const size_t ranks = checkpoint->manager->environment->ranks;
	struct vector regions = { 0 };
	const struct piece_source *source;
	size_t for_windows = WINDOW_SIZE * WINDOWS_FOR_DISK, budget;
	int r = find_regions(checkpoint, &regions);

	if (checkpoint->host_budget == BUDGET_UNSET)
		checkpoint->host_budget = headroom_now().bytes / 2 / ranks +
					  windows_kept_size(checkpoint->manager) / 2;
	budget = checkpoint->host_budget;
	vector_foreach (source, &checkpoint->sources)
		for_windows += source->piece.region ? 0 : size_of(source);
	for_windows = regions.count ? min_size(for_windows, budget / 2) : budget;
	checkpoint->copier.windows_most = max_size(for_windows / WINDOW_SIZE, 1);
	if (r == 0)
		r = start_snapshots(checkpoint, &regions, budget - for_windows);
	free(regions.items);
	return r;
}

/* Without a queue, it takes the first device that has newer bytes of a region than the host. */
static size_t size_of_regions_on(struct gputopo_checkpoint *checkpoint,
				 struct gputopo_device **device)
{
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);
	const struct snapshot *snapshot;

	device_foreach (each, checkpoint->manager->environment) {
		size_t size = 0;

		if (*device && each != *device)
			continue;
		vector_foreach (snapshot, &checkpoint->snapshots)
			size += snapshot_size_on(snapshot, each);
		if (size) {
			*device = each;
			return size;
		}
	}
	return 0;
}

static int set_aside_regions(struct gputopo_checkpoint *checkpoint, struct place *to, size_t *room)
{
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);
	int r = 0;

	for (size_t i = 0; i < checkpoint->snapshots.count && r == 0; i++)
		r = snapshot_set_aside_on(checkpoint->snapshots.items[i], checkpoint->copier.stream,
					  to, room);
	return r;
}

/* A copy inside the device is fastest between aligned addresses. */
static size_t room_for(const struct piece_source *source, const struct gputopo_device *device)
{
	return device && source->piece.memory.device == device && !source->is_zero_copy ?
		       round_up(size_of(source), device->traits.alignment) :
		       0;
}

/* The room goes first to what the call would have to wait for. */
static int fill_scratch(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue,
			size_t room)
{
	struct place to = scratch_place(&checkpoint->scratch);
	struct piece_source *source;
	int r = 0;

	for (enum phase phase = PHASE_CALL; phase < PHASE_DISK; phase++) {
		vector_foreach (source, &checkpoint->sources) {
			const size_t size = room_for(source, to.device);

			if (r != 0 || source->phase != phase || !size || size > room)
				continue;
			r = set_aside(checkpoint, queue, source, to);
			to = place_after(to, size);
			room -= size;
		}
	}
	return r != 0 ? r : set_aside_regions(checkpoint, &to, &room);
}

static size_t unused_budget(const struct gputopo_group *group, const struct gputopo_device *device)
{
	MANAGER_LOCKED_WITH_PRIORITY(group->manager);
	const struct cache *cache = replicas_find_cache(group, device);

	return cache ? cache->budget - min_size(cache->budget, cache->resident_bytes) : 0;
}

static int use_device(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue)
{
	struct gputopo_device *device = queue ? queue->device : NULL, *copies_on = NULL;
	size_t wanted = size_of_regions_on(checkpoint, &device), room = 0;
	struct copier *copier = &checkpoint->copier;
	const struct piece_source *source;
	int r;

	vector_foreach (source, &checkpoint->sources) {
		if (source->piece.memory.device && !queue)
			return error_set(-EINVAL,
					 "a checkpoint of a buffer needs a queue; give one");
		wanted += room_for(source, device);
		if (!copies_on && place_needs_device(&source->piece.memory))
			copies_on = source->piece.memory.device;
	}
	if (wanted && checkpoint->within)
		wanted = min_size(wanted, unused_budget(checkpoint->within, device));
	if (wanted)
		room = scratch_take(device, wanted,
				    device == checkpoint->budgeted_device ?
					    checkpoint->device_budget :
					    scratch_default_size(device),
				    &checkpoint->scratch);
	checkpoint->entry.holds_memory_of = checkpoint->scratch.device;
	copies_on = room ? device : copies_on;
	r = copies_on ? internal_stream_take(engine_of(copies_on), &copier->stream) : 0;
	if (r == 0 && room && (r = fill_scratch(checkpoint, queue, room)) == 0)
		r = queue_record(copier->stream, &copier->set_aside);
	if (r == 0 && queue)
		r = queue_record(queue, &copier->queued);
	if (r != 0 && room && copier->stream)
		queue_abandon(copier->stream, queue ? queue_abandon(queue, r) : r);
	return r;
}

/* Even an empty share needs a writer, which publishes it. */
static size_t count_writers(const struct gputopo_checkpoint *checkpoint)
{
	return min_size(checkpoint->size / WINDOW_SIZE + 1, WRITERS);
}

static int make_task_queues(struct gputopo_checkpoint *checkpoint)
{
	struct workers *workers = checkpoint->manager->environment->workers;
	int r = task_queue_new(workers, &checkpoint->copier_tasks);

	for (size_t i = 0; i < count_writers(checkpoint) && r == 0; i++)
		r = task_queue_new(workers, &checkpoint->writer_tasks[i]);
	return r;
}

static int take_snapshot(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue)
{
	int r = failure_raise(&checkpoint->entry.failure);

	if (r == 0)
		r = record_sort(&checkpoint->record);
	if (r == 0 && checkpoint->ranks == 1)
		r = record_check_cover(&checkpoint->record);
	if (r == 0)
		r = recorded_file_set_size(checkpoint->recorded, checkpoint->size);
	if (r == 0)
		r = make_task_queues(checkpoint);
	if (r == 0)
		r = set_aside_small_sources(checkpoint);
	if (r == 0)
		r = share_host_budget(checkpoint);
	if (r == 0)
		r = use_device(checkpoint, queue);
	return r != 0 ? r : copier_plan(checkpoint);
}

/* Gives each phase's event. The writers come first, since a phase may wait for them. */
static int add_tasks(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue,
		     struct gputopo_event *ends[PHASES])
{
	int r = 0;

	for (size_t i = 0; i < count_writers(checkpoint) && r == 0; i++) {
		r = task_queue_add(checkpoint->writer_tasks[i], writer_run, checkpoint, NULL);
		checkpoint->writers += r == 0;
	}
	for (enum phase phase = PHASE_CALL; phase < PHASES && r == 0; phase++)
		r = event_new_task(queue ? queue->device : NULL, 0, checkpoint->copier_tasks,
				   copier_run_phase, checkpoint, &ends[phase]);
	return r != 0 ? r : task_queue_add(checkpoint->copier_tasks, copier_end, checkpoint, NULL);
}

static void mark_running(struct gputopo_checkpoint *checkpoint)
{
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);

	checkpoint->has_started = true;
	checkpoint->entry.is_running = true;
	/* During an exit this resumes the workers, so it comes before the tasks. */
	exit_note_unsaved(checkpoint->manager);
}

/* Does what the tasks that could not be added would have done. */
static int wind_up(struct gputopo_checkpoint *checkpoint, int failure)
{
	const bool has_writers = checkpoint->writers;

	checkpoint_fail(checkpoint, failure);
	task_queue_finish(checkpoint->copier_tasks);
	while (copier_end(checkpoint) == TASK_NOT_READY)
		usleep(1000);
	if (!has_writers)
		writer_conclude(checkpoint);
	return gputopo_checkpoint_wait(checkpoint);
}

static int check(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue,
		 unsigned int flags, struct gputopo_event **event)
{
	int r = checkpoint_check(checkpoint, false);

	if (r == 0)
		r = error_check_flags(flags, 0);
	if (r == 0 && !queue && event)
		return error_set(-EINVAL, "a checkpoint without a queue has no event; pass NULL");
	if (r == 0 && queue)
		r = batch_check(queue, &flags);
	if (r == 0 && queue && queue->device->environment != checkpoint->manager->environment)
		return error_set(-EINVAL,
				 "the checkpoint and the queue are of different contexts; use one");
	return r;
}

int gputopo_checkpoint_start(struct gputopo_checkpoint *checkpoint, struct gputopo_queue *queue,
			     unsigned int flags, struct gputopo_event **event)
{
	struct gputopo_event *ends[PHASES] = { NULL };
	AUTO_EVENT struct gputopo_event *queued = NULL;
	int r = check(checkpoint, queue, flags, event);

	if (r != 0)
		return r;
	mark_running(checkpoint);
	r = take_snapshot(checkpoint, queue);
	queued = event_ref(checkpoint->copier.queued);
	if (r == 0)
		r = add_tasks(checkpoint, queue, ends);
	if (r != 0) {
		r = wind_up(checkpoint, r);
	} else {
		const bool is_deferred = copier_has_phase(checkpoint, PHASE_EVENT);

		if (is_deferred && !event)
			r = event_wait(ends[PHASE_EVENT]);
		else if (copier_has_phase(checkpoint, PHASE_CALL))
			r = event_wait(ends[PHASE_CALL]);
		if (r == 0 && event) {
			*event = steal(is_deferred ? &ends[PHASE_EVENT] : &queued);
			device_track(queue->device, &queue->device->events, &(*event)->entry);
		}
	}
	for (enum phase phase = PHASE_CALL; phase < PHASES; phase++)
		event_drop(&ends[phase]);
	return r;
}
