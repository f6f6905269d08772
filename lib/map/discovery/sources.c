/* SPDX-License-Identifier: MIT */
#include "lib/map/discovery/sources.h"

#include <fcntl.h>
#include <stdio.h>

#include "backends/describe.h"
#include "lib/base/error.h"
#include "lib/map/discovery/access.h"
#include "sysfs-probe/headroom.h"
#include "sysfs-probe/probe.h"
#include "udev/live.h"

typedef int (*describe_fn)(struct gputopo_topology *topology);

static const struct {
	const char *name;
	describe_fn describe; /* NULL if it is not in this build */
} sources[SOURCES] = {
#ifdef HAVE_NVML
	[SOURCE_NVML].describe = nvml_describe,
#endif
#ifdef HAVE_CUDA
	[SOURCE_CUDA].describe = cuda_describe,
#endif
#ifdef HAVE_OPENCL
	[SOURCE_OPENCL].describe = opencl_describe,
#endif
	[SOURCE_DRM].describe = drm_describe,
	[SOURCE_ACCESS].describe = access_describe,
	[SOURCE_NVML].name = "NVML",
	[SOURCE_DRM].name = "DRM",
	[SOURCE_CUDA].name = "CUDA",
	[SOURCE_OPENCL].name = "OpenCL",
	[SOURCE_ACCESS].name = "access",
};

const char *source_name(enum source source)
{
	return sources[source].name;
}

bool source_is_built(enum source source)
{
	return sources[source].describe;
}

/* With the lock held. */
static void run(struct gputopo_topology *topology, enum source source, describe_fn describe)
{
	const struct gputopo_accel *accel;
	char *problem;
	int r;

	if (!(topology->may_start & ~topology->started & 1U << source))
		return;
	topology->started |= 1U << source;
	r = describe ? describe(topology) : error_set(-ENOTSUP, "this build is without it");
	vector_foreach (accel, &topology->accels)
		if (r == 0 && accel->descriptors[source].out_of_memory)
			r = error_no_memory();
	if (r < 0 && asprintf(&problem, "%s: %s", sources[source].name, error_message()) >= 0 &&
	    vector_push(&topology->problems, problem) < 0)
		free(problem);
}

/* A runtime names a MIG instance by its UUID, which only NVML ties to the instance. */
static void run_nvml_for_mig(struct gputopo_topology *topology)
{
	const struct gputopo_accel *accel;

	vector_foreach (accel, &topology->accels)
		if (accel_is_mig(accel))
			run(topology, SOURCE_NVML, sources[SOURCE_NVML].describe);
}

/* With the lock held. */
static void run_for_visible_gpus(struct gputopo_topology *topology, bool order_matters)
{
	if (visible_gpus_need_nvml(topology, mask_variable))
		run(topology, SOURCE_NVML, sources[SOURCE_NVML].describe);
	if (order_matters && visible_gpus_need_cuda(topology, mask_variable))
		run(topology, SOURCE_CUDA, sources[SOURCE_CUDA].describe);
}

void sources_start_for_visible_gpus(struct gputopo_topology *topology, bool order_matters)
{
	FORK_SAFE_LOCKED(&topology->lock);

	run_for_visible_gpus(topology, order_matters);
}

static void start(struct gputopo_topology *topology, enum source source)
{
	FORK_SAFE_LOCKED(&topology->lock);

	if (source == SOURCE_CUDA || source == SOURCE_OPENCL)
		run_nvml_for_mig(topology);
	if (source == SOURCE_ACCESS)
		run_for_visible_gpus(topology, getenv(CUDA_MASK));
	run(topology, source, sources[source].describe);
}

const struct descriptor *source_ask(const struct gputopo_accel *accel, enum source source)
{
	static const struct descriptor empty;

	if ((source == SOURCE_NVML || source == SOURCE_CUDA) &&
	    !accel_is_from(accel, PCI_VENDOR_NVIDIA))
		return &empty;
	if (source != SOURCE_LOADED)
		start(accel->topology, source);
	return &accel->descriptors[source];
}

void source_add_opencl_devices(struct gputopo_topology *topology)
{
	run_nvml_for_mig(topology);
#ifdef HAVE_OPENCL
	run(topology, SOURCE_OPENCL, opencl_describe_and_add);
#endif
}

int64_t source_available_memory(const struct gputopo_accel *accel)
{
	AUTO_CLOSE int root = -1;

	if (!accel->topology->may_start)
		return UNKNOWN;
	if (accel->type == GPUTOPO_ACCEL_CPU)
		return (int64_t)headroom_now().bytes;
#ifdef HAVE_NVML
	if (source_ask(accel, SOURCE_NVML)->values[GPUTOPO_FIELD_NVML_INDEX].known)
		return nvml_available_memory(accel);
#endif
	if (!accel->pci || accel->partition >= 0)
		return UNKNOWN;
	root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return probe_available_memory(root, accel->pci);
}
