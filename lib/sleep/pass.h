/* SPDX-License-Identifier: MIT */
/* What saving a pool and restoring one have in common. */
#pragma once

#include "lib/sleep/model.h"

/* This many pieces keep the link busy while the driver pins or maps memory. */
#define SLOTS_MAX 32

/* In a swap, how the pool that is saved tells the one that is restored about its free memory. */
struct handover {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	size_t total, freed; /* bytes that it will free, and has freed */
	bool is_over;
};

void handover_init(struct handover *handover, size_t total);
void handover_add(struct handover *handover, size_t size, bool is_last);

/*
 * Waits until that much has been freed, and gives how much has. False if that will never be.
 * Without a handover nothing is ever freed.
 */
bool handover_wait(struct handover *handover, size_t wanted, size_t *freed);

struct pass {
	struct sleep_pool *pool;
	struct handover *handover; /* or NULL */
	atomic_bool *has_failed; /* any of the passes that run together */
	bool discards;

	/* Device memory with a slot for each packed piece that is on its way; or NULL. */
	struct reservation *scratch;
	size_t slots;
	/* For each slot, the events after its last copy and its last kernel. */
	struct gputopo_event *copied[SLOTS_MAX], *computed[SLOTS_MAX];
};

/* Fails with -ECANCELED once another pass has failed. */
int pass_check(const struct pass *pass);

/* Takes as much scratch memory as is useful for that many pieces, or less, or fails. */
int pass_take_scratch(struct pass *pass, size_t pieces);

static inline char *pass_slot(const struct pass *pass, size_t slot)
{
	return pass->scratch->base + slot * SLEEP_PIECE;
}

/* Replaces the event by one after the queue's work so far. */
int pass_record(struct gputopo_queue *queue, struct gputopo_event **event);

/* Queues a copy between the device and the host. With pageable memory it waits for that. */
int pass_copy(struct pass *pass, const struct copy *copy, bool is_pinned);

/* Moves the plain bytes of some pieces of one span, whose blocks are in the file, and waits. */
int pass_move_file(struct pass *pass, enum direction direction, struct sleep_piece *const *pieces,
		   size_t count);

/* Waits for all its work and frees the scratch memory. Returns the result, or a new failure. */
int pass_finish(struct pass *pass, int result);
