/* SPDX-License-Identifier: MIT */
/* A circular list whose links live inside its members. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
	struct list *prev, *next;
};

#define list_entry(link, type, member) ((type *)(void *)((char *)(link)-offsetof(type, member)))

/* The body may remove the link that it is given. */
#define list_foreach(link, head)                                                              \
	for (struct list *link = (head)->next, *link##_next = (link)->next; (link) != (head); \
	     (link) = link##_next, link##_next = (link)->next)

static inline void list_init(struct list *head)
{
	head->prev = head->next = head;
}

static inline bool list_empty(const struct list *head)
{
	return head->next == head;
}

static inline void list_prepend(struct list *head, struct list *link)
{
	link->prev = head;
	link->next = head->next;
	head->next->prev = link;
	head->next = link;
}

static inline void list_append(struct list *head, struct list *link)
{
	list_prepend(head->prev, link);
}

/* Removing a link twice is harmless. */
static inline void list_remove(struct list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	list_init(link);
}
