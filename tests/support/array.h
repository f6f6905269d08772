/* SPDX-License-Identifier: MIT */
/*
 * A region, and the plain array that it must equal. This needs no Check, which writes a record of
 * each assertion, so the soak can use it too. Files are in $TMPDIR, or else the working folder.
 */
#pragma once

#include <limits.h>

#include "tests/support/boxes.h"

#define MUST(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))

_Noreturn void give_up(const char *file, int line, const char *condition);

/* What this thread is doing, for give_up() to print. */
extern _Thread_local char doing[256];

enum storage { IN_LIBRARY, IN_WRAPPED, IN_FILE, STORAGES };

struct array {
	struct gputopo_shape shape; /* 0 dimensions asks for none, and gets that of bytes */
	enum storage storage;
	size_t offset; /* in the file, or in the memory that is wrapped */
	bool is_packed; /* and then it starts with noise that shrinks */

	struct gputopo_region *region;
	bool has_shape;
	size_t size;
	char *plain, *wrapped;
	int fd;
};

/* Bytes with no pattern, so that none that is out of place goes unseen. */
void fill_noise(void *memory, size_t size, unsigned int seed);

/* Makes an empty file with a new name, and returns its descriptor. */
int make_file(char path[static PATH_MAX], const char *folder);

/* Removes a region's checkpoint with its records, and returns whether it was there. */
bool remove_checkpoint(const char *path);

/* From the first four fields. It holds noise. */
void array_start(struct array *array, struct gputopo *context, unsigned int seed);

/* After the region is freed: its memory or file must have it all, and be as it was around that. */
void array_end(struct array *array);

/* Through a view, which is waited for. The queue is NULL for the host. */
bool array_matches(const struct array *array, struct gputopo_queue *queue, struct gputopo_box box);
void array_change(struct array *array, struct gputopo_queue *queue, struct gputopo_box box,
		  unsigned int seed);

/* Whether that box is the same in two copies of the whole array. */
bool array_agrees(const struct array *array, const struct gputopo_box *box, char *one, char *other);

/* What the file, or the wrapped memory, has now. The caller frees it. */
char *array_stored(const struct array *array);

/* NULL unless there is such a file, of just the array's size. The caller frees it. */
char *array_saved(const struct array *array, const char *path);
