/* SPDX-License-Identifier: MIT */
#include "lib/base/fork.h"

#include "lib/base/error.h"
#include "lib/base/futex.h"

static unsigned int forks;

IN_EACH_CHILD(count_fork)
{
	forks++;
}

unsigned int fork_generation(void)
{
	return forks;
}

int fork_check(unsigned int generation)
{
	if (generation != forks)
		return error_set(-ECHILD, "this handle was inherited through fork(); "
					  "fork first, and make a context in the child");
	return 0;
}

struct fork_safe_lock *fork_safe_lock(struct fork_safe_lock *lock)
{
	const unsigned int ours = forks + 1;

	while (atomic_exchange(&lock->holder, ours) == ours)
		futex_wait(&lock->holder, ours);
	return lock;
}

void fork_safe_unlock_at(struct fork_safe_lock **lock)
{
	(*lock)->holder = 0;
	futex_wake(&(*lock)->holder, 1);
}
