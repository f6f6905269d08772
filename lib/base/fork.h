/* SPDX-License-Identifier: MIT */
/* What a child of fork() inherits: no thread but one, and so no lock or count that is in use. */
#pragma once

#include <stdatomic.h>

#include "lib/base/util.h"

/* A number that differs in every child. */
unsigned int fork_generation(void);

/* Fails in a child of the process that read this generation. */
int fork_check(unsigned int generation);

/*
 * A lock for what a child may still use: the process's own state, and topologies. One that the
 * parent held is free in the child. Taking them all before a fork would deadlock instead, since
 * NVIDIA's driver forks while it is being started under one. All zeros is free.
 */
struct fork_safe_lock {
	atomic_uint holder; /* 0, or 1 more than the generation of the process that has it */
};

struct fork_safe_lock *fork_safe_lock(struct fork_safe_lock *lock);
void fork_safe_unlock_at(struct fork_safe_lock **lock);

/* Holds it to the end of the block. */
#define FORK_SAFE_LOCKED(lock) \
	CLEANUP(fork_safe_unlock_at) struct fork_safe_lock *scope_lock = fork_safe_lock(lock)

/*
 * Defines a function, whose body follows, that runs in each child to forget the parent's threads.
 */
#define IN_EACH_CHILD(name)                                           \
	static void name(void);                                       \
	__attribute__((constructor)) static void name##_arrange(void) \
	{                                                             \
		pthread_atfork(NULL, NULL, name);                     \
	}                                                             \
	static void name(void)
