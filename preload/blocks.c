/* SPDX-License-Identifier: MIT */
#include "preload/blocks.h"

#include <search.h>

#include "lib/base/fork.h"
#include "lib/base/list.h"

struct record {
	struct block block;
	struct list link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static struct list records = { &records, &records };
static atomic_bool is_used;

/* A child keeps the pages, as it does the driver's, but can no more free them. */
IN_EACH_CHILD(forget_blocks)
{
	if (!is_used)
		return;
	pthread_mutex_init(&lock, NULL);
	is_used = false;
}

/* Blocks do not overlap, so all that overlaps one is equal to it. */
static int compare(const void *a, const void *b)
{
	const struct block *left = a, *right = b;

	if ((uintptr_t)left->base >= (uintptr_t)right->base + right->size)
		return 1;
	return (uintptr_t)right->base >= (uintptr_t)left->base + left->size ? -1 : 0;
}

bool blocks_add(const struct block *block)
{
	struct record *record = malloc(sizeof(*record));
	LOCKED(&lock);

	/* In a child, the parent's may be half changed. */
	if (!is_used) {
		tree = NULL;
		list_init(&records);
		is_used = true;
	}
	if (record)
		record->block = *block;
	if (!record || !tsearch(record, &tree, compare)) {
		free(record);
		return false;
	}
	list_append(&records, &record->link);
	return true;
}

/* With the lock held. */
static struct record *find(const void *address, size_t size)
{
	const struct block key = { (char *)(uintptr_t)address,
				   min_size(size, UINTPTR_MAX - (uintptr_t)address) };
	struct record **found = tfind(&key, &tree, compare);

	return found ? *found : NULL;
}

/* Likewise. */
static bool take(struct record *record, struct block *taken)
{
	*taken = record->block;
	tdelete(record, &tree, compare);
	list_remove(&record->link);
	free(record);
	return true;
}

bool blocks_find(const void *address, size_t size, struct block *found)
{
	if (is_used) {
		LOCKED(&lock);
		const struct record *record = find(address, size);

		if (record)
			*found = record->block;
		return record;
	}
	return false;
}

bool blocks_take(const void *base, struct block *taken)
{
	if (is_used) {
		LOCKED(&lock);
		struct record *record = find(base, 1);

		return record && record->block.base == base && take(record, taken);
	}
	return false;
}

bool blocks_take_any(CUdevice device, struct block *taken)
{
	if (is_used) {
		LOCKED(&lock);

		list_foreach (link, &records)
			if (container_of(link, struct record, link)->block.device == device)
				return take(container_of(link, struct record, link), taken);
	}
	return false;
}
