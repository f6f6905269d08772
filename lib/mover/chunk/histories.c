/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/histories.h"

#include "lib/base/thread.h"

/* A thread that has been silent for this many accesses by others has no share of the prefetches. */
#define ACTIVE_FOR 256
/* After this many accesses, a silent thread's prefetches are given up. */
#define AWAITED_FOR REPEATS_HISTORY

/* Queues count down from the top, so that none has the number of a thread. */
static uint64_t caller(const struct region_manager *manager)
{
	return manager->acting_for ? ~manager->acting_for : thread_serial();
}

static size_t slot_of_caller(const struct region_manager *manager)
{
	return (manager->acting_for ? caller(manager) : thread_number()) % HISTORIES_MAX;
}

static struct history *own_history(const struct region_manager *manager)
{
	struct history *history;

	if (manager->clock >= manager->threaded_until)
		return NULL;
	history = manager->histories[slot_of_caller(manager)];
	return history && history->thread == caller(manager) ? history : NULL;
}

/* If memory runs out, the thread goes on with the shared predictors. */
static struct history *begin_history(struct region_manager *manager)
{
	struct history **slot = &manager->histories[slot_of_caller(manager)];

	if (!*slot && (*slot = calloc(1, sizeof(**slot))))
		predictor_reconsider(&(*slot)->predictor);
	if (*slot)
		(*slot)->thread = caller(manager);
	return *slot;
}

void histories_observe(struct region_manager *manager, const struct access *access)
{
	const uint64_t thread = caller(manager);
	struct history *history;

	if (manager->last_thread && manager->last_thread != thread)
		manager->threaded_until = manager->clock + AWAITED_FOR;
	manager->last_thread = thread;
	manager->active_threads = 1;
	history = manager->clock < manager->threaded_until ? begin_history(manager) : NULL;
	if (!history)
		return;
	history->clock++;
	history->seen_at = manager->clock;
	predictor_observe(&history->predictor, access);
	for (size_t i = 0; i < HISTORIES_MAX; i++) {
		const struct history *other = manager->histories[i];

		manager->active_threads +=
			other && other != history && manager->clock - other->seen_at < ACTIVE_FOR;
	}
}

const struct predictor *histories_predictor(const struct region_manager *manager)
{
	const struct history *history = own_history(manager);

	return history && predictor_patterns(&history->predictor) ? &history->predictor : NULL;
}

void histories_forget(struct region_manager *manager, const struct gputopo_region *region)
{
	for (size_t i = 0; i < HISTORIES_MAX; i++)
		if (manager->histories[i])
			predictor_forget(&manager->histories[i]->predictor, region);
}

void histories_reconsider(struct region_manager *manager)
{
	for (size_t i = 0; i < HISTORIES_MAX; i++)
		if (manager->histories[i])
			predictor_reconsider(&manager->histories[i]->predictor);
}

void histories_free(struct region_manager *manager)
{
	for (size_t i = 0; i < HISTORIES_MAX; i++)
		free(manager->histories[i]);
}

struct protection protection_for(const struct region_manager *manager, uint64_t accesses)
{
	const struct history *owner = own_history(manager);

	return (struct protection){ manager->clock + accesses, owner,
				    owner ? owner->clock + accesses : 0 };
}

bool protection_is_owed(const struct region_manager *manager, const struct protection *protection)
{
	const struct history *owner = protection->owner;

	return owner && owner->clock < protection->owner_until &&
	       manager->clock - owner->seen_at < AWAITED_FOR;
}
