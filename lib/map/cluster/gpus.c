/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/gpus.h"

#include <stdio.h>

#include "lib/base/text.h"
#include "lib/map/topology/classify.h"

static const struct gpu *at_position(const struct sight *sight, enum runtime runtime, int position)
{
	gpu_foreach (gpu, sight)
		if (gpu->runtime == runtime && gpu->position == position)
			return gpu;
	return NULL;
}

/* In PCI order, but that a runtime's own order counts where a mask or the program goes by it. */
static int list_visible(const struct situation *situation, struct vector *visible)
{
	const struct sight *sight = &situation->sight;
	int taken[RUNTIMES] = { 0 }, r = 0;

	gpu_foreach (place, sight) {
		const struct gpu *gpu = place;

		if (place->position < 0 || r < 0)
			continue;
		if (sight->is_masked[gpu->runtime] || situation_keeps_mask(situation))
			gpu = at_position(sight, gpu->runtime, taken[gpu->runtime]++);
		if (!pci_is_integrated_gpu(gpu->accel->pci) || sight->count == 1)
			r = vector_add(visible, gpu->accel);
	}
	return r;
}

static int refuse_if_expected(const struct sight *sight)
{
	static const char advice[] =
		"; to run without a GPU, set " SETTINGS_VARIABLE "=backend=host";

	if (*sight->complaint)
		return error_set(-ENODEV, "no GPU is left: %.400s; correct or unset it",
				 sight->complaint);
	gpu_foreach (gpu, sight)
		if (*gpu->why_not && (!pci_is_for_a_screen(gpu->accel->pci) || gpu->index >= 0))
			return error_set(-ENODEV, "no GPU is left: for %s, %s%s", gpu->accel->id,
					 gpu->why_not, advice);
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
static int slurm_id(const struct sight *sight, const struct gpu *gpu)
{
	const char *file = gputopo_accel_get_device_file(gpu->accel, 0);

	if (file && gpu->accel->partition < 0 && text_starts_with(file, "/dev/nvidia"))
		return (int)strtol(file + strlen("/dev/nvidia"), NULL, 10);
	return (int)(gpu - sight->gpus);
}

static int seat_each_gpu(const struct situation *situation, const struct cpuset *step,
			 struct seating *seating)
{
	int r = 0;

	seating->own = seating->gpus;
	seating->gpus = (struct vector){ 0 };
	gpu_foreach (gpu, &situation->sight)
		if (r == 0 && (!cpuset_count(step) || vector_has(&seating->own, gpu->accel) ||
			       cpuset_has(step, slurm_id(&situation->sight, gpu))))
			r = vector_add(&seating->gpus, gpu->accel);
	seating->seats = seating->gpus.count;
	return r;
}

/* 1 if Slurm has given this task GPUs apart from the others'. */
static int follow_slurm(const struct situation *situation, struct seating *seating)
{
	const variable_fn get = situation->get;
	const size_t visible = seating->gpus.count, ranks = situation->launch.ranks;
	const char *binding =
		get("SLURM_GPU_BIND") ? get("SLURM_GPU_BIND") : get("SLURM_TRES_BIND");
	struct cpuset step;
	int r;

	if (situation->launch.launcher != LAUNCHER_SLURM || ranks == 1 || !visible)
		return 0;
	if (!get("SLURM_STEP_GPUS") || !cpuset_parse_list(get("SLURM_STEP_GPUS"), &step))
		step = (struct cpuset){ 0 };
	if (gpus_per_task(get) == visible || (binding && cpuset_count(&step) == ranks * visible)) {
		r = seat_each_gpu(situation, &step, seating);
		return r < 0 ? r : 1;
	}
	seating->all_to_each = binding && cpuset_count(&step) > visible;
	return seating->all_to_each;
}

int seating_new(const struct situation *situation, struct seating *seating)
{
	const struct settings *settings = situation->settings;
	int r;

	*seating = (struct seating){ .seats = situation->launch.ranks };
	if (settings->backend == BACKEND_HOST)
		return 0;
	r = list_visible(situation, &seating->gpus);
	if (r < 0 || !seating->gpus.count)
		return r < 0 ? r : refuse_if_expected(&situation->sight);
	r = follow_slurm(situation, seating);
	if (r != 0)
		return r < 0 ? r : 0;
	seating->each = settings->gpus_per_rank;
	seating->by_own_index = !seating->each && situation_keeps_mask(situation);
	if (seating->each > seating->gpus.count)
		return error_set(
			-ENODEV,
			"gpus-per-rank is %zu, but this process can see %zu; ask for fewer",
			seating->each, seating->gpus.count);
	return 0;
}

void seating_clear(struct seating *seating)
{
	free(seating->gpus.items);
	free(seating->own.items);
}

struct gpu_range seating_gpus(const struct seating *seating, size_t seat)
{
	const size_t gpus = seating->gpus.count, seats = seating->seats;
	size_t first;

	if (!gpus || seating->all_to_each)
		return (struct gpu_range){ 0, gpus };
	if (seating->by_own_index)
		return (struct gpu_range){ seat % gpus, seat % gpus + 1 };
	if (seating->each) {
		first = seat * min_size(gpus / seating->each, seats) / seats * seating->each;
		return (struct gpu_range){ first, first + seating->each };
	}
	first = seat * gpus / seats;
	return (struct gpu_range){ first, max_size((seat + 1) * gpus / seats, first + 1) };
}

bool seating_is_ranks(const struct seating *seating, size_t seat, size_t rank)
{
	return seating->own.count ? vector_has(&seating->own, seating->gpus.items[seat]) :
				    seat == rank;
}
