/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/model.h"

bool plan_keeps_mask(const struct plan_inputs *inputs)
{
	return inputs->settings->keep_mask == KEEP_MASK_AUTO ?
		       inputs->launch.launcher == LAUNCHER_TORCHRUN :
		       inputs->settings->keep_mask == KEEP_MASK_ON;
}

struct cpuset accel_near_cpus(const struct gputopo_accel *accel)
{
	struct cpuset cpus;

	cpuset_parse_list(accel->cpu_list ? accel->cpu_list : "", &cpus);
	return cpus;
}

const char *accel_known_text(const struct gputopo_accel *accel, enum gputopo_field field)
{
	for (enum source source = SOURCE_LOADED; source < SOURCES; source++)
		if (accel->descriptors[source].values[field].known)
			return accel->descriptors[source].values[field].text;
	return NULL;
}

size_t plan_ranks_on_cores(const struct plan_inputs *inputs, size_t cores)
{
	return divide_up(inputs->launch.ranks * cores, max_size(inputs->launcher_cores, cores));
}

const struct gpu *visible_gpu_of(const struct visible_gpus *visible,
				 const struct gputopo_accel *accel)
{
	/* Those that have a PCI function come first, in the same order. */
	return &visible->gpus[strtoul(accel->id + strlen("gpu"), NULL, 10)];
}
