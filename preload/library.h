/* SPDX-License-Identifier: MIT */
/*
 * libgputopo, opened at the first call that needs it. Linking it would load it and its own
 * libraries into every process of a job, and stop each one where any of them is missing.
 */
#pragma once

#include <gputopo.h>
#include <stdbool.h>

#define LIBRARY_FUNCTIONS(X)       \
	X(accel_get_numa_node)     \
	X(buffer_free)             \
	X(buffer_wrap)             \
	X(config_free)             \
	X(config_new)              \
	X(config_set_log)          \
	X(copy)                    \
	X(copy_block)              \
	X(device_get_accel)        \
	X(device_get_free_memory)  \
	X(device_open_index)       \
	X(error_message)           \
	X(free)                    \
	X(get_topology)            \
	X(host_alloc)              \
	X(host_map)                \
	X(host_unmap)              \
	X(new)                     \
	X(node_get_id)             \
	X(node_get_memory)         \
	X(pointer_get_info)        \
	X(pool_trim)               \
	X(queue_finish)            \
	X(queue_new)               \
	X(sleep_group_adopt)       \
	X(sleep_group_free)        \
	X(sleep_group_get_stats)   \
	X(sleep_group_new)         \
	X(sleep_group_release)     \
	X(sleep_group_set_storage) \
	X(sleep_group_sleep)       \
	X(sleep_group_wake)        \
	X(topology_get_node)

#define LIBRARY_FIELD(name) __typeof__(gputopo_##name) *name;

struct library {
	LIBRARY_FUNCTIONS(LIBRARY_FIELD)
};

/* Constant once library_open() has succeeded. */
extern _Atomic(const struct library *) library;

/* Returns NULL, or why it cannot be opened. */
const char *library_open(void);

/* Makes a context that logs nothing. */
int library_new_context(struct gputopo **context);

/* Whether that is one of libgputopo's files. */
bool library_is_file(const char *path);
