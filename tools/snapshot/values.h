/* SPDX-License-Identifier: MIT */
/* The typed values of one JSON object. The first fault is kept, and later reads give unknown. */
#pragma once

#include "lib/map/topology/topology.h"
#include "tools/json.h"

struct values {
	json_t *object;
	int *result;
};

/* Keeps the first failure. */
void values_note(struct values values, int result);
void values_refuse(struct values values, const char *key, const char *expected);

/* A key that is absent or null gives NULL, UNKNOWN, PCI_ADDRESS_NONE, an empty set or index 0. */
json_t *values_get(struct values values, const char *key, json_type type);
const char *values_text(struct values values, const char *key);
void values_copy_text(struct values values, const char *key, char **copy);
int64_t values_number(struct values values, const char *key, int64_t most);
int values_flag(struct values values, const char *key);
int values_hex(struct values values, const char *key);
int values_speed(struct values values, const char *key);
pci_address values_address(struct values values, const char *key);
struct cpuset values_cpus(struct values values, const char *key);
size_t values_choice(struct values values, const char *key, const char *const words[],
		     size_t count);

/* Calls the function for each object in the array, and puts "key[3]: " before a fault's message. */
void values_each(struct values values, const char *key,
		 void (*function)(struct values item, size_t index, void *data), void *data);
