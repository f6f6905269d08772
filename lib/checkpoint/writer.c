/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/writer.h"

#include "lib/mover/file/file-io.h"

/* With room set aside the writes go side by side, and a full disk shows before any copy is made. */
static int reserve(struct gputopo_checkpoint *checkpoint)
{
	struct file_access access = { checkpoint->file };
	int r = file_begin_writing(&access, checkpoint->size);

	if (r == 0 && checkpoint->size)
		r = file_allocate(&access, 0, checkpoint->size);
	checkpoint->has_room = r == 0;
	return r;
}

static struct window *pop_full(struct gputopo_checkpoint *checkpoint)
{
	LOCKED(&checkpoint->lock);
	struct list *link = list_pop(&checkpoint->full);

	return link ? container_of(link, struct window, entry) : NULL;
}

static void put(struct gputopo_checkpoint *checkpoint, struct list *list, struct window *window)
{
	LOCKED(&checkpoint->lock);

	list_prepend(list, &window->entry);
}

static int write_window(struct gputopo_checkpoint *checkpoint, const struct window *window)
{
	const struct environment *environment = checkpoint->manager->environment;
	struct file_access access = { checkpoint->file, environment->settings.strict, true };
	int r = window_compute_checksums(environment, window, checkpoint->recorded->block_size, 0,
					 NULL, checkpoint->recorded->checksums);

	if (r == 0)
		r = file_begin_writing(&access, checkpoint->size);
	return r != 0 ? r :
			file_write(&access, window->range.offset, window->range.length,
				   window->bytes);
}

/* Returns 0 when nothing is left to write, and otherwise a failure or what a task returns. */
static int write_next(struct gputopo_checkpoint *checkpoint)
{
	const bool is_copied = checkpoint->is_copied;
	struct window *window;
	int r;

	if (!atomic_exchange(&checkpoint->is_reserving, true) && (r = reserve(checkpoint)) < 0)
		return r;
	if (!checkpoint->has_room)
		return TASK_NOT_READY;
	window = pop_full(checkpoint);
	if (!window)
		return is_copied ? 0 : TASK_NOT_READY;
	r = event_poll(window->filled);
	if (r == 0) {
		put(checkpoint, &checkpoint->full, window);
		return TASK_NOT_READY;
	}
	event_drop(&window->filled);
	if (r > 0)
		r = write_window(checkpoint, window);
	/* The copier must know of a failure before it can fill the window again. */
	checkpoint_fail(checkpoint, r);
	put(checkpoint, &checkpoint->empty, window);
	checkpoint->manager->flush_steps++;
	return TASK_HAS_MORE;
}

static void mark_done(struct gputopo_checkpoint *checkpoint)
{
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);
	const struct snapshot *snapshot;

	vector_foreach (snapshot, &checkpoint->snapshots)
		snapshot->region->snapshot = NULL;
	vector_clear(&checkpoint->snapshots, free);
	checkpoint->entry.is_running = false;
}

void writer_conclude(struct gputopo_checkpoint *checkpoint)
{
	for (struct window *window; (window = pop_full(checkpoint));) {
		event_drop(&window->filled);
		put(checkpoint, &checkpoint->empty, window);
	}
	windows_keep(checkpoint->manager, &checkpoint->empty, checkpoint->host_budget);
	if (!checkpoint->has_failed)
		checkpoint_fail(checkpoint, checkpoint->publish(checkpoint));
	checkpoint_close(checkpoint);
	mark_done(checkpoint);
}

static int run(struct gputopo_checkpoint *checkpoint)
{
	const int r = checkpoint->has_failed ? 0 : write_next(checkpoint);

	checkpoint_fail(checkpoint, r);
	if (r > 0 || !checkpoint->is_copied)
		return r > 0 ? r : TASK_NOT_READY;
	if (--checkpoint->writers == 0)
		writer_conclude(checkpoint);
	return 0;
}

int writer_run(void *data)
{
	struct gputopo_checkpoint *checkpoint = data;
	int r;

	if (!task_may_block_on(checkpoint->file->disk))
		return TASK_NOT_READY;
	checkpoint->manager->disk_waits++;
	r = run(checkpoint);
	checkpoint->manager->disk_waits--;
	return r;
}
