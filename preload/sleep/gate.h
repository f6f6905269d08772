/* SPDX-License-Identifier: MIT */
/* The gate through which all of the program's driver calls go, and at which they wait. */
#pragma once

#include "preload/driver.h"

/* What becomes of a call while the process ends in its sleep, which is not worth a wake. */
enum at_exit { AT_EXIT_WAKES, AT_EXIT_SKIPPED, AT_EXIT_ANSWERED };

struct route {
	void (*function)(void);
	void (*hook)(void); /* of the same signature, which is called instead; or NULL */
	bool (*prepare)(void); /* called before the hook, which is left out if this fails */
	enum at_exit at_exit;
	bool is_unknown; /* it should have had a hook */
};

/* A function of any signature that takes that route through the gate. */
void *gate_add(const char *name, const struct route *route);

/* In a hook, the function that the program meant to call. */
void (*gate_next(void))(void);
#define NEXT(hook) ((__typeof__(hook) *)gate_next())

/* The name of a call that was made and is unknown, or that has no way through the gate; or NULL. */
const char *gate_unknown_call(void);

/* The thread that will close it calls this first. The calls then need no memory barrier. */
void gate_prepare(void);

/* Closes the open gate. New calls wait, but those of a capture still pass, so that it can end. */
void gate_close(void);

/* Whether the closed gate has no call inside and no capture. That lasts until it opens. */
bool gate_is_quiet(void);
void gate_open(void);

bool gate_has_waiters(void);

/* A number that changes with every call; 0 while one is inside. */
uint64_t gate_activity(void);

/* Whether exit() has begun, or Python is finalizing. */
bool gate_process_is_ending(void);
void gate_note_exit(void);
