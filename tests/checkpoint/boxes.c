/* SPDX-License-Identifier: MIT */
/* Any decomposition restores any other, in any kind of memory. */
#include <fcntl.h>
#include <stdio.h>

#include "lib/checkpoint/memory.h"
#include "tests/checkpoint/suites.h"
#include "tests/support/array.h"

#define RANKS_MOST 16
#define GHOST 0xee

enum home { ON_HOST, IN_BUFFER, IN_LINE_REGION, IN_TILED_REGION, HOMES };

/* A rank's box, with ghost cells around it. */
struct local {
	struct gputopo_array array;
	char *bytes; /* what the local array should hold */
	size_t size;
};

static size_t pick(size_t count)
{
	return (size_t)random() % count;
}

static size_t offset_in(const struct gputopo_array *array, const size_t *extent,
			const size_t *start, const size_t *index)
{
	size_t offset = 0;

	for (int n = 0; n < array->dimensions; n++) {
		const int i = array->order == GPUTOPO_ORDER_C ? n : array->dimensions - 1 - n;

		offset = offset * extent[i] + start[i] + index[i];
	}
	return offset * array->element_size;
}

/* This goes an element at a time, and shares no code with the library. */
static void copy_elements(const struct local *local, const char *global)
{
	const struct gputopo_array *array = &local->array;
	size_t index[GPUTOPO_DIMENSIONS_MAX] = { 0 }, count = 1;

	for (int i = 0; i < array->dimensions; i++)
		count *= array->count[i];
	while (count--) {
		memcpy(local->bytes +
			       offset_in(array, array->local_extent, array->local_start, index),
		       global + offset_in(array, array->extent, array->start, index),
		       array->element_size);
		for (int i = 0; i < array->dimensions && ++index[i] == array->count[i]; i++)
			index[i] = 0;
	}
}

static void give_home(struct local *local, enum home home)
{
	struct gputopo_array *array = &local->array;
	struct gputopo_shape shape = { array->dimensions, array->order, array->element_size };

	if (home == ON_HOST) {
		array->memory.host = memcpy(malloc(local->size), local->bytes, local->size);
		return;
	}
	if (home == IN_BUFFER) {
		array->memory.buffer = new_buffer(local->size);
		OK(gputopo_upload(rig.queue, array->memory.buffer, 0, local->bytes, local->size, 0,
				  NULL));
		return;
	}
	OK(gputopo_region_new(rig.context, local->size, 0, &array->region));
	if (home == IN_TILED_REGION && shape.dimensions >= 1 && shape.dimensions <= 3) {
		for (int i = 0; i < shape.dimensions; i++) {
			shape.extent[i] = array->local_extent[i];
			shape.tile[i] = 1 + shape.extent[i] / (1 + pick(3));
			shape.tile[i] = min_size(shape.tile[i], shape.extent[i]);
		}
		OK(gputopo_region_set_shape(array->region, &shape));
	}
	OK(gputopo_region_write(array->region, NULL, 0, local->size, gputopo_place_at(local->bytes),
				0, NULL));
}

/* Cuts the array along each dimension, unevenly, and returns the number of boxes. */
static size_t decompose(const struct gputopo_array *whole, struct local *locals)
{
	size_t count = 1;

	locals->array = *whole;
	memcpy(locals->array.count, whole->extent, sizeof(whole->extent));
	for (size_t cuts = whole->dimensions ? pick(RANKS_MOST / 2) : 0; cuts; cuts--) {
		struct gputopo_array *cut = &locals[pick(count)].array,
				     *rest = &locals[count++].array;
		const size_t i = pick((size_t)whole->dimensions), at = pick(cut->count[i] + 1);

		*rest = *cut;
		rest->start[i] += at;
		rest->count[i] -= at;
		cut->count[i] = at;
	}
	for (struct local *local = locals; local < locals + count; local++) {
		local->size = whole->element_size;
		for (int i = 0; i < whole->dimensions; i++) {
			local->array.local_start[i] = pick(2);
			local->array.local_extent[i] = max_size(
				local->array.local_start[i] + local->array.count[i] + pick(2), 1);
			local->size *= local->array.local_extent[i];
		}
		local->bytes = memset(malloc(local->size), GHOST, local->size);
	}
	return count;
}

static void check_and_free(struct local *local)
{
	const struct gputopo_array *array = &local->array;
	AUTO_FREE char *now = calloc(1, local->size);

	if (array->region)
		OK(gputopo_region_read(array->region, NULL, 0, local->size, gputopo_place_at(now),
				       0, NULL));
	else
		OK(gputopo_copy(rig.queue, gputopo_place_at(now), array->memory, local->size, 0,
				NULL));
	OK(gputopo_queue_finish(rig.queue));
	ck_assert(memcmp(now, local->bytes, local->size) == 0);
	OK(gputopo_region_free(array->region));
	OK(gputopo_buffer_free(array->memory.buffer, NULL));
	free(array->memory.host);
	free(local->bytes);
}

/* The padding moves the edge of the first window to any byte of the boxes. */
static void save_and_restore(const struct gputopo_array *whole, size_t size, size_t padding)
{
	static struct local locals[RANKS_MOST];
	struct gputopo_checkpoint *first = NULL;
	struct gputopo_array arrays[RANKS_MOST];
	AUTO_FREE char *global = malloc(size), *zeros = calloc(1, padding + 1);
	struct gputopo_restore *restore;
	size_t count = decompose(whole, locals);
	const size_t ranks = padding ? 1 : 1 + pick(min_size(count, 3));

	fill_noise(global, size, (unsigned int)random());
	for (size_t rank = 0; rank < ranks; rank++) {
		struct gputopo_checkpoint *checkpoint;

		OK(gputopo_checkpoint_begin(rig.context, FOLDER, 7, (int)rank, (int)ranks,
					    &checkpoint));
		OK((int)gputopo_checkpoint_add_bytes(checkpoint, zeros, padding));
		for (size_t i = rank; i < count; i += ranks) {
			copy_elements(&locals[i], global);
			give_home(&locals[i], (enum home)pick(HOMES));
			OK((int)gputopo_checkpoint_add(checkpoint, &locals[i].array,
						       pick(2) ? GPUTOPO_ASYNC : 0));
		}
		if (pick(2))
			OK(gputopo_checkpoint_set_budget(checkpoint, rig.device, 0));
		OK(gputopo_checkpoint_start(checkpoint, rig.queue, 0, NULL));
		if (rank)
			OK(gputopo_checkpoint_free(checkpoint));
		else
			first = checkpoint;
	}
	OK(gputopo_checkpoint_commit(first));
	OK(gputopo_checkpoint_free(first));
	for (size_t i = 0; i < count; i++)
		check_and_free(&locals[i]);

	count = decompose(whole, locals);
	for (size_t i = 0; i < count; i++) {
		give_home(&locals[i], (enum home)pick(HOMES));
		copy_elements(&locals[i], global);
		arrays[i] = locals[i].array;
	}
	OK(gputopo_restore_open(rig.context, FOLDER, 7, &restore));
	OK(gputopo_restore_read(restore, rig.queue, arrays, count, 0));
	gputopo_restore_free(restore);
	for (size_t i = 0; i < count; i++)
		check_and_free(&locals[i]);
}

START_TEST(any_decomposition_restores_any_other_and_leaves_the_ghost_cells)
{
	const char *rounds = getenv("CHECKPOINT_ROUNDS");

	for (int round = 0; round < (rounds ? strtol(rounds, NULL, 10) : 24); round++) {
		struct gputopo_array whole = { "a \"b\"/%\n\xc3\xa9", NULL,
					       (size_t[]){ 1, 8, 12 }[round % 3] };
		size_t size = whole.element_size;

		srandom((unsigned int)round + 1);
		whole.dimensions = (int)pick(6);
		whole.order = pick(2) ? GPUTOPO_ORDER_C : GPUTOPO_ORDER_FORTRAN;
		for (int i = 0; i < whole.dimensions; i++)
			size *= whole.extent[i] = 1 + pick(whole.dimensions > 3 ? 5 : 14);
		save_and_restore(&whole, size, round % 8 == 7 ? WINDOW_SIZE - pick(size) : 0);
	}
}

START_TEST(a_file_holds_the_plain_boxes_where_the_calls_say)
{
	const double cells[3][4] = { { 0, 1, 2, 3 }, { 4, 5, 6, 7 }, { 8, 9, 10, 11 } };
	const struct gputopo_array inner = { "u",
					     "float64",
					     8,
					     2,
					     .extent = { 2, 2 },
					     .count = { 2, 2 },
					     .memory = gputopo_place_at(cells),
					     .local_extent = { 3, 4 },
					     .local_start = { 1, 1 } };
	struct gputopo_checkpoint *checkpoint =
		begin_with(3, 0, 1, line_at("none", 0, 0, 0, gputopo_place_at(NULL)), 0);
	struct gputopo_restore *restore;
	struct gputopo_array listed;
	char path[100], bytes[40];
	int fd;

	ck_assert_int_eq(gputopo_checkpoint_add_bytes(checkpoint, "abc", 3), 0);
	ck_assert_int_eq(gputopo_checkpoint_add(checkpoint, &inner, 0), 3);
	ck_assert_int_eq(gputopo_checkpoint_add_bytes(checkpoint, "z", 1), 35);
	snprintf(path, sizeof(path), FOLDER "/%s", gputopo_checkpoint_get_file(checkpoint));
	OK(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
	OK(gputopo_checkpoint_free(checkpoint));
	fd = open(path, O_RDONLY);
	ck_assert_int_eq(read(fd, bytes, sizeof(bytes)), 36);
	close(fd);
	ck_assert(memcmp(bytes, "abc", 3) == 0 && bytes[35] == 'z');
	ck_assert(memcmp(bytes + 3, (const char *)(double[]){ 5, 6, 9, 10 }, 32) == 0);

	OK(gputopo_restore_open(rig.context, FOLDER, 3, &restore));
	OK(gputopo_restore_get_array(restore, 0, &listed));
	ck_assert(strcmp(listed.name, "none") == 0 && listed.dimensions == 1 && !*listed.extent);
	OK(gputopo_restore_get_array(restore, 1, &listed));
	ck_assert(strcmp(listed.type, "float64") == 0 && listed.count[1] == 2);
	FAILS(gputopo_restore_get_array(restore, 2, &listed), -ENODATA, "only 2");
	gputopo_restore_free(restore);
}

static int add_changed(struct gputopo_checkpoint *checkpoint, struct gputopo_array array)
{
	return (int)gputopo_checkpoint_add(checkpoint, &array, 0);
}

START_TEST(a_box_that_cannot_be_is_refused_by_name_and_spoils_nothing)
{
	struct gputopo_buffer *buffer = new_buffer(100);
	const struct gputopo_array good = line_at("line", 100, 0, 100, gputopo_place_in(buffer, 0));
	struct gputopo_checkpoint *checkpoint = begin_with(0, 0, 1, good, 0);
	struct gputopo_array bad;
	char bytes[100];

#define REFUSED(change, code, text) \
	FAILS(add_changed(checkpoint, (bad = good, change, bad)), code, text)
	REFUSED(bad.name = "", -EINVAL, "name");
	REFUSED(bad.element_size = 0, -EINVAL, "\"line\": its element size");
	REFUSED(bad.dimensions = GPUTOPO_DIMENSIONS_MAX + 1, -EINVAL, "dimensions");
	REFUSED(*bad.start = 1, -ERANGE, "pass the extent");
	REFUSED(*bad.extent = SIZE_MAX, -ERANGE, "larger");
	REFUSED(*bad.local_start = 1, -ERANGE, "local extent");
	REFUSED(bad.memory.offset = 1, -ERANGE, "buffer of 100");
	REFUSED(bad.memory.buffer = NULL, -EINVAL, "NULL");
	FAILS(gputopo_checkpoint_wait(checkpoint), -EINVAL, "not been started");
	fill(bytes, 0, 100, 1);
	OK(gputopo_upload(rig.queue, buffer, 0, bytes, 100, 0, NULL));
	OK(gputopo_checkpoint_start(checkpoint, rig.queue, 0, NULL));
	FAILS(add_changed(checkpoint, good), -EINVAL, "been started");
	OK(gputopo_checkpoint_free(checkpoint));
	ck_assert(line_matches(0, 100, 1));

	checkpoint = begin_with(1, 0, 1, good, 0);
	FAILS(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL), -EINVAL, "needs a queue");
	FAILS(gputopo_checkpoint_free(checkpoint), -EINVAL, "needs a queue");
	FAILS(gputopo_checkpoint_begin(rig.context, FOLDER, 1, 2, 2, &checkpoint), -EINVAL,
	      "rank 2");
	ck_assert_int_eq(gputopo_checkpoint_find(rig.context, FOLDER, INT64_MAX, 0), 0);
}

Suite *box_suite(void)
{
	return SUITE("box", set_up, any_decomposition_restores_any_other_and_leaves_the_ghost_cells,
		     a_file_holds_the_plain_boxes_where_the_calls_say,
		     a_box_that_cannot_be_is_refused_by_name_and_spoils_nothing);
}
