/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/bound-gpus.h"

#include "lib/map/cluster/slurm.h"
#include "lib/map/topology/classify.h"

static int add_range(struct vector *to, const struct vector *from, size_t first, size_t end)
{
	int r = 0;

	for (size_t i = first; i < end && r == 0; i++)
		r = vector_push(to, from->items[i]);
	return r;
}

static int add_all(struct vector *to, const struct vector *from)
{
	return add_range(to, from, 0, from->count);
}

static int add_by_ids(struct vector *to, const struct vector *from, const struct cpuset *ids)
{
	int r = 0;

	cpuset_foreach (id, ids)
		if (r == 0 && (size_t)id < from->count)
			r = vector_push(to, from->items[id]);
	return r;
}

/* By Slurm's ids, which are the positions in PCI order, and not the device minors. */
static int list_for_slurm(const struct plan_inputs *inputs, const struct gpu *own,
			  struct vector *node)
{
	int r = 0;

	gpu_foreach (gpu, &inputs->visible)
		if (r == 0 && gpu->runtime == own->runtime &&
		    pci_is_integrated_gpu(gpu->accel->pci) ==
			    pci_is_integrated_gpu(own->accel->pci))
			r = vector_add(node, gpu->accel);
	return r;
}

static int choose_step(const struct slurm_gpus *slurm, const struct vector *node,
		       struct bound_gpus *bound)
{
	const bool has_list =
		cpuset_count(&slurm->step) && cpuset_next(&slurm->step, (int)node->count) < 0;
	int r = has_list ? add_by_ids(&bound->step, node, &slurm->step) :
			   add_all(&bound->step, node);
	const struct gputopo_accel *accel;

	bound->step_is_known = has_list || slurm->count == node->count;
	/* Ids differ from task to task even where gres.conf is not in PCI order. */
	if (r == 0 && has_list && bound->step.count < node->count && cpuset_count(&slurm->task))
		return add_by_ids(&bound->cores_of, node, &slurm->task);
	vector_foreach (accel, &bound->own)
		if (!vector_has(&bound->step, accel))
			bound->slots = 0;
	return r < 0 ? r :
		       add_all(&bound->cores_of,
			       bound->slots || !has_list ? &bound->own : &bound->step);
}

static int follow_slurm(const struct plan_inputs *inputs, const struct vector *visible,
			struct bound_gpus *bound)
{
	struct slurm_gpus slurm;
	struct vector node = { 0 };
	int r = slurm_read_gpus(inputs->get, &inputs->launch, visible->count, &slurm);

	if (r <= 0)
		return r;
	r = list_for_slurm(inputs, visible_gpu_of(&inputs->visible, visible->items[0]), &node);
	/* More than the node has are tiles or the like, which ranks then share. */
	bound->slots = slurm.count <= node.count ? slurm.slots : 0;
	bound->slot = slurm.slot;
	bound->sharers = slurm.sharers;
	if (r == 0)
		r = add_all(&bound->own, visible);
	if (r == 0)
		r = choose_step(&slurm, &node, bound);
	free(node.items);
	return r;
}

/* Those that can be opened, by their ids in the mask. 1 if the job's cgroup forbids others. */
static int list_for_flux(const struct plan_inputs *inputs, const struct gpu *own,
			 struct vector *job)
{
	bool is_confined = false;
	int r = 0;

	for (int index = 0; index == (int)job->count; index++) {
		gpu_foreach (gpu, &inputs->visible) {
			is_confined |= gpu->runtime == own->runtime && gpu->index < 0;
			if (r == 0 && gpu->runtime == own->runtime && gpu->index == index)
				r = vector_add(job, gpu->accel);
		}
	}
	return r < 0 ? r : is_confined;
}

/*
 * gpu-affinity=per-task gives task i the i-th block of the job's GPUs, and sets nothing else. It is
 * recognised where the job's GPUs are known, and the blocks would use them all.
 */
static int follow_flux(const struct plan_inputs *inputs, const struct vector *visible,
		       struct bound_gpus *bound)
{
	const struct gpu *first = visible_gpu_of(&inputs->visible, visible->items[0]);
	const size_t rank = inputs->launch.rank, ranks = inputs->launch.ranks,
		     each = visible->count;
	const size_t block = (size_t)first->index / each, share = rank ? rank : block;
	int r = list_for_flux(inputs, first, &bound->step);

	if (r < 0 || (r == 0 && !inputs->has_whole_node) || bound->step.count != ranks * each)
		return r < 0 ? r : 0;
	for (size_t i = 0; i < each; i++)
		if (visible->items[i] != bound->step.items[block * each + i])
			return 0;
	bound->step_is_known = true;
	bound->slots = bound->sharers = 1;
	r = add_range(&bound->cores_of, &bound->step, rank * each, (rank + 1) * each);
	if (r < 0 || block == rank)
		return r < 0 ? r : add_all(&bound->own, visible);
	/*
	 * All tasks may see this one block, which its owner cannot tell. So the others keep off its
	 * cores and its device 0.
	 */
	return add_range(&bound->own, visible, share * each / ranks,
			 max_size((share + 1) * each / ranks, share * each / ranks + 1));
}

int bound_gpus_find(const struct plan_inputs *inputs, const struct vector *visible,
		    struct bound_gpus *bound)
{
	*bound = (struct bound_gpus){ 0 };
	if (inputs->launch.ranks == 1 || !visible->count)
		return 0;
	if (inputs->launch.scheduler == LAUNCHER_SLURM)
		return follow_slurm(inputs, visible, bound);
	return inputs->launch.scheduler == LAUNCHER_FLUX ? follow_flux(inputs, visible, bound) : 0;
}

void bound_gpus_clear(struct bound_gpus *bound)
{
	free(bound->own.items);
	free(bound->step.items);
	free(bound->cores_of.items);
}
