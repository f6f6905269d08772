/* SPDX-License-Identifier: MIT */
#include "lib/base/spin-lock.h"

#include "lib/base/futex.h"

#define SPINS 1000
#define NAP_MICROSECONDS 20

void spin_lock_slowly(struct spin_lock *lock)
{
	for (size_t tries = 0; atomic_load_explicit(&lock->is_held, memory_order_relaxed) ||
			       atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire);
	     tries++) {
		if (tries < SPINS)
			cpu_relax();
		else
			usleep(NAP_MICROSECONDS);
	}
}
