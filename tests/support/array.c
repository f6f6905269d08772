/* SPDX-License-Identifier: MIT */
#include "tests/support/array.h"

#include <fcntl.h>
#include <stdio.h>

/* Bytes after the array in its memory or file, which are not the region's. */
#define TAIL 5000
#define SURROUNDINGS_SEED 77

_Thread_local char doing[256];

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not %s\n  during: %s\n  the last error: %s\n", file, line,
		condition, doing, gputopo_error_message());
	_exit(EXIT_FAILURE);
}

void fill_noise(void *memory, size_t size, unsigned int seed)
{
	uint64_t block[512], word = (seed + 1) * 0x9e3779b97f4a7c15U;

	for (size_t i = 0; i < ARRAY_SIZE(block); i++) {
		word = (word ^ word >> 29) * 0xbf58476d1ce4e5b9U + 1;
		block[i] = word ^ word >> 32;
	}
	/* Slices of odd lengths, since a sanitizer makes a loop over every word slow. */
	for (size_t at = 0, length; at < size; at += length) {
		word = (word ^ word >> 29) * 0xbf58476d1ce4e5b9U + 1;
		length = min_size(size - at, 100 + (word >> 20) % 400);
		memcpy((char *)memory + at, (char *)block + (word >> 40) % (sizeof(block) - 500),
		       length);
	}
}

int make_file(char path[static PATH_MAX], const char *folder)
{
	int fd;

	folder = folder ? folder : getenv("TMPDIR");
	snprintf(path, PATH_MAX, "%s/array-XXXXXX", folder ? folder : ".");
	fd = mkostemp(path, O_CLOEXEC);
	MUST(fd >= 0);
	return fd;
}

static size_t stored_size(const struct array *array)
{
	return array->offset + array->size + TAIL;
}

static char *with_surroundings(const struct array *array)
{
	char *all = malloc(stored_size(array));

	MUST(all);
	fill_noise(all, array->offset, SURROUNDINGS_SEED);
	memcpy(all + array->offset, array->plain, array->size);
	fill_noise(all + array->offset + array->size, TAIL, SURROUNDINGS_SEED);
	return all;
}

static unsigned int flags_of(const struct array *array)
{
	return array->is_packed ? GPUTOPO_PACKED : 0;
}

/* Wherever a 16-bit number starts, its exponent is one of four. */
static void make_packable(char *bytes, size_t size)
{
	const uint64_t ones = 0x0101010101010101;

	for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, bytes + at, sizeof(word));
		word = (word & 0x81 * ones) | 0x3c * ones;
		memcpy(bytes + at, &word, sizeof(word));
	}
}

static void open_file(struct array *array, struct gputopo *context, bool is_cold)
{
	AUTO_FREE char *all = with_surroundings(array);
	struct gputopo_file *file;
	char path[PATH_MAX];

	array->fd = make_file(path, NULL);
	MUST(write(array->fd, all, stored_size(array)) == (ssize_t)stored_size(array));
	MUST(!is_cold ||
	     (fsync(array->fd) == 0 && posix_fadvise(array->fd, 0, 0, POSIX_FADV_DONTNEED) == 0));
	MUST(gputopo_file_wrap(context, array->fd, &file) == 0 && unlink(path) == 0);
	MUST(gputopo_region_open(file, array->offset, array->size, GPUTOPO_WRITE | flags_of(array),
				 &array->region) == 0);
	gputopo_file_free(file);
}

bool remove_checkpoint(const char *path)
{
	char record[PATH_MAX + 16];

	snprintf(record, sizeof(record), "%s.record.new", path);
	unlink(record);
	*strrchr(record, '.') = '\0';
	unlink(record);
	return unlink(path) == 0;
}

void array_start(struct array *array, struct gputopo *context, unsigned int seed)
{
	struct gputopo_box whole = shape_whole(&array->shape);

	array->has_shape = array->shape.dimensions;
	if (!array->has_shape) {
		array->shape.dimensions = 1;
		array->shape.element_size = 1;
	}
	array->size = box_bytes(&array->shape, &whole);
	array->plain = malloc(array->size);
	MUST(array->plain);
	fill_noise(array->plain, array->size, seed);
	if (array->is_packed)
		make_packable(array->plain, array->size);
	if (array->storage == IN_FILE) {
		open_file(array, context, seed % 2);
	} else if (array->storage == IN_WRAPPED) {
		array->wrapped = with_surroundings(array);
		MUST(gputopo_region_wrap(context, array->wrapped + array->offset, array->size,
					 GPUTOPO_WRITE | flags_of(array), &array->region) == 0);
	} else {
		MUST(gputopo_region_new(context, array->size, flags_of(array), &array->region) ==
		     0);
	}
	MUST(!array->has_shape || gputopo_region_set_shape(array->region, &array->shape) == 0);
	if (array->storage == IN_LIBRARY)
		MUST(gputopo_region_write(array->region, NULL, 0, array->size,
					  gputopo_place_at(array->plain), 0, NULL) == 0);
}

/* NULL unless the file is of that size. It is left out of the cache, as far as it is clean. */
static char *read_all(int fd, size_t size)
{
	AUTO_FREE char *all = malloc(size + 1);

	MUST(all);
	if (lseek(fd, 0, SEEK_SET) != 0 || read(fd, all, size + 1) != (ssize_t)size)
		return NULL;
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	return steal(&all);
}

static char *read_storage(const struct array *array)
{
	char path[32], *all;

	if (array->storage == IN_WRAPPED) {
		all = malloc(stored_size(array));
		MUST(all);
		return memcpy(all, array->wrapped, stored_size(array));
	}
	/* Opened again, for an offset of this thread's own. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", array->fd);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	all = read_all(fd, stored_size(array));
	MUST(all);
	return all;
}

void array_end(struct array *array)
{
	if (array->storage != IN_LIBRARY) {
		AUTO_FREE char *wanted = with_surroundings(array), *stored = read_storage(array);

		MUST(memcmp(stored, wanted, stored_size(array)) == 0);
	}
	if (array->storage == IN_FILE)
		close(array->fd);
	free(steal(&array->plain));
	free(steal(&array->wrapped));
}

bool array_matches(const struct array *array, struct gputopo_queue *queue, struct gputopo_box box)
{
	const struct gputopo_shape *shape = &array->shape;
	const struct gputopo_box grown = box_grown(shape, &box);
	const size_t size = box_bytes(shape, &grown);
	AUTO_FREE char *seen = malloc(size), *wanted = malloc(size);
	struct gputopo_view *view;

	MUST(seen && wanted);
	box_copy(shape, &grown, box_packed(shape, &grown, gputopo_place_at(wanted), 0),
		 box_within(shape, &grown, array->plain));
	MUST(gputopo_region_acquire_box(array->region, queue, &box, GPUTOPO_READ, &view) == 0);
	MUST(view_read(view, queue, shape, &box,
		       box_packed(shape, &grown, gputopo_place_at(seen), 0)) == 0);
	MUST(gputopo_view_release(view) == 0);
	MUST(!queue || gputopo_queue_finish(queue) == 0);
	return memcmp(seen, wanted, size) == 0;
}

void array_change(struct array *array, struct gputopo_queue *queue, struct gputopo_box box,
		  unsigned int seed)
{
	const struct gputopo_shape *shape = &array->shape;
	AUTO_FREE char *noise = malloc(box_bytes(shape, &box));
	const struct box_memory from = box_packed(shape, &box, gputopo_place_at(noise), 0);
	struct gputopo_view *view;

	MUST(noise);
	fill_noise(noise, box_bytes(shape, &box), seed);
	box_copy(shape, &box, box_within(shape, &box, array->plain), from);
	MUST(gputopo_region_acquire_box(array->region, queue, &box, GPUTOPO_WRITE | GPUTOPO_DISCARD,
					&view) == 0);
	MUST(view_write(view, queue, shape, &box, from) == 0);
	MUST(gputopo_view_release(view) == 0);
	MUST(!queue || gputopo_queue_finish(queue) == 0);
}

bool array_agrees(const struct array *array, const struct gputopo_box *box, char *one, char *other)
{
	const struct gputopo_shape *shape = &array->shape;
	const size_t size = box_bytes(shape, box);
	AUTO_FREE char *both = malloc(2 * size);

	MUST(both);
	for (size_t i = 0; i < 2; i++)
		box_copy(shape, box, box_packed(shape, box, gputopo_place_at(both + i * size), 0),
			 box_within(shape, box, i ? other : one));
	return memcmp(both, both + size, size) == 0;
}

char *array_stored(const struct array *array)
{
	char *all = read_storage(array);

	return memmove(all, all + array->offset, array->size);
}

char *array_saved(const struct array *array, const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? NULL : read_all(fd, array->size);
}
