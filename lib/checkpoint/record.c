/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/record.h"

#include <stdio.h>

#include "backends/hash.h"
#include "lib/base/text.h"

/* Small blocks spare a reader of small boxes, and few blocks keep the record short. */
#define BLOCKS_WANTED 8192

static struct hash_key key;

static void make_key(void)
{
	hash_key_fixed(&key);
}

/* It is the first word of what gputopo_buffer_hash() gives, so that a device can check it too. */
uint64_t checksum_of(const void *bytes, size_t size)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_key);
	return cpu_hash(&key, bytes, size).words[0];
}

static void free_file(void *data)
{
	struct recorded_file *file = data;

	if (!file)
		return;
	free(file->name);
	free(file->checksums);
	free(file);
}

static void free_array(void *data)
{
	struct recorded_array *array = data;

	if (!array)
		return;
	free(array->name);
	free(array->type);
	vector_clear(&array->boxes, free);
	free(array);
}

void record_clear(struct record *record)
{
	vector_clear(&record->files, free_file);
	vector_clear(&record->arrays, free_array);
}

int record_add_file(struct record *record, const char *name, struct recorded_file **file)
{
	*file = vector_push_new(&record->files, sizeof(**file));
	if (!*file || !((*file)->name = strdup(name)))
		return error_no_memory();
	(*file)->index = record->files.count - 1;
	return 0;
}

int recorded_file_set_size(struct recorded_file *file, size_t size)
{
	file->size = size;
	file->block_size = BLOCK_SIZE_LEAST;
	while (file->block_size < BLOCK_SIZE_MOST && file_blocks(file) > BLOCKS_WANTED)
		file->block_size *= 2;
	file->checksums = calloc(file_blocks(file) + 1, sizeof(*file->checksums));
	return file->checksums ? 0 : error_no_memory();
}

static int check_unnamed(const struct gputopo_array *array, size_t *size)
{
	size_t whole = *size = array->element_size;

	if (array->type && strnlen(array->type, ARRAY_NAME_MAX + 1) > ARRAY_NAME_MAX)
		return error_set(-EINVAL, "its type has over %d bytes", ARRAY_NAME_MAX);
	if (!array->element_size || array->element_size > INT64_MAX)
		return error_set(-EINVAL, "its element size is %zu; give it in bytes",
				 array->element_size);
	if (array->dimensions < 0 || array->dimensions > DIMENSIONS_MAX)
		return error_set(-EINVAL, "it has %d dimensions; give 0 to %d", array->dimensions,
				 DIMENSIONS_MAX);
	if (array->order != GPUTOPO_ORDER_C && array->order != GPUTOPO_ORDER_FORTRAN)
		return error_set(-EINVAL, "its order is neither C's nor Fortran's");
	for (int i = 0; i < array->dimensions; i++) {
		if (!range_fits(array->start[i], array->count[i], array->extent[i]))
			return error_set(
				-ERANGE,
				"%zu elements from %zu pass the extent %zu of dimension %d",
				array->count[i], array->start[i], array->extent[i], i);
		if (__builtin_mul_overflow(whole, max_size(array->extent[i], 1), &whole) ||
		    whole > INT64_MAX)
			return error_set(-ERANGE, "it is larger than any file");
		*size *= array->count[i];
	}
	return 0;
}

int array_check(const struct gputopo_array *array, size_t *size)
{
	int r;

	if (!array->name || !*array->name ||
	    strnlen(array->name, ARRAY_NAME_MAX + 1) > ARRAY_NAME_MAX)
		return error_set(-EINVAL, "an array needs a name of 1 to %d bytes", ARRAY_NAME_MAX);
	r = check_unnamed(array, size);
	return r < 0 ? error_set(r, "array \"%.200s\": %s", array->name, error_message()) : 0;
}

int record_add_array(struct record *record, const struct gputopo_array *array,
		     struct recorded_array **added)
{
	struct recorded_array *made = malloc(sizeof(*made));

	if (!made)
		return error_no_memory();
	*made = (struct recorded_array){ strdup(array->name),
					 strdup(array->type ? array->type : ""),
					 array->element_size, array->dimensions, array->order };
	memcpy(made->extent, array->extent, (size_t)array->dimensions * sizeof(size_t));
	if (!made->name || !made->type || vector_push(&record->arrays, made) < 0) {
		free_array(made);
		return error_no_memory();
	}
	*added = made;
	return 0;
}

int recorded_array_add_box(struct recorded_array *recorded, const struct gputopo_array *array,
			   const struct recorded_file *file, size_t offset)
{
	struct recorded_box *box = vector_push_new(&recorded->boxes, sizeof(*box));

	if (!box)
		return -ENOMEM;
	box->file = file;
	box->offset = offset;
	memcpy(box->start, array->start, (size_t)array->dimensions * sizeof(size_t));
	memcpy(box->count, array->count, (size_t)array->dimensions * sizeof(size_t));
	return 0;
}

struct gputopo_array recorded_array_describe(const struct recorded_array *recorded)
{
	struct gputopo_array array = { recorded->name, recorded->type, recorded->element_size,
				       recorded->dimensions, recorded->order };

	memcpy(array.extent, recorded->extent, sizeof(array.extent));
	memcpy(array.count, recorded->extent, sizeof(array.count));
	return array;
}

/* After a failure, each item is still in just one of the two. */
static int move_items(struct vector *to, struct vector *from)
{
	for (size_t i = 0; i < from->count; i++) {
		if (vector_push(to, from->items[i]) < 0)
			return -ENOMEM;
		from->items[i] = NULL;
	}
	return 0;
}

int record_take(struct record *to, struct record *from)
{
	struct recorded_file *file;
	int r;

	vector_foreach (file, &from->files)
		file->index += to->files.count;
	r = move_items(&to->files, &from->files);
	return r < 0 ? r : move_items(&to->arrays, &from->arrays);
}

static bool has_type(const struct gputopo_array *array)
{
	return array->type && *array->type;
}

bool arrays_match(const struct gputopo_array *a, const struct gputopo_array *b)
{
	return a->element_size == b->element_size && a->dimensions == b->dimensions &&
	       (a->order == b->order || a->dimensions < 2) &&
	       memcmp(a->extent, b->extent, (size_t)a->dimensions * sizeof(size_t)) == 0 &&
	       (!has_type(a) || !has_type(b) || strcmp(a->type, b->type) == 0);
}

struct array_text array_text(const struct gputopo_array *array)
{
	struct array_text words = { "1" };
	size_t at = !array->dimensions;

	for (int i = 0; i < array->dimensions; i++)
		at += (size_t)snprintf(words.text + at, sizeof(words.text) - at, "%s%zu",
				       i ? " x " : "", array->extent[i]);
	snprintf(words.text + at, sizeof(words.text) - at, " of %.40s (%zu bytes)%s",
		 has_type(array) ? array->type : "no stated type", array->element_size,
		 array->dimensions < 2		 ? "" :
		 array->order == GPUTOPO_ORDER_C ? " in C order" :
						   " in Fortran order");
	return words;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp((*(struct recorded_array *const *)a)->name,
		      (*(struct recorded_array *const *)b)->name);
}

static int join(struct recorded_array *to, struct recorded_array *from)
{
	const struct gputopo_array a = recorded_array_describe(to),
				   b = recorded_array_describe(from);

	if (!arrays_match(&a, &b) || strcmp(a.type, b.type) != 0)
		return error_set(-EINVAL, "array \"%.200s\" is given both as %s and as %s", a.name,
				 array_text(&a).text, array_text(&b).text);
	return move_items(&to->boxes, &from->boxes);
}

int record_sort(struct record *record)
{
	struct vector *arrays = &record->arrays;
	struct recorded_array *last = NULL;
	size_t kept = 0;

	vector_sort(arrays, compare_names);
	for (size_t i = 0; i < arrays->count; i++) {
		struct recorded_array *array = arrays->items[i];
		const bool is_same = last && strcmp(last->name, array->name) == 0;
		const int r = is_same ? join(last, array) : 0;

		if (r < 0)
			return r;
		arrays->items[i] = NULL;
		if (is_same)
			free_array(array);
		else
			arrays->items[kept++] = last = array;
	}
	arrays->count = kept;
	return 0;
}

/* Returns the dimension in which the fewest boxes lie side by side. */
static int find_most_cut(const struct recorded_array *array)
{
	double filled[DIMENSIONS_MAX] = { 0 };
	const struct recorded_box *box;
	int best = 0;

	for (int i = 0; i < array->dimensions; i++) {
		vector_foreach (box, &array->boxes)
			filled[i] += (double)box->count[i] / (double)array->extent[i];
		best = filled[i] < filled[best] ? i : best;
	}
	return best;
}

static int compare_starts(const void *a, const void *b, void *dimension)
{
	const int i = *(int *)dimension;
	const struct recorded_box *x = *(struct recorded_box *const *)a;
	const struct recorded_box *y = *(struct recorded_box *const *)b;

	return (x->start[i] > y->start[i]) - (x->start[i] < y->start[i]);
}

static bool overlap(const struct recorded_box *a, const struct recorded_box *b, int dimensions)
{
	for (int i = 0; i < dimensions; i++)
		if (a->start[i] + a->count[i] <= b->start[i] ||
		    b->start[i] + b->count[i] <= a->start[i])
			return false;
	return true;
}

static size_t product(const size_t *factors, int count)
{
	size_t result = 1;

	while (count--)
		result *= factors[count];
	return result;
}

static int check_cover(struct recorded_array *array)
{
	const struct recorded_box *box, *later;
	size_t missing = product(array->extent, array->dimensions);
	int cut = find_most_cut(array);

	if (array->boxes.count)
		qsort_r(array->boxes.items, array->boxes.count, sizeof(void *), compare_starts,
			&cut);
	vector_foreach (box, &array->boxes) {
		for (size_t i = box_index + 1;
		     (later = vector_at(&array->boxes, i)) &&
		     later->start[cut] <= box->start[cut] + box->count[cut];
		     i++)
			if (overlap(box, later, array->dimensions))
				return error_set(
					-EINVAL,
					"boxes of array \"%.200s\" in %.100s and %.100s overlap; save each element once, without ghost cells",
					array->name, box->file->name, later->file->name);
		missing -= product(box->count, array->dimensions);
	}
	if (missing)
		return error_set(-EINVAL,
				 "%zu elements of array \"%.200s\" are in no box; save each once",
				 missing, array->name);
	return 0;
}

int record_check_cover(const struct record *record)
{
	int r = 0;

	for (size_t i = 0; i < record->arrays.count && r == 0; i++)
		r = check_cover(record->arrays.items[i]);
	return r;
}

static int compare_with_name(const void *name, const void *item)
{
	return strcmp(name, (*(struct recorded_array *const *)item)->name);
}

const struct recorded_array *record_find(const struct record *record, const char *name)
{
	void **found = record->arrays.count ?
			       bsearch(name, record->arrays.items, record->arrays.count,
				       sizeof(void *), compare_with_name) :
			       NULL;

	return found ? *found : NULL;
}

bool record_has_file(const struct record *record, const char *name)
{
	const struct recorded_file *file;

	vector_foreach (file, &record->files)
		if (strcmp(file->name, name) == 0)
			return true;
	return false;
}

static bool read_variable(const char *name, size_t *number)
{
	const char *text = name ? getenv(name) : NULL;

	return text && text_parse_count(text, number);
}

struct author author_of_this_process(void)
{
	/* The innermost launcher comes first, since it inherits the outer one's variables. */
	static const char *const variables[][2] = {
		{ "RANK", "WORLD_SIZE" },
		{ "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
		{ "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE" },
		{ "PMI_RANK", "PMI_SIZE" },
		{ "PALS_RANKID" },
		{ "FLUX_TASK_RANK", "FLUX_JOB_SIZE" },
		{ "SLURM_PROCID", "SLURM_NTASKS" },
		{ "PMIX_RANK" },
	};

	for (size_t i = 0, rank, ranks; i < ARRAY_SIZE(variables); i++)
		if (read_variable(variables[i][0], &rank))
			return (struct author){ rank + 1, read_variable(variables[i][1], &ranks) ?
								  ranks :
								  0 };
	return (struct author){ 0 };
}

int record_check_author(const struct record *record, const char *path)
{
	const struct author own = author_of_this_process(), other = record->author;

	if (!own.number || !other.number || own.ranks != other.ranks || own.number == other.number)
		return 0;
	return error_set(
		-EEXIST,
		"%.400s is rank %zu's checkpoint, and this is rank %zu; give each rank its own path, or give gputopo_checkpoint_begin() the rank and the number of ranks",
		path, other.number - 1, own.number - 1);
}
