/* SPDX-License-Identifier: MIT */
/*
 * For a lock that is mostly one thread's own, and held for nanoseconds. Letting go is a plain
 * store, which saves a quarter of the time of an allocation. All zeros is free.
 */
#pragma once

#include "lib/base/util.h"

struct spin_lock {
	atomic_bool is_held;
};

/* Spins, and then sleeps between tries. */
void spin_lock_slowly(struct spin_lock *lock);

static inline struct spin_lock *spin_lock(struct spin_lock *lock)
{
	if (atomic_exchange_explicit(&lock->is_held, true, memory_order_acquire))
		spin_lock_slowly(lock);
	return lock;
}

static inline void spin_unlock_at(struct spin_lock **lock)
{
	atomic_store_explicit(&(*lock)->is_held, false, memory_order_release);
}

/* Holds it to the end of the block. */
#define SPIN_LOCKED(lock) CLEANUP(spin_unlock_at) struct spin_lock *scope_lock = spin_lock(lock)
