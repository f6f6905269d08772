/* SPDX-License-Identifier: MIT */
/* Builds a checkpoint, waits for it and frees it. */
#include "lib/checkpoint/checkpoint.h"

#include "lib/base/fork.h"

static void free_source(void *data)
{
	struct piece_source *source = data;

	free(source->copy);
	free(source);
}

void checkpoint_close(struct gputopo_checkpoint *checkpoint)
{
	file_drop(steal(&checkpoint->file));
	commit_free(steal(&checkpoint->commit));
	commit_free(steal(&checkpoint->record_commit));
}

static void finish_tasks(struct gputopo_checkpoint *checkpoint)
{
	task_queue_finish(checkpoint->copier_tasks);
	for (size_t i = 0; i < WRITERS; i++)
		task_queue_finish(checkpoint->writer_tasks[i]);
}

static void free_entry(struct checkpoint_entry *entry)
{
	struct gputopo_checkpoint *checkpoint =
		container_of(entry, struct gputopo_checkpoint, entry);

	task_queue_free(checkpoint->copier_tasks);
	for (size_t i = 0; i < WRITERS; i++)
		task_queue_free(checkpoint->writer_tasks[i]);
	checkpoint_close(checkpoint);
	record_clear(&checkpoint->record);
	vector_clear(&checkpoint->sources, free_source);
	free(checkpoint->copier.slices);
	free(checkpoint->folder);
	free(checkpoint->file_name);
	free(entry->path);
	free(checkpoint);
}

static void set_listed(struct gputopo_checkpoint *checkpoint, bool is_listed)
{
	MANAGER_LOCKED_WITH_PRIORITY(checkpoint->manager);

	if (is_listed)
		list_append(&checkpoint->manager->checkpoints, &checkpoint->entry.entry);
	else
		list_remove(&checkpoint->entry.entry);
}

int checkpoint_new(struct region_manager *manager, const char *path,
		   struct gputopo_checkpoint **checkpoint)
{
	AUTO_FREE struct gputopo_checkpoint *made = calloc(1, sizeof(*made));

	if (!made || !(made->entry.path = strdup(path)))
		return error_no_memory();
	made->entry.free = free_entry;
	made->manager = manager;
	made->record.author = author_of_this_process();
	made->host_budget = made->device_budget = BUDGET_UNSET;
	pthread_mutex_init(&made->lock, NULL);
	list_init(&made->full);
	list_init(&made->empty);
	set_listed(made, true);
	*checkpoint = steal(&made);
	return 0;
}

int checkpoint_open(struct gputopo_checkpoint *checkpoint, const char *name)
{
	const int r = commit_add(checkpoint->commit, name, &checkpoint->file);

	return r != 0 ? r :
			record_add_file(&checkpoint->record,
					strrchr(checkpoint->file->name, '/') + 1,
					&checkpoint->recorded);
}

void checkpoint_free(struct gputopo_checkpoint *checkpoint)
{
	struct failure kept = { 0 };

	if (!checkpoint)
		return;
	failure_keep(&kept, -1);
	finish_tasks(checkpoint);
	set_listed(checkpoint, false);
	free_entry(&checkpoint->entry);
	failure_raise(&kept);
}

static int check_handle(const struct gputopo_checkpoint *checkpoint)
{
	return checkpoint ? fork_check(checkpoint->manager->environment->generation) :
			    error_set(-EINVAL, "the checkpoint is NULL");
}

int checkpoint_check(const struct gputopo_checkpoint *checkpoint, bool needs_start)
{
	const int r = check_handle(checkpoint);

	if (r != 0 || checkpoint->has_started == needs_start)
		return r;
	return error_set(-EINVAL, "the checkpoint has %s",
			 needs_start ? "not been started; call gputopo_checkpoint_start()" :
				       "been started; begin another");
}

void checkpoint_fail(struct gputopo_checkpoint *checkpoint, int result)
{
	if (result < 0) {
		LOCKED(&checkpoint->lock);

		failure_keep(&checkpoint->entry.failure, result);
		checkpoint->has_failed = true;
	}
}

/* Returns the source's offset. It takes the copy in any case. */
static int64_t add_source(struct gputopo_checkpoint *checkpoint, const struct piece_source *given)
{
	struct piece_source *source = vector_push_new(&checkpoint->sources, sizeof(*source));

	if (!source) {
		free(given->copy);
		return -ENOMEM;
	}
	*source = *given;
	checkpoint->size = source->piece.end;
	return (int64_t)source->piece.offset;
}

static int64_t add_box(struct gputopo_checkpoint *checkpoint, const struct gputopo_array *array,
		       const struct local_array *local, size_t size, enum phase phase)
{
	const struct gputopo_buffer *buffer = size ? array->memory.buffer : NULL;
	struct piece_source source = { .phase = phase,
				       .is_zero_copy =
					       buffer && gputopo_buffer_get_host_pointer(buffer) };
	struct recorded_array *recorded;
	int r = record_add_array(&checkpoint->record, array, &recorded);

	if (r != 0 || !size)
		return r != 0 ? r : (int64_t)checkpoint->size;
	r = recorded_array_add_box(recorded, array, checkpoint->recorded, checkpoint->size);
	if (r != 0)
		return r;
	piece_make(array, local, *recorded->boxes.items, &source.piece);
	return add_source(checkpoint, &source);
}

int64_t gputopo_checkpoint_add(struct gputopo_checkpoint *checkpoint,
			       const struct gputopo_array *array, unsigned int flags)
{
	struct local_array local = { NULL };
	int64_t offset;
	size_t size;
	int r = array ? checkpoint_check(checkpoint, false) : error_null_argument();

	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_ASYNC);
	if (r == 0)
		r = array_check(array, &size);
	if (r == 0)
		r = file_check_range(checkpoint->size, size);
	if (r == 0 && size)
		r = local_array_resolve(checkpoint->manager, array, GPUTOPO_READ, &local);
	if (r != 0)
		return r;
	offset = add_box(checkpoint, array, &local, size,
			 array->region ? PHASE_DISK :
			 flags	       ? PHASE_EVENT :
					 PHASE_CALL);
	/* The record may now have a box that the file lacks, so the checkpoint must not start. */
	checkpoint->entry.is_reported = offset < 0 || checkpoint->has_failed;
	checkpoint_fail(checkpoint, offset < 0 ? (int)offset : 0);
	return offset;
}

int64_t gputopo_checkpoint_add_bytes(struct gputopo_checkpoint *checkpoint, const void *bytes,
				     size_t size)
{
	struct piece_source source = { .phase = PHASE_DISK };
	int r = bytes || !size ? checkpoint_check(checkpoint, false) : error_null_argument();

	if (r == 0)
		r = file_check_range(checkpoint->size, size);
	if (r != 0 || !size)
		return r != 0 ? r : (int64_t)checkpoint->size;
	source.copy = malloc(size);
	if (!source.copy)
		return error_no_memory();
	memcpy(source.copy, bytes, size);
	source.piece = piece_of_line((struct place){ NULL, source.copy }, checkpoint->size, size);
	return add_source(checkpoint, &source);
}

const char *gputopo_checkpoint_get_file(const struct gputopo_checkpoint *checkpoint)
{
	if (check_handle(checkpoint) < 0)
		return NULL;
	return checkpoint->file_name ? checkpoint->file_name : checkpoint->recorded->name;
}

int gputopo_checkpoint_set_budget(struct gputopo_checkpoint *checkpoint,
				  struct gputopo_device *device, size_t bytes)
{
	int r = checkpoint_check(checkpoint, false);

	if (r == 0 && device)
		r = device_check(device);
	if (r != 0)
		return r;
	*(device ? &checkpoint->device_budget : &checkpoint->host_budget) =
		min_size(bytes, BUDGET_UNSET - 1);
	if (device)
		checkpoint->budgeted_device = device;
	return 0;
}

int gputopo_checkpoint_poll(struct gputopo_checkpoint *checkpoint)
{
	int r = checkpoint_check(checkpoint, true);

	if (r != 0 || checkpoint->entry.is_running)
		return r;
	checkpoint->entry.is_reported = true;
	r = failure_raise(&checkpoint->entry.failure);
	return r < 0 ? r : 1;
}

int gputopo_checkpoint_wait(struct gputopo_checkpoint *checkpoint)
{
	int r = checkpoint_check(checkpoint, true);

	if (r != 0)
		return r;
	finish_tasks(checkpoint);
	r = gputopo_checkpoint_poll(checkpoint);
	return r < 0 ? r : 0;
}

int gputopo_checkpoint_free(struct gputopo_checkpoint *checkpoint)
{
	int r = checkpoint ? check_handle(checkpoint) : 0;
	bool was_reported;

	if (r != 0 || !checkpoint)
		return r;
	was_reported = checkpoint->entry.is_reported;
	r = checkpoint->has_started ? gputopo_checkpoint_wait(checkpoint) : 0;
	/* The caller may be a destructor, which has nobody to tell. */
	if (r < 0 && !was_reported)
		log_warning(&checkpoint->manager->environment->log, "a checkpoint has failed: %s",
			    error_message());
	checkpoint_free(checkpoint);
	return r;
}
