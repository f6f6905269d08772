/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/copier.h"

#include <dlfcn.h>

#include "lib/checkpoint/region-snapshot.h"
#include "lib/mover/region/exit.h"

/* Windows are pinned side by side, so that the kernel clears some while the driver locks another.
 */
#define WINDOWS_AT_ONCE 16
#define PINNING_THREADS 8

struct region_box {
	struct gputopo_region *region;
	struct box box;
	struct area area;
};

static size_t count_slices(const struct gputopo_checkpoint *checkpoint)
{
	return divide_up(checkpoint->size, WINDOW_SIZE);
}

int copier_plan(struct gputopo_checkpoint *checkpoint)
{
	struct slice *slices = calloc(count_slices(checkpoint) + 1, sizeof(*slices));
	const struct piece_source *source;

	if (!slices)
		return error_no_memory();
	vector_foreach (source, &checkpoint->sources)
		for (size_t i = source->piece.offset / WINDOW_SIZE;
		     i * WINDOW_SIZE < source->piece.end; i++)
			if (source->piece.offset <= i * WINDOW_SIZE)
				slices[i] = (struct slice){ source_index, source->phase };
			else if (source->phase < slices[i].phase)
				slices[i].phase = source->phase;
	checkpoint->copier.slices = slices;
	return 0;
}

bool copier_has_phase(const struct gputopo_checkpoint *checkpoint, enum phase phase)
{
	for (size_t i = 0; i < count_slices(checkpoint); i++)
		if (checkpoint->copier.slices[i].phase == phase)
			return true;
	return false;
}

/*
 * Returns 0 once the event has completed, and drops it then. A poll that fails is the checkpoint's
 * failure, but the work may still use its memory. So only an event that keeps failing is dropped.
 */
static int await(struct gputopo_checkpoint *checkpoint, struct gputopo_event **event)
{
	int r = -1;

	for (int tries = 0; r < 0 && tries < WAIT_TRIES; tries++) {
		r = event_poll(*event);
		checkpoint_fail(checkpoint, r);
	}
	if (r == 0)
		return TASK_NOT_READY;
	event_drop(event);
	return r < 0 ? r : 0;
}

static struct window *pop_empty(struct gputopo_checkpoint *checkpoint)
{
	LOCKED(&checkpoint->lock);
	struct list *link = list_pop(&checkpoint->empty);

	return link ? container_of(link, struct window, entry) : NULL;
}

static void hand_over(struct gputopo_checkpoint *checkpoint, struct list *list)
{
	struct window *window = steal(&checkpoint->copier.window);
	LOCKED(&checkpoint->lock);

	if (window)
		list_append(list, &window->entry);
}

static int add_windows(struct job *job, void *data)
{
	struct gputopo_checkpoint *checkpoint = data;
	struct copier *copier = &checkpoint->copier;
	struct window *window;
	int r = 0;

	for (size_t i; r == 0 && job_next(job, &i);) {
		r = window_take(checkpoint->manager, copier->stream ? copier->stream->device : NULL,
				min_size(checkpoint->size, WINDOW_SIZE), &window);
		if (r == 0) {
			LOCKED(&checkpoint->lock);

			list_append(&checkpoint->empty, &window->entry);
			copier->windows++;
		}
	}
	return r;
}

static size_t count_windows_to_add(const struct gputopo_checkpoint *checkpoint)
{
	const struct copier *copier = &checkpoint->copier;
	const size_t most = copier->phase == PHASE_DISK ?
				    min_size(copier->windows_most, WINDOWS_FOR_DISK) :
				    copier->windows_most;
	size_t slices = 0;

	for (size_t i = copier->next_slice;
	     i < count_slices(checkpoint) && slices < WINDOWS_AT_ONCE; i++)
		slices += copier->slices[i].phase == copier->phase;
	return min_size(slices, most - min_size(most, copier->windows));
}

static int take_window(struct gputopo_checkpoint *checkpoint)
{
	const struct environment *environment = checkpoint->manager->environment;
	struct copier *copier = &checkpoint->copier;
	size_t count;
	int r;

	copier->window = pop_empty(checkpoint);
	if (copier->window)
		return 0;
	count = count_windows_to_add(checkpoint);
	if (!count)
		return TASK_NOT_READY;
	r = workers_run(environment->workers, NULL, count, copier->stream ? PINNING_THREADS : 0,
			add_windows, checkpoint);
	if (r != -ENOMEM || !copier->windows)
		return r < 0 ? r : TASK_HAS_MORE;
	log_info(&environment->log, "a checkpoint's copy waits for the disk: %s", error_message());
	copier->windows_most = copier->windows;
	return TASK_HAS_MORE;
}

static int note_box(struct gputopo_region *region, const struct box *box, const struct area *area,
		    void *boxes)
{
	struct region_box *noted = vector_push_new(boxes, sizeof(*noted));

	if (!noted)
		return -ENOMEM;
	*noted = (struct region_box){ region, *box, *area };
	return 0;
}

/* At an exit the stack of main() is gone, and the heap may have been freed. */
static bool may_be_gone(const struct piece_source *source)
{
	const struct place *memory = &source->piece.memory;
	Dl_info object;

	return source->phase != PHASE_DISK && exit_is_saving() &&
	       (memory->device ? memory->is_wrapped : !dladdr(memory->memory, &object));
}

/* Copies all of the next slice but its regions' boxes, which may have to wait. */
static int begin_slice(struct gputopo_checkpoint *checkpoint)
{
	struct copier *copier = &checkpoint->copier;
	const size_t offset = copier->next_slice * WINDOW_SIZE;
	const struct mirror mirror = { checkpoint->manager->environment,
				       copier->stream,
				       { NULL, copier->window->bytes },
				       { offset,
					 min_size(checkpoint->size - offset, WINDOW_SIZE) } };
	const struct piece_source *source;
	int r = 0;

	copier->window->range = mirror.range;
	for (size_t i = copier->slices[copier->next_slice++].first_source;
	     r == 0 && (source = vector_at(&checkpoint->sources, i)) &&
	     source->piece.offset < offset + WINDOW_SIZE;
	     i++)
		if (may_be_gone(source))
			r = error_set(
				-ECANCELED,
				"the process is exiting, and the arrays' memory may be gone; call gputopo_flush() first");
		else if (source->piece.region)
			r = piece_walk_region(&source->piece, &mirror, note_box, &copier->boxes);
		else
			r = piece_copy(&source->piece, &mirror, true);
	return r;
}

static int read_regions(struct gputopo_checkpoint *checkpoint,
			struct gputopo_event **blocking_event)
{
	struct copier *copier = &checkpoint->copier;
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);

	for (const struct region_box *box; (box = vector_at(&copier->boxes, copier->next_box));
	     copier->next_box++) {
		const int r = snapshot_take_box(box->region->snapshot, copier->stream, &box->area,
						&box->box, &copier->next_chunk, blocking_event);

		checkpoint->manager->flush_steps += r == 0;
		if (r != 0)
			return r == -EAGAIN ? TASK_NOT_READY : r;
	}
	return 0;
}

static int end_slice(struct gputopo_checkpoint *checkpoint)
{
	struct copier *copier = &checkpoint->copier;
	const int r = copier->stream ? queue_record(copier->stream, &copier->window->filled) : 0;

	if (r != 0)
		return r;
	vector_clear(&copier->boxes, free);
	copier->next_box = 0;
	event_drop(&copier->last);
	copier->last = event_ref(copier->window->filled);
	hand_over(checkpoint, &checkpoint->full);
	return TASK_HAS_MORE;
}

/* Returns a number for the disk of any region in a file, since that may have to be read. */
static uint64_t find_disk(const struct gputopo_checkpoint *checkpoint)
{
	const struct snapshot *snapshot;

	vector_foreach (snapshot, &checkpoint->snapshots)
		if (snapshot->region->file)
			return snapshot->region->file->disk;
	return 0;
}

static bool find_slice(struct gputopo_checkpoint *checkpoint)
{
	struct copier *copier = &checkpoint->copier;

	for (; copier->next_slice < count_slices(checkpoint); copier->next_slice++)
		if (copier->slices[copier->next_slice].phase == copier->phase)
			return true;
	return false;
}

static int copy_some(struct gputopo_checkpoint *checkpoint)
{
	struct copier *copier = &checkpoint->copier;
	const uint64_t disk = find_disk(checkpoint);
	int r;

	if (!copier->window && !find_slice(checkpoint))
		return 0;
	if ((copier->phase == PHASE_DISK && !checkpoint->has_room) ||
	    (disk && !task_may_block_on(disk)))
		return TASK_NOT_READY;
	r = await(checkpoint, &copier->queued);
	if (r == 0)
		r = await(checkpoint, &copier->set_aside);
	if (r == 0)
		r = await(checkpoint, &copier->blocking_event);
	if (r == 0 && !copier->window && (r = take_window(checkpoint)) == 0)
		r = begin_slice(checkpoint);
	if (r == 0 && copier->boxes.count)
		r = read_regions(checkpoint, &copier->blocking_event);
	return r != 0 ? r : end_slice(checkpoint);
}

/* A phase ends only when no copy reads its sources any more, even after a failure. */
int copier_run_phase(void *data)
{
	struct gputopo_checkpoint *checkpoint = data;
	struct copier *copier = &checkpoint->copier;
	int r = checkpoint->has_failed ? 0 : copy_some(checkpoint);

	if (r > 0)
		return r;
	checkpoint_fail(checkpoint, r);
	r = await(checkpoint, &copier->last);
	if (r == 0 && copier->window && copier->stream)
		r = queue_conclude(copier->stream, 0);
	if (r > 0)
		return r;
	checkpoint_fail(checkpoint, r);
	copier->phase++;
	copier->next_slice = 0;
	return 0;
}

static bool stop_snapshots(struct gputopo_checkpoint *checkpoint)
{
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);
	struct snapshot *snapshot;
	bool have_stopped = true;

	vector_foreach (snapshot, &checkpoint->snapshots)
		have_stopped &= snapshot_stop(snapshot);
	return have_stopped;
}

int copier_end(void *data)
{
	struct gputopo_checkpoint *checkpoint = data;
	struct copier *copier = &checkpoint->copier;
	struct snapshot *snapshot;

	if (!stop_snapshots(checkpoint) ||
	    (checkpoint->scratch.device && await(checkpoint, &copier->queued) > 0) ||
	    await(checkpoint, &copier->set_aside) > 0)
		return TASK_NOT_READY;
	event_drop(&copier->queued);
	event_drop(&copier->blocking_event);
	vector_foreach (snapshot, &checkpoint->snapshots)
		snapshot_clear(snapshot);
	vector_clear(&copier->boxes, free);
	hand_over(checkpoint, &checkpoint->empty);
	scratch_free(&checkpoint->scratch);
	checkpoint->entry.holds_memory_of = NULL;
	if (copier->stream)
		internal_stream_give_back(engine_of(copier->stream->device), copier->stream);
	checkpoint->is_copied = true;
	return 0;
}
