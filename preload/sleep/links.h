/* SPDX-License-Identifier: MIT */
/*
 * Sends the calls of programs and libraries that link the driver through the gate, by rewriting
 * their global offset tables. Exports of our own would miss the names of newer drivers, and
 * RTLD_DEEPBIND.
 */
#pragma once

#include <stdbool.h>

/* The function gives what is to stand for one of the driver's exports, or NULL for another name. */
void links_start(void *(*replace)(const char *name));

/* Rewrites those that have been loaded since the last time. It does nothing before the start. */
void links_refresh(void);

/* Checks them all again, and says whether any call could have gone around the gate until now. */
bool links_repair(void);

/* Why some calls cannot be sent through the gate, or NULL. */
const char *links_obstacle(void);

/* The same as links_refresh(), when the program calls dlsym() with that name. */
void links_note_lookup(const char *name);

/* Whether it looks like one of the driver's functions. */
bool is_driver_name(const char *name);
