/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/variables.h"

#include <stdarg.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/text.h"
#include "lib/map/cluster/masks.h"
#include "lib/map/cluster/nics.h"
#include "lib/map/cluster/visible-gpus.h"

#define RANK_VARIABLE "GPUTOPO_RANK"
#define DEVICES_VARIABLE "GPUTOPO_RANK_DEVICES"
#define SHARERS_VARIABLE "GPUTOPO_RANK_SHARERS"
#define VERBS_VARIABLE "FI_VERBS_DEVICE_NAME"

struct writer {
	const struct plan_inputs *inputs;
	struct gputopo_binding *binding;
	bool out_of_memory;
};

/* Adds an entry to a variable's list. */
PRINTF(3, 4) static void put(struct writer *writer, const char *name, const char *format, ...)
{
	struct vector *pairs = &writer->binding->variables;
	AUTO_FREE char *entry = NULL;
	AUTO_FREE char *copy = NULL;
	va_list arguments;
	size_t at = 0;

	va_start(arguments, format);
	if (writer->out_of_memory || vasprintf(&entry, format, arguments) < 0)
		entry = NULL;
	va_end(arguments);
	while (at < pairs->count && strcmp(pairs->items[at], name) != 0)
		at += 2;
	if (entry && at < pairs->count &&
	    asprintf(&copy, "%s,%s", (char *)pairs->items[at + 1], entry) >= 0) {
		free(pairs->items[at + 1]);
		pairs->items[at + 1] = steal(&copy);
		return;
	}
	copy = entry && at == pairs->count ? strdup(name) : NULL;
	writer->out_of_memory = !copy || vector_push(pairs, copy) < 0 || !steal(&copy) ||
				vector_push(pairs, entry) < 0 || !steal(&entry);
}

#define PUT_UNLESS_SET(writer, name, ...) \
	((writer)->inputs->get(name) ? (void)0 : put(writer, name, __VA_ARGS__))

static bool has_put(const struct writer *writer, const char *name)
{
	for (size_t i = 0; i < writer->binding->variables.count; i += 2)
		if (strcmp(writer->binding->variables.items[i], name) == 0)
			return true;
	return false;
}

/* The partitions of one of AMD's cards share a UUID. */
static bool has_own_uuid(const struct visible_gpus *visible, const struct gpu *own)
{
	gpu_foreach (gpu, visible)
		if (!own->uuid || (gpu != own && gpu->uuid && strcmp(gpu->uuid, own->uuid) == 0))
			return false;
	return text_starts_with(own->uuid, "GPU-") || text_starts_with(own->uuid, "MIG-");
}

/* A list does not mix UUIDs and indices. */
static bool can_use_uuids(const struct writer *writer, enum runtime runtime)
{
	const struct visible_gpus *visible = &writer->inputs->visible;
	const struct gputopo_accel *accel;

	vector_foreach (accel, &writer->binding->accels)
		if (visible_gpu_of(visible, accel)->runtime == runtime &&
		    !has_own_uuid(visible, visible_gpu_of(visible, accel)))
			return false;
	return true;
}

static void put_cuda(struct writer *writer, const struct gpu *own)
{
	const struct descriptor *loaded = &own->accel->descriptors[SOURCE_LOADED],
				*card = own->accel->pci->card;
	const struct visible_gpus *visible = &writer->inputs->visible;
	int index = 0;

	if (can_use_uuids(writer, RUNTIME_CUDA)) {
		put(writer, CUDA_MASK, "%s", own->uuid);
	} else if (own->accel->partition >= 0 && card && card->values[GPUTOPO_FIELD_UUID].known) {
		put(writer, CUDA_MASK, "MIG-%s/%d/%d", card->values[GPUTOPO_FIELD_UUID].text,
		    (int)descriptor_number(loaded, GPUTOPO_FIELD_MIG_GPU_INSTANCE),
		    (int)descriptor_number(loaded, GPUTOPO_FIELD_MIG_COMPUTE_INSTANCE));
	} else {
		gpu_foreach (gpu, visible)
			index += gpu->runtime == RUNTIME_CUDA && gpu->index >= 0 &&
				 gpu->index < own->index && gpu->accel->partition <= 0 &&
				 gpu->accel->pci != own->accel->pci;
		put(writer, CUDA_MASK, "%d", index);
		if (visible->cuda_in_pci_order && !has_put(writer, CUDA_ORDER))
			PUT_UNLESS_SET(writer, CUDA_ORDER, "PCI_BUS_ID");
	}
}

/* The masks that count in what ROCr's leaves must then count from 0. */
static void put_rocm(struct writer *writer, const struct gpu *own, size_t position,
		     bool has_cuda_gpu)
{
	const variable_fn get = writer->inputs->get;

	if (can_use_uuids(writer, RUNTIME_ROCM))
		put(writer, ROCR_MASK, "%s", own->uuid);
	else
		put(writer, ROCR_MASK, "%d", own->index);
	if (get(HIP_MASK) || has_cuda_gpu)
		put(writer, HIP_MASK, "%zu", position);
	if (get(CUDA_MASK) && !has_cuda_gpu)
		put(writer, CUDA_MASK, "%zu", position);
	if (get("GPU_DEVICE_ORDINAL"))
		put(writer, "GPU_DEVICE_ORDINAL", "%zu", position);
}

/* As bits. Ranks on one card divide its tiles. */
static unsigned int own_tiles(const struct gputopo_binding *binding, const struct gpu *gpu)
{
	const size_t open = (size_t)__builtin_popcount(gpu->open_tiles), ranks = binding->sharers;
	const size_t first = binding->sharer_index * open / ranks,
		     end = max_size((binding->sharer_index + 1) * open / ranks, first + 1);
	unsigned int tiles = 0;

	if (binding->is_inherited)
		return gpu->open_tiles;
	for (size_t tile = 0, seen = 0; tile < gpu->tiles; tile++) {
		if (!(gpu->open_tiles & 1U << tile))
			continue;
		tiles |= seen >= first && seen < end ? 1U << tile : 0;
		seen++;
	}
	return tiles;
}

static void put_level_zero(struct writer *writer, const struct gpu *own)
{
	const bool counts_tiles = masks_count_tiles(writer->inputs->get);
	const unsigned int tiles = own_tiles(writer->binding, own);
	unsigned int before = 0;

	gpu_foreach (gpu, &writer->inputs->visible)
		before += gpu->index < own->index ? gpu->tiles : 0;
	if (!counts_tiles && tiles == (1U << own->tiles) - 1) {
		put(writer, ZE_MASK, "%d", own->index);
		return;
	}
	for (unsigned int tile = 0; tile < own->tiles; tile++) {
		if (tiles & 1U << tile && counts_tiles)
			put(writer, ZE_MASK, "%u", before + tile);
		else if (tiles & 1U << tile)
			put(writer, ZE_MASK, "%d.%u", own->index, tile);
	}
}

static void put_masks(struct writer *writer)
{
	const struct visible_gpus *visible = &writer->inputs->visible;
	const struct gputopo_accel *accel;
	size_t rocm_gpus = 0;
	bool has_cuda_gpu = false;

	vector_foreach (accel, &writer->binding->accels)
		has_cuda_gpu |= visible_gpu_of(visible, accel)->runtime == RUNTIME_CUDA;
	vector_foreach (accel, &writer->binding->accels) {
		const struct gpu *gpu = visible_gpu_of(visible, accel);

		if (gpu->runtime == RUNTIME_CUDA)
			put_cuda(writer, gpu);
		if (gpu->runtime == RUNTIME_ROCM)
			put_rocm(writer, gpu, rocm_gpus++, has_cuda_gpu);
		if (gpu->runtime == RUNTIME_LEVEL_ZERO)
			put_level_zero(writer, gpu);
	}
}

/* libfabric takes only one name before 2.6, and takes it as a prefix: mlx5_1 allows mlx5_10. */
static void put_verbs_device(struct writer *writer, const struct gputopo_nic *own)
{
	const struct gputopo_nic *nic;

	if (writer->inputs->get(VERBS_VARIABLE) || has_put(writer, VERBS_VARIABLE))
		return;
	vector_foreach (nic, &writer->inputs->topology->nics) {
		if (nic != own && nic->name && nic_is_rdma(nic) &&
		    strncasecmp(nic->name, own->name, strlen(own->name)) == 0) {
			writer->binding->ambiguous_nic = own;
			return;
		}
	}
	writer->binding->ambiguous_nic = NULL;
	put(writer, VERBS_VARIABLE, "%s", own->name);
}

/* Without its =, NCCL takes mlx5_1 for mlx5_10 too. */
static void put_nic(struct writer *writer, const struct gputopo_nic *nic)
{
	const int port = nic_port(nic).number > 0 ? nic_port(nic).number : 1;

	if (text_starts_with(nic->name, "cxi")) {
		PUT_UNLESS_SET(writer, "FI_CXI_DEVICE_NAME", "%s", nic->name);
	} else if (nic_is_rdma(nic) && nic->pci->vendor_id == PCI_VENDOR_AMAZON) {
		PUT_UNLESS_SET(writer, "FI_EFA_IFACE", "%s", nic->name);
	} else if (nic_is_rdma(nic)) {
		PUT_UNLESS_SET(writer, "UCX_NET_DEVICES", "%s:%d", nic->name, port);
		PUT_UNLESS_SET(writer, "NCCL_IB_HCA", "%s%s:%d",
			       has_put(writer, "NCCL_IB_HCA") ? "" : "=", nic->name, port);
		put_verbs_device(writer, nic);
	} else {
		PUT_UNLESS_SET(writer, "UCX_NET_DEVICES", "%s", nic->name);
		PUT_UNLESS_SET(writer, "NCCL_SOCKET_IFNAME", "%s%s",
			       has_put(writer, "NCCL_SOCKET_IFNAME") ? "" : "=", nic->name);
	}
}

struct rank_text {
	char text[64];
};

static struct rank_text rank_text(const struct launch *launch)
{
	struct rank_text rank;

	snprintf(rank.text, sizeof(rank.text), "%zu of %zu (%s)", launch->rank, launch->ranks,
		 launcher_name(launch->launcher));
	return rank;
}

static void put_record(struct writer *writer)
{
	const struct gputopo_binding *binding = writer->binding;
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;

	put(writer, RANK_VARIABLE, "%s", rank_text(&binding->launch).text);
	put(writer, SHARERS_VARIABLE, "%zu", binding->sharers);
	put(writer, RANK_CPUS_VARIABLE, "%s", binding->cpu_list ? binding->cpu_list : "");
	vector_foreach (accel, &binding->accels)
		put(writer, DEVICES_VARIABLE, "%s", accel->id);
	vector_foreach (nic, &binding->nics)
		put(writer, DEVICES_VARIABLE, "%s", nic->id);
	if (!has_put(writer, DEVICES_VARIABLE))
		put(writer, DEVICES_VARIABLE, "%s", "");
}

int variables_choose(const struct plan_inputs *inputs, struct gputopo_binding *binding)
{
	struct writer writer = { inputs, binding };
	const struct gputopo_nic *nic;

	binding->narrows_kept_mask = plan_keeps_mask(inputs) && binding->accels.count &&
				     visible_gpus_exceed_cuda(&inputs->visible);
	if (!plan_keeps_mask(inputs) || binding->narrows_kept_mask)
		put_masks(&writer);
	if (binding->threads)
		PUT_UNLESS_SET(&writer, "OMP_NUM_THREADS", "%zu", binding->threads);
	/* Ranks that share cores would all put their first thread on the same one. */
	if (binding->threads && !binding->shares_cores)
		PUT_UNLESS_SET(&writer, "OMP_PLACES", "cores");
	/* Places alone would tie the main thread to one core, and all that it starts with it. */
	if (has_put(&writer, "OMP_PLACES"))
		PUT_UNLESS_SET(&writer, "OMP_PROC_BIND", "false");
	vector_foreach (nic, &binding->nics)
		if (inputs->settings->nic_variables && nic->name)
			put_nic(&writer, nic);
	put_record(&writer);
	return writer.out_of_memory ? error_no_memory() : 0;
}

size_t variables_sharers(variable_fn get, const struct launch *launch)
{
	size_t sharers;

	return get(RANK_VARIABLE) && strcmp(get(RANK_VARIABLE), rank_text(launch).text) == 0 &&
			       get(SHARERS_VARIABLE) &&
			       text_parse_count(get(SHARERS_VARIABLE), &sharers) ?
		       sharers :
		       0;
}

int variables_read_binding(const struct plan_inputs *inputs, struct gputopo_binding *binding)
{
	const char *devices = inputs->get(DEVICES_VARIABLE),
		   *cpus = inputs->get(RANK_CPUS_VARIABLE);
	const struct gputopo_nic *nic;
	int r = 0;

	binding->sharers = variables_sharers(inputs->get, &inputs->launch);
	if (!binding->sharers || !devices || !cpus)
		return 0;
	/* The record is stale if the program has since narrowed its mask or affinity. */
	gpu_foreach (gpu, &inputs->visible)
		if (text_lists(devices, gpu->accel->id) && gpu->position < 0)
			return 0;
	if (!cpuset_parse_list(cpus, &binding->cpus) ||
	    !cpuset_contains(&inputs->cpus, &binding->cpus)) {
		binding->cpus = inputs->cpus;
		cpuset_intersect(&binding->cpus, &inputs->topology->cpus);
	}
	for (int position = 0; position < (int)inputs->visible.count; position++)
		gpu_foreach (gpu, &inputs->visible)
			if (r == 0 && gpu->position == position &&
			    text_lists(devices, gpu->accel->id))
				r = vector_add(&binding->accels, gpu->accel);
	vector_foreach (nic, &inputs->topology->nics)
		if (r == 0 && text_lists(devices, nic->id))
			r = vector_add(&binding->nics, nic);
	binding->launch = inputs->launch;
	binding->is_inherited = true;
	return r < 0 ? r : 1;
}
