/* SPDX-License-Identifier: MIT */
/* A record says what a checkpoint holds: its arrays, where their boxes lie, and the checksums. */
#pragma once

#include <gputopo-checkpoint.h>

#include "lib/base/error.h"
#include "lib/base/vector.h"

#define DIMENSIONS_MAX GPUTOPO_DIMENSIONS_MAX
#define ARRAY_NAME_MAX 4095
#define BLOCK_SIZE_LEAST (64 * KIB)
#define BLOCK_SIZE_MOST (4 * MIB)

struct recorded_file {
	char *name;
	size_t size;
	size_t block_size; /* a power of two; the last block may be short */
	uint64_t *checksums; /* one for each block; NULL for a file that has no record */
	size_t index; /* in the record */
};

struct recorded_box {
	const struct recorded_file *file;
	size_t offset;
	size_t start[DIMENSIONS_MAX], count[DIMENSIONS_MAX];
};

struct recorded_array {
	char *name, *type; /* the type is empty if none was given */
	size_t element_size;
	int dimensions;
	enum gputopo_order order;
	size_t extent[DIMENSIONS_MAX];
	struct vector boxes; /* none of which is empty */
};

/* Which of its job's processes wrote it, as the launcher says. Without one, both are 0. */
struct author {
	size_t number; /* the rank plus 1 */
	size_t ranks;
};

/* All zeros is an empty one. */
struct record {
	struct author author;
	struct vector files;
	struct vector arrays; /* after record_sort(), in the order of their names and each once */
};

void record_clear(struct record *record);
#define AUTO_RECORD CLEANUP(record_clear)

uint64_t checksum_of(const void *bytes, size_t size);

static inline size_t file_blocks(const struct recorded_file *file)
{
	return divide_up(file->size, file->block_size);
}

int record_add_file(struct record *record, const char *name, struct recorded_file **file);

/* Gives the file its size, a block size that suits that, and room for the checksums. */
int recorded_file_set_size(struct recorded_file *file, size_t size);

/* Checks all of an array but its memory, and gives the size of its box. The error names it. */
int array_check(const struct gputopo_array *array, size_t *size);

/* Adds an array that has been checked, without its box. */
int record_add_array(struct record *record, const struct gputopo_array *array,
		     struct recorded_array **added);

/* Adds the box of an array that has been checked, which lies at that offset of the file. */
int recorded_array_add_box(struct recorded_array *recorded, const struct gputopo_array *array,
			   const struct recorded_file *file, size_t offset);

/* Returns the array with all of it as the box. */
struct gputopo_array recorded_array_describe(const struct recorded_array *recorded);

/* Moves the files and arrays of one record into another. */
int record_take(struct record *to, struct record *from);

/* Joins the arrays of one name, and fails if they differ. */
int record_sort(struct record *record);

/* Fails unless the boxes of each array of a sorted record hold each of its elements once. */
int record_check_cover(const struct record *record);

/* Searches a sorted record. Returns NULL if it has no such array. */
const struct recorded_array *record_find(const struct record *record, const char *name);

bool record_has_file(const struct record *record, const char *name);

/* Compares all but the names and the boxes. An empty type matches any. */
bool arrays_match(const struct gputopo_array *a, const struct gputopo_array *b);

struct array_text {
	char text[400];
};

/* Returns words such as "300 x 200 of float64 (8 bytes) in C order". */
struct array_text array_text(const struct gputopo_array *array);

struct author author_of_this_process(void);

/* Fails if another rank of a job of this size wrote the record. The path is for the message. */
int record_check_author(const struct record *record, const char *path);
