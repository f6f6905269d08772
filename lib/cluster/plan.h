/* SPDX-License-Identifier: MIT */
/* What each of a node's ranks gets. It is a pure function, so they agree without talking. */
#pragma once

#include "lib/base/settings.h"
#include "lib/cluster/sight.h"

/* All that a plan depends on. */
struct situation {
	const struct gputopo_topology *topology;
	const struct settings *settings;
	variable_fn get;
	struct launch launch;
	struct sight sight;
	struct cpuset cpus, memory_nodes; /* that it may use */
	bool cpus_are_own; /* the launcher gave them to this rank, and others to the rest */
	size_t launchers_cores; /* then, those that it had to give */
};

struct gputopo_binding {
	struct launch launch;
	struct vector accels, nics; /* borrowed */
	struct cpuset cpus, nodes;
	char *cpu_list; /* NULL if no CPU is known */
	size_t threads;
	size_t sharers; /* the ranks on its GPU, itself among them */
	bool shares_cores, keeps_cpus;
	bool is_recalled; /* from the environment that gpu-topo run left */
	bool is_far; /* none of its CPUs is near any of its GPUs */
	struct vector variables; /* names and values in turn */
};

/* Fills one binding for each rank from the first on. Each must be cleared, even after a failure. */
int plan_ranks(const struct situation *situation, size_t first, size_t count,
	       struct gputopo_binding *bindings);
void binding_clear(struct gputopo_binding *binding);

bool situation_keeps_mask(const struct situation *situation);

/* The CPUs near the accelerator: all of them, if its place is unknown. */
struct cpuset accel_near_cpus(const struct gputopo_accel *accel);
