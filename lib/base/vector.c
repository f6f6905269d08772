/* SPDX-License-Identifier: MIT */
#include "lib/base/vector.h"

#include "lib/base/error.h"
#include "lib/base/util.h"

int vector_push(struct vector *vector, void *item)
{
	if (vector->count == vector->capacity) {
		size_t capacity = max_size(2, vector->capacity * 2);
		void **items = reallocarray(vector->items, capacity, sizeof(void *));

		if (!items)
			return error_no_memory();
		vector->items = items;
		vector->capacity = capacity;
	}
	vector->items[vector->count++] = item;
	return 0;
}

bool vector_has(const struct vector *vector, const void *item)
{
	for (size_t i = 0; i < vector->count; i++)
		if (vector->items[i] == item)
			return true;
	return false;
}

int vector_add(struct vector *vector, const void *item)
{
	return vector_has(vector, item) ? 0 : vector_push(vector, (void *)(uintptr_t)item);
}

void *vector_push_new(struct vector *vector, size_t size)
{
	AUTO_FREE void *item = calloc(1, size);
	int r = item ? vector_push(vector, item) : error_no_memory();

	return r < 0 ? NULL : steal(&item);
}

void vector_sort(struct vector *vector, int (*compare)(const void *, const void *))
{
	if (vector->count > 1)
		qsort(vector->items, vector->count, sizeof(void *), compare);
}

void vector_clear(struct vector *vector, void (*free_item)(void *))
{
	for (size_t i = 0; i < vector->count; i++)
		free_item(vector->items[i]);
	free(vector->items);
	*vector = (struct vector){ 0 };
}
