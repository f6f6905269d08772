/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/shares.h"

#include <stdio.h>

#include "lib/base/text.h"
#include "lib/map/topology/classify.h"

static const struct gpu *at_position(const struct visible_gpus *visible, enum runtime runtime,
				     int position)
{
	gpu_foreach (gpu, visible)
		if (gpu->runtime == runtime && gpu->position == position)
			return gpu;
	return NULL;
}

/* In PCI order, or in the runtime's order if a mask is set or kept. */
static int list_visible(const struct plan_inputs *inputs, struct vector *list)
{
	const struct visible_gpus *visible = &inputs->visible;
	int taken[RUNTIMES] = { 0 }, r = 0;

	gpu_foreach (place, visible) {
		const struct gpu *gpu = place;

		if (place->position < 0 || r < 0)
			continue;
		if (visible->is_masked[gpu->runtime] || plan_keeps_mask(inputs))
			gpu = at_position(visible, gpu->runtime, taken[gpu->runtime]++);
		if (!pci_is_integrated_gpu(gpu->accel->pci) || visible->count == 1)
			r = vector_add(list, gpu->accel);
	}
	return r;
}

static int explain_no_gpu(const struct visible_gpus *visible)
{
	static const char advice[] =
		"; to run without a GPU, set " SETTINGS_VARIABLE "=backend=host";

	if (*visible->mask_error)
		return error_set(-ENODEV, "no GPU is left: %.400s; correct or unset it",
				 visible->mask_error);
	gpu_foreach (gpu, visible)
		if (*gpu->unusable_reason &&
		    (!pci_is_for_a_screen(gpu->accel->pci) || gpu->index >= 0))
			return error_set(-ENODEV, "no GPU is left: for %s, %s%s", gpu->accel->id,
					 gpu->unusable_reason, advice);
	return 0;
}

/* What srun was asked for, as "gres/gpu:2" or "gres/gpu:a100=2"; 0 for nothing. */
static size_t gpus_per_task(variable_fn get)
{
	const char *text = get("SLURM_GPUS_PER_TASK"), *end;

	if (!text && get("SLURM_TRES_PER_TASK"))
		text = strstr(get("SLURM_TRES_PER_TASK"), "gpu");
	if (!text)
		return 0;
	for (end = text + strcspn(text, ",+"); end > text && end[-1] >= '0' && end[-1] <= '9';)
		end--;
	return strtoul(end, NULL, 10);
}

/* Slurm counts a node's GPUs in the order of their files. */
static int slurm_id(const struct visible_gpus *visible, const struct gpu *gpu)
{
	const char *file = gputopo_accel_get_device_file(gpu->accel, 0);

	if (file && gpu->accel->partition < 0 && text_starts_with(file, "/dev/nvidia"))
		return (int)strtol(file + strlen("/dev/nvidia"), NULL, 10);
	return (int)(gpu - visible->gpus);
}

static int one_share_per_gpu(const struct plan_inputs *inputs, const struct cpuset *step,
			     struct shares *shares)
{
	int r = 0;

	shares->own = shares->gpus;
	shares->gpus = (struct vector){ 0 };
	gpu_foreach (gpu, &inputs->visible)
		if (r == 0 && (!cpuset_count(step) || vector_has(&shares->own, gpu->accel) ||
			       cpuset_has(step, slurm_id(&inputs->visible, gpu))))
			r = vector_add(&shares->gpus, gpu->accel);
	shares->count = shares->gpus.count;
	return r;
}

/* 1 if Slurm has given this task GPUs apart from the others'. */
static int follow_slurm(const struct plan_inputs *inputs, struct shares *shares)
{
	const variable_fn get = inputs->get;
	const size_t own = shares->gpus.count, ranks = inputs->launch.ranks;
	const char *binding =
		get("SLURM_GPU_BIND") ? get("SLURM_GPU_BIND") : get("SLURM_TRES_BIND");
	struct cpuset step;
	int r;

	if (inputs->launch.launcher != LAUNCHER_SLURM || ranks == 1 || !own)
		return 0;
	if (!get("SLURM_STEP_GPUS") || !cpuset_parse_list(get("SLURM_STEP_GPUS"), &step))
		step = (struct cpuset){ 0 };
	if (gpus_per_task(get) == own || (binding && cpuset_count(&step) == ranks * own)) {
		r = one_share_per_gpu(inputs, &step, shares);
		return r < 0 ? r : 1;
	}
	shares->all_to_each = binding && cpuset_count(&step) > own;
	return shares->all_to_each;
}

int shares_new(const struct plan_inputs *inputs, struct shares *shares)
{
	const struct settings *settings = inputs->settings;
	int r;

	*shares = (struct shares){ .count = inputs->launch.ranks };
	if (settings->backend == BACKEND_HOST)
		return 0;
	r = list_visible(inputs, &shares->gpus);
	if (r < 0 || !shares->gpus.count)
		return r < 0 ? r : explain_no_gpu(&inputs->visible);
	r = follow_slurm(inputs, shares);
	if (r != 0)
		return r < 0 ? r : 0;
	shares->each = settings->gpus_per_rank;
	shares->by_own_index = !shares->each && plan_keeps_mask(inputs);
	if (shares->each > shares->gpus.count)
		return error_set(
			-ENODEV,
			"gpus-per-rank is %zu, but this process can see %zu; ask for fewer",
			shares->each, shares->gpus.count);
	return 0;
}

void shares_clear(struct shares *shares)
{
	free(shares->gpus.items);
	free(shares->own.items);
}

struct gpu_range share_gpus(const struct shares *shares, size_t share)
{
	const size_t gpus = shares->gpus.count, share_count = shares->count;
	size_t first;

	if (!gpus || shares->all_to_each)
		return (struct gpu_range){ 0, gpus };
	if (shares->by_own_index)
		return (struct gpu_range){ share % gpus, share % gpus + 1 };
	if (shares->each) {
		first = share * min_size(gpus / shares->each, share_count) / share_count *
			shares->each;
		return (struct gpu_range){ first, first + shares->each };
	}
	first = share * gpus / share_count;
	return (struct gpu_range){ first, max_size((share + 1) * gpus / share_count, first + 1) };
}

bool share_belongs_to(const struct shares *shares, size_t share, size_t rank)
{
	return shares->own.count ? vector_has(&shares->own, shares->gpus.items[share]) :
				   share == rank;
}
