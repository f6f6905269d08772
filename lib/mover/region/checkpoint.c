/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/checkpoint.h"

static bool is_any_awaited(struct region_manager *manager)
{
	list_foreach (link, &manager->checkpoints)
		if (checkpoint_entry_of(link)->is_awaited && checkpoint_entry_of(link)->is_running)
			return true;
	return false;
}

/* Those that start meanwhile are left, or a thread that kept saving would hold this up for good. */
static void await_running(struct region_manager *manager)
{
	list_foreach (link, &manager->checkpoints)
		checkpoint_entry_of(link)->is_awaited = checkpoint_entry_of(link)->is_running;
	while (is_any_awaited(manager))
		manager_await(manager, &(struct gputopo_event *){ NULL });
}

static int report(const struct region_manager *manager, const char *path, int failure,
		  const char *reason)
{
	error_describe("the checkpoint %.400s was not saved: %s", path, reason);
	log_warning(&manager->environment->log, "%s", error_message());
	return failure;
}

int checkpoints_report(struct region_manager *manager, const char *reason)
{
	struct failure first = { 0 };

	if (!reason)
		await_running(manager);
	list_foreach (link, &manager->checkpoints) {
		struct checkpoint_entry *checkpoint = checkpoint_entry_of(link);
		const struct failure *failure = &checkpoint->failure;

		if (checkpoint->is_running && reason)
			report(manager, checkpoint->path, 0, reason);
		else if (!checkpoint->is_running && failure->code &&
			 !atomic_exchange(&checkpoint->is_reported, true))
			failure_keep(&first, report(manager, checkpoint->path, failure->code,
						    failure->message));
	}
	return failure_raise(&first);
}

void checkpoints_free_all(struct region_manager *manager)
{
	{
		MANAGER_LOCKED(manager);

		checkpoints_report(manager, NULL);
	}
	for (struct list *link; (link = list_pop(&manager->checkpoints));)
		checkpoint_entry_of(link)->free(checkpoint_entry_of(link));
}

static bool is_held(struct region_manager *manager, const struct gputopo_device *device)
{
	list_foreach (link, &manager->checkpoints)
		if (checkpoint_entry_of(link)->holds_memory_of == device)
			return true;
	return false;
}

bool checkpoints_give_way(struct region_manager *manager, const struct gputopo_device *device)
{
	const bool was_held = is_held(manager, device);

	while (is_held(manager, device))
		manager_await(manager, &(struct gputopo_event *){ NULL });
	return was_held;
}
