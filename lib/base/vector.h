/* SPDX-License-Identifier: MIT */
/* A growing array of pointers. All zeros is an empty one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct vector {
	void **items;
	size_t count, capacity;
};

int vector_push(struct vector *vector, void *item);

/* For a set of borrowed items. One that it has already is not added again. */
int vector_add(struct vector *vector, const void *item);
bool vector_has(const struct vector *vector, const void *item);

/* Appends a zeroed object of this size. NULL, with the error set, if there is no memory. */
void *vector_push_new(struct vector *vector, size_t size);

/* The comparison is given pointers to the items. */
void vector_sort(struct vector *vector, int (*compare)(const void *, const void *));
void vector_clear(struct vector *vector, void (*free_item)(void *));

static inline void *vector_at(const struct vector *vector, size_t index)
{
	return index < vector->count ? vector->items[index] : NULL;
}

#define vector_foreach(item, vector) \
	for (size_t item##_index = 0; ((item) = vector_at((vector), item##_index)); item##_index++)
