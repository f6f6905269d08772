/* SPDX-License-Identifier: MIT */
#include "lib/mover/region/exit.h"

#include "lib/base/fork.h"
#include "lib/base/thread.h"

/* Threads that go on writing cause no further rounds after this many. */
#define ROUNDS_MOST 16

static _Atomic(void (*)(void)) save_all;
static atomic_bool has_unsaved, is_saving;
static atomic_uint rounds;
static _Atomic(uint64_t) exiting_thread;

IN_EACH_CHILD(forget_unsaved)
{
	has_unsaved = is_saving = false;
	exiting_thread = 0;
	rounds = 0;
}

void exit_set_handler(void (*save)(void))
{
	save_all = save;
}

bool exit_is_saving(void)
{
	return is_saving;
}

unsigned int exit_round(void)
{
	return rounds;
}

/* A second round takes what other threads, which cannot acquire meanwhile, have released. */
static void save_at_exit(void)
{
	exiting_thread = thread_serial();
	is_saving = true;
	for (int i = 0; i < 2 && atomic_exchange(&has_unsaved, false); i++) {
		rounds++;
		save_all();
	}
	is_saving = false;
}

/* A later exit handler, or a static object's destructor, may write too. That gets another round. */
void exit_note_unsaved(struct region_manager *manager)
{
	if (!manager->owes_files)
		manager->owes_files = true;
	if (has_unsaved || (rounds >= ROUNDS_MOST && exiting_thread != thread_serial()) ||
	    atomic_exchange(&has_unsaved, true))
		return;
	if (!background_finish_at_exit(save_at_exit) && !rounds) {
		has_unsaved = false;
		log_warning(
			&manager->environment->log,
			"no exit handler could be registered; call gputopo_flush() before the process exits");
	}
}

void exit_note_driver(void)
{
	if (has_unsaved)
		background_finish_at_exit(save_at_exit);
}
