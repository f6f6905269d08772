/* SPDX-License-Identifier: MIT */
/* A circular list whose entries live inside its members. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
	struct list *prev, *next;
};

/* The body may remove the entry that it is given. */
#define list_foreach(entry, head)                                                                 \
	for (struct list *entry = (head)->next, *entry##_next = (entry)->next; (entry) != (head); \
	     (entry) = entry##_next, entry##_next = (entry)->next)

static inline void list_init(struct list *head)
{
	head->prev = head->next = head;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline void list_prepend(struct list *head, struct list *entry)
{
	entry->prev = head;
	entry->next = head->next;
	head->next->prev = entry;
	head->next = entry;
}

static inline void list_append(struct list *head, struct list *entry)
{
	list_prepend(head->prev, entry);
}

/* Removing an entry twice is harmless. */
static inline void list_remove(struct list *entry)
{
	entry->prev->next = entry->next;
	entry->next->prev = entry->prev;
	list_init(entry);
}

/* Removes the first; NULL if there is none. */
static inline struct list *list_pop(struct list *head)
{
	struct list *first = head->next;

	if (list_empty(head))
		return NULL;
	list_remove(first);
	return first;
}
