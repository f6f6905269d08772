/* SPDX-License-Identifier: MIT */
/* Slurm's gres.conf. */
#include <ctype.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/map/cluster/plan.h"
#include "lib/map/topology/path.h"
#include "tools/export/export.h"

#define FIRST_RENDER_NODE 128

struct type {
	char text[64];
};

/* Slurm wants a part of the name that it detects, in which spaces are underscores. */
static struct type type_of(const struct gputopo_accel *gpu)
{
	const char *name = gputopo_accel_get_text(gpu, GPUTOPO_FIELD_NAME);
	struct type type = { "" };
	size_t length = 0;

	for (; name && length < sizeof(type.text) - 1 && *name > 0 &&
	       (isalnum(*name) || strchr(" -_.", *name));
	     name++)
		type.text[length++] = (char)(*name == ' ' ? '_' : tolower(*name));
	while (length && type.text[length - 1] == '_')
		type.text[--length] = '\0';
	return type;
}

static bool is_gres_file(const struct gputopo_accel *gpu, const char *file)
{
	if (file[strspn(file, "abcdefghijklmnopqrstuvwxyzD0123456789/-_")])
		return false;
	if (accel_is_from(gpu, PCI_VENDOR_NVIDIA))
		return text_starts_with(file, "/dev/nvidia");
	return text_starts_with(file, "/dev/dri/renderD") || text_starts_with(file, "/dev/accel");
}

/* Whether they are known. If not, it numbers the vendor's GPUs in PCI order. */
static bool print_files(const struct gputopo_accel *gpu, size_t index)
{
	const char *file, *key = gpu->partition >= 0 && accel_is_from(gpu, PCI_VENDOR_NVIDIA) ?
					 " MultipleFiles=" :
					 " File=";
	bool any = false;
	size_t number = 0;

	for (size_t i = 0; (file = gputopo_accel_get_device_file(gpu, i)); i++) {
		if (is_gres_file(gpu, file) && (!any || key[1] == 'M'))
			printf("%s%s", any ? "," : key, file);
		any |= is_gres_file(gpu, file);
	}
	for (size_t i = 0; i < index; i++)
		number += accel_is_from(gpu->topology->accels.items[i], gpu->pci->vendor_id);
	if (!any && accel_is_from(gpu, PCI_VENDOR_NVIDIA))
		printf(" File=/dev/nvidia%zu", number);
	else if (!any)
		printf(" File=/dev/dri/renderD%zu", FIRST_RENDER_NODE + number);
	return any;
}

struct socket {
	int package, first_cpu;
	size_t cores;
	bool is_near;
};

static int by_first_cpu(const void *a, const void *b)
{
	return ((const struct socket *)a)->first_cpu - ((const struct socket *)b)->first_cpu;
}

/* Slurm counts cores socket by socket, without their threads, and wants whole sockets. */
static int print_cores(const struct gputopo_topology *topology, const struct gputopo_accel *gpu)
{
	AUTO_FREE struct socket *sockets = calloc(topology->cores.count + 1, sizeof(*sockets));
	const struct cpuset near = accel_near_cpus(gpu);
	AUTO_FREE char *list = NULL;
	const struct gputopo_core *core;
	struct cpuset numbers = { 0 };
	size_t count = 0;
	int number = 0;

	if (!sockets)
		return error_no_memory();
	vector_foreach (core, &topology->cores) {
		const int cpu = (int)strtol(core->cpu_list, NULL, 10);
		struct socket *socket = sockets;

		while (socket < sockets + count && socket->package != core->package)
			socket++;
		if (socket == sockets + count)
			sockets[count++] = (struct socket){ core->package, cpu };
		socket->first_cpu = cpu < socket->first_cpu ? cpu : socket->first_cpu;
		socket->is_near |= cpuset_has(&near, cpu);
		socket->cores++;
	}
	qsort(sockets, count, sizeof(*sockets), by_first_cpu);
	for (size_t i = 0; i < count; i++)
		for (size_t each = 0; each < sockets[i].cores; each++, number++)
			if (sockets[i].is_near)
				cpuset_add(&numbers, number);
	if (cpuset_format(&numbers, &list) < 0)
		return -ENOMEM;
	if (*list && gpu->numa_node != UNKNOWN)
		printf(" Cores=%s", list);
	return 0;
}

static void print_links(const struct gputopo_topology *topology, const struct gputopo_accel *gpu)
{
	const struct gputopo_accel *other;

	vector_foreach (other, &topology->accels) {
		struct gputopo_path path;

		if (!other->pci)
			break;
		path = path_between(topology, end_of_accel(gpu), end_of_accel(other));
		printf("%s%d", other_index ? "," : " Links=",
		       other == gpu   ? -1 :
		       !path.fabric   ? 0 :
		       path.links > 0 ? path.links :
					1);
	}
}

static const char *flags_of(const struct gputopo_accel *gpu)
{
	if (accel_is_from(gpu, PCI_VENDOR_NVIDIA))
		return "nvidia_gpu_env";
	if (accel_is_from(gpu, PCI_VENDOR_AMD))
		return "amd_gpu_env";
	return accel_is_from(gpu, PCI_VENDOR_INTEL) ? "intel_gpu_env" : "opencl_env";
}

static size_t count_of_type(const struct gputopo_topology *topology, const struct type *type,
			    size_t before)
{
	const struct gputopo_accel *gpu;
	size_t count = 0;

	vector_foreach (gpu, &topology->accels)
		count += gpu->pci && gpu_index < before &&
			 strcmp(type_of(gpu).text, type->text) == 0;
	return count;
}

int export_gres(const struct gputopo_topology *topology, const char *node)
{
	const struct gputopo_accel *gpu = topology->accels.items[0];
	bool all_known = true, has_types;
	int r = 0;

	if (!gpu->pci)
		return error_set(-ENODEV, "the machine has no GPU, so it needs no gres.conf");
	/* Slurm takes a type for all, or for none. */
	has_types = !count_of_type(topology, &(struct type){ "" }, SIZE_MAX);
	fputs("# For slurm.conf: Gres=", stdout);
	vector_foreach (gpu, &topology->accels) {
		const struct type type = type_of(gpu);

		if (gpu->pci && has_types && !count_of_type(topology, &type, gpu_index))
			printf("%sgpu:%s:%zu", gpu_index ? "," : "", type.text,
			       count_of_type(topology, &type, SIZE_MAX));
		if (!gpu->pci && !has_types)
			printf("gpu:%zu", gpu_index);
		if (!gpu->pci)
			break;
	}
	putchar('\n');
	vector_foreach (gpu, &topology->accels) {
		if (!gpu->pci || r < 0)
			break;
		printf("%s%s%sName=gpu", node ? "NodeName=" : "", node ? node : "",
		       node ? " " : "");
		if (has_types)
			printf(" Type=%s", type_of(gpu).text);
		all_known &= print_files(gpu, gpu_index);
		r = print_cores(topology, gpu);
		print_links(topology, gpu);
		printf(" Flags=%s\n", flags_of(gpu));
	}
	if (!all_known)
		fputs("gpu-topo: warning: some device files are unknown, and were numbered in PCI order; check them on the node\n",
		      stderr);
	return r;
}
