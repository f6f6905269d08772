/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/reader.h"

#include <stdio.h>

#include "lib/checkpoint/memory.h"
#include "lib/checkpoint/piece.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/region/copies.h"

/* A device sums and spreads this much in a small part of the time that it takes to arrive. */
#define SCRATCH_SIZE (512 * MIB)
/* For less, the CPU is done before the device has loaded its kernel. */
#define SCRATCH_PAYS_FROM (64 * MIB)

struct target {
	struct piece_of_file piece;
	const struct recorded_file *file;
	const char *name; /* the array's */
};

struct reader {
	const struct gputopo_restore *restore;
	struct gputopo_queue *queue;
	struct vector targets; /* by file */
	size_t size, size_on_device;

	/* A range of a file arrives in the buffer, if there is one, and otherwise in the window. */
	struct scratch scratch;
	struct gputopo_buffer *buffer;
	struct window *window;

	/* These are about the file that is being read. The two tables have an entry for each block.
	 */
	const struct recorded_file *recorded;
	struct gputopo_file *file;
	size_t first_target, end_target;
	bool *is_wanted;
	uint64_t *checksums;
};

static int find_array(const struct gputopo_restore *restore, const struct gputopo_array *array,
		      const struct recorded_array **recorded)
{
	struct gputopo_array saved;

	*recorded = record_find(&restore->record, array->name);
	if (!*recorded)
		return error_set(-EINVAL, "%.400s has no array \"%.200s\"", restore->path,
				 array->name);
	saved = recorded_array_describe(*recorded);
	if (!arrays_match(array, &saved))
		return error_set(-EINVAL, "array \"%.200s\" is %s in %.300s, but is wanted as %s",
				 array->name, array_text(&saved).text, restore->path,
				 array_text(array).text);
	return 0;
}

static int add_targets(struct reader *reader, const struct gputopo_array *array)
{
	const struct recorded_array *recorded;
	const struct recorded_box *box;
	struct local_array local;
	size_t missing;
	int r = array_check(array, &missing);

	if (r == 0)
		r = find_array(reader->restore, array, &recorded);
	if (r != 0 || !missing)
		return r;
	r = local_array_resolve(reader->restore->manager, array, GPUTOPO_WRITE, &local);
	if (r != 0)
		return r;
	if (local.first.device && !reader->queue)
		return error_set(-EINVAL, "restoring a buffer needs a queue; give one");
	reader->size_on_device += place_needs_device(&local.first) ? missing : 0;
	reader->size += missing;
	vector_foreach (box, &recorded->boxes) {
		struct target target = { .file = box->file, .name = recorded->name }, *added;
		const size_t size = piece_make(array, &local, box, &target.piece);

		if (!size)
			continue;
		added = vector_push_new(&reader->targets, sizeof(*added));
		if (!added)
			return -ENOMEM;
		*added = target;
		missing -= size;
	}
	if (missing)
		return error_set(-EBADMSG, "%.400s does not have each element of \"%.200s\" once",
				 reader->restore->path, array->name);
	return 0;
}

static int compare_files(const void *a, const void *b)
{
	const size_t x = (*(struct target *const *)a)->file->index;
	const size_t y = (*(struct target *const *)b)->file->index;

	return (x > y) - (x < y);
}

static void want_bytes(const struct reader *reader, size_t offset, size_t size)
{
	const size_t block_size = reader->recorded->block_size;

	for (size_t i = offset / block_size; i * block_size < offset + size; i++)
		reader->is_wanted[i] = true;
}

/* Rows that are less than a block apart leave no block out. */
static int want_block(const struct strided *block, const void *data)
{
	const struct reader *reader = data;
	const size_t together = block->from.row <= reader->recorded->block_size ? block->height : 1;

	for (size_t z = 0; z < block->depth; z++)
		for (size_t y = 0; y < block->height; y += together)
			want_bytes(reader,
				   block->from.start + z * block->from.plane + y * block->from.row,
				   (together - 1) * block->from.row + block->width);
	return 0;
}

/* Gives the next run of wanted blocks in the range, and false if there is none. */
static bool next_run(const struct reader *reader, struct range range, struct range *run)
{
	const size_t block_size = reader->recorded->block_size, end = range.offset + range.length;
	size_t from = max_size(run->offset + run->length, range.offset), to;

	while (from < end && !reader->is_wanted[from / block_size])
		from += block_size;
	for (to = from; to < end && reader->is_wanted[to / block_size];)
		to += block_size;
	*run = (struct range){ from, min_size(to, end) - from };
	return from < end;
}

static int fetch_to_window(const struct reader *reader, struct range range)
{
	const struct environment *environment = reader->file->environment;
	CLEANUP(file_end_access)
	struct file_access access = { reader->file, environment->settings.strict };
	const struct box line = { { range.offset }, { range.offset + range.length, 1, 1 } };
	const struct area memory =
		area_packed((struct place){ NULL, reader->window->bytes }, &line);
	const struct area file =
		area_packed((struct place){ NULL, &access, range.offset, .is_file = true }, &line);
	int r = file_begin_reading(&access, range.offset + range.length);

	reader->window->range = range;
	for (struct range run = { 0 }; r == 0 && next_run(reader, range, &run);)
		r = area_copy_by_cpu(
			environment, &memory, &file,
			&(struct box){ { run.offset }, { run.offset + run.length, 1, 1 } });
	if (r != 0 || !reader->recorded->checksums)
		return r;
	return window_compute_checksums(environment, reader->window, reader->recorded->block_size,
					environment->settings.threads, reader->is_wanted,
					reader->checksums);
}

static int fetch_to_buffer(const struct reader *reader, struct range range)
{
	const size_t block_size = reader->recorded->block_size;
	const size_t blocks = divide_up(range.length, block_size);
	AUTO_FREE struct gputopo_file_range *runs = calloc(blocks, sizeof(*runs));
	AUTO_FREE struct gputopo_digest *digests = calloc(blocks, sizeof(*digests));
	size_t count = 0;
	int r;

	if (!runs || !digests)
		return error_no_memory();
	for (struct range run = { 0 }; next_run(reader, range, &run);)
		runs[count++] =
			(struct gputopo_file_range){ gputopo_place_in(reader->buffer,
								      run.offset - range.offset),
						     run.offset, run.length };
	r = gputopo_file_read(reader->file, reader->queue, runs, count, 0, NULL);
	if (r == 0)
		r = gputopo_buffer_hash(reader->buffer, reader->queue, 0, range.length, block_size,
					gputopo_place_at(digests), 0, NULL);
	if (r == 0)
		r = queue_finish(reader->queue);
	for (size_t i = 0; i < blocks; i++)
		reader->checksums[range.offset / block_size + i] = *digests[i].words;
	return r;
}

static const char *name_at(const struct reader *reader, size_t from, size_t to)
{
	for (size_t i = reader->first_target; i < reader->end_target; i++) {
		const struct target *target = reader->targets.items[i];

		if (target->piece.offset < to && from < target->piece.end)
			return target->name;
	}
	return NULL;
}

static int compare_checksums(const struct reader *reader, struct range range)
{
	const struct recorded_file *file = reader->recorded;

	for (size_t at = range.offset; file->checksums && at < range.offset + range.length;
	     at += file->block_size) {
		const size_t i = at / file->block_size;
		const size_t end = min_size(at + file->block_size, file->size);
		const char *name;

		if (!reader->is_wanted[i] || reader->checksums[i] == file->checksums[i])
			continue;
		name = reader->restore->is_file ? NULL : name_at(reader, at, end);
		return error_set(
			-EBADMSG,
			"%.400s is damaged: bytes %zu to %zu%s%.200s%s have the wrong checksum; restore another checkpoint",
			reader->file->name, at, end - 1, name ? ", in array \"" : "",
			name ? name : "", name ? "\"," : "");
	}
	return 0;
}

static int write_box(struct gputopo_region *region, const struct box *box, const struct area *area,
		     void *queue)
{
	return region_copy_boxes(
		&(struct box_copy){ region, area->start.device ? queue : NULL, *area, true }, box,
		1);
}

static int spread(const struct reader *reader, struct range range)
{
	const struct mirror mirror = { reader->file->environment, reader->queue,
				       reader->buffer ?
					       scratch_place(&reader->scratch) :
					       (struct place){ NULL, reader->window->bytes },
				       range };
	int r = 0;

	for (size_t i = reader->first_target; i < reader->end_target && r == 0; i++) {
		const struct target *target = reader->targets.items[i];

		r = target->piece.region ?
			    piece_walk_region(&target->piece, &mirror, write_box, reader->queue) :
			    piece_copy(&target->piece, &mirror, false);
	}
	return reader->queue ? queue_conclude(reader->queue, r) : r;
}

static void drop_scratch(struct reader *reader)
{
	if (reader->buffer)
		device_report(reader->queue->device,
			      gputopo_buffer_free(steal(&reader->buffer), NULL));
	scratch_free(&reader->scratch);
}

static int take_window(struct reader *reader)
{
	const struct recorded_file *file;
	size_t size = 1;

	vector_foreach (file, &reader->restore->record.files)
		size = max_size(size, min_size(file->size, WINDOW_SIZE));
	return window_take(reader->restore->manager,
			   reader->size_on_device ? reader->queue->device : NULL, size,
			   &reader->window);
}

/* Reads from the first wanted block of the range on, and moves the range past what it has read. */
static int read_some(struct reader *reader, struct range *left)
{
	const size_t block_size = reader->recorded->block_size;
	const size_t room =
		reader->buffer ? reader->scratch.span.size / block_size * block_size : WINDOW_SIZE;
	struct range range = { left->offset, min_size(left->length, room) };
	int r = reader->buffer || reader->window ? 0 : take_window(reader);

	if (r == 0)
		r = reader->buffer ? fetch_to_buffer(reader, range) :
				     fetch_to_window(reader, range);
	if (reader->buffer && (r == -ENOTSUP || r == -ENOMEM)) {
		log_info(&reader->file->environment->log, "the CPU checks the checksums: %s",
			 error_message());
		queue_abandon(reader->queue, r);
		drop_scratch(reader);
		return 0;
	}
	if (r == 0)
		r = compare_checksums(reader, range);
	*left = (struct range){ left->offset + range.length, left->length - range.length };
	return r != 0 ? r : spread(reader, range);
}

static int open_file(struct reader *reader)
{
	const struct gputopo_restore *restore = reader->restore;
	AUTO_FREE char *path = NULL;
	int64_t size;
	int r;

	if (asprintf(&path, "%s%s%s", restore->path, restore->is_file ? "" : "/",
		     restore->is_file ? "" : reader->recorded->name) < 0) {
		path = NULL;
		return error_no_memory();
	}
	r = file_open(restore->manager->environment, path, GPUTOPO_READ, &reader->file);
	if (r != 0)
		return r == -ENOENT ? -EBADMSG : r;
	size = file_size(reader->file);
	if (size < 0 || (size_t)size == reader->recorded->size)
		return size < 0 ? (int)size : 0;
	return error_set(
		-EBADMSG,
		"%.400s is damaged: it has %zu bytes, and had %zu; restore another checkpoint",
		path, (size_t)size, reader->recorded->size);
}

/* With no targets, it reads the whole file or nothing of it. */
static int read_file(struct reader *reader, bool reads_all)
{
	const size_t blocks = file_blocks(reader->recorded);
	AUTO_FREE bool *is_wanted = reader->is_wanted = calloc(blocks + 1, sizeof(bool));
	AUTO_FREE uint64_t *checksums = reader->checksums = calloc(blocks + 1, sizeof(uint64_t));
	const struct range whole = { 0, reader->recorded->size };
	int r = is_wanted && checksums ? open_file(reader) : error_no_memory();

	if (r == 0 && reads_all)
		want_bytes(reader, 0, whole.length);
	for (size_t i = reader->first_target; i < reader->end_target && r == 0; i++)
		r = piece_walk(&((struct target *)reader->targets.items[i])->piece, whole,
			       want_block, reader);
	for (struct range left = whole, run = { 0 }; r == 0 && next_run(reader, left, &run);
	     run = (struct range){ 0 }) {
		left = (struct range){ run.offset, whole.length - run.offset };
		r = read_some(reader, &left);
	}
	file_drop(steal(&reader->file));
	return r;
}

/* The device checks what is mostly for it, since the CPUs are barely enough to read the files. */
static int take_scratch(struct reader *reader)
{
	struct gputopo_device *device = reader->queue ? reader->queue->device : NULL;
	size_t size;

	if (!device || !device->backend->packs || !device_has_kernels(device) ||
	    reader->size_on_device < max_size(SCRATCH_PAYS_FROM, reader->size / 2))
		return 0;
	size = scratch_take(device, min_size(reader->size + BLOCK_SIZE_MOST, SCRATCH_SIZE),
			    scratch_default_size(device), &reader->scratch);
	if (size >= WINDOW_SIZE)
		return gputopo_buffer_wrap(device, reader->scratch.span.address, size,
					   &reader->buffer);
	scratch_free(&reader->scratch);
	return 0;
}

static void reader_clear(struct reader *reader)
{
	struct list windows;

	list_init(&windows);
	if (reader->window) {
		list_append(&windows, &reader->window->entry);
		windows_keep(reader->restore->manager, &windows, SIZE_MAX);
	}
	drop_scratch(reader);
	vector_clear(&reader->targets, free);
}

int reader_read(const struct gputopo_restore *restore, struct gputopo_queue *queue,
		const struct gputopo_array *arrays, size_t count)
{
	CLEANUP(reader_clear) struct reader reader = { restore, queue };
	const struct target *target;
	int r = 0;

	for (size_t i = 0; i < count && r == 0; i++)
		r = add_targets(&reader, &arrays[i]);
	vector_sort(&reader.targets, compare_files);
	if (r == 0)
		r = take_scratch(&reader);
	while (r == 0 && (target = vector_at(&reader.targets, reader.end_target))) {
		reader.recorded = target->file;
		reader.first_target = reader.end_target;
		while (target && target->file == reader.recorded)
			target = vector_at(&reader.targets, ++reader.end_target);
		r = read_file(&reader, false);
	}
	return r < 0 && queue ? queue_abandon(queue, r) : r;
}

int reader_check(const struct gputopo_restore *restore, bool reads)
{
	CLEANUP(reader_clear) struct reader reader = { restore };
	int r = 0;

	for (size_t i = 0; r == 0 && (reader.recorded = vector_at(&restore->record.files, i)); i++)
		r = read_file(&reader, reads);
	return r;
}
