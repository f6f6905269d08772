/* SPDX-License-Identifier: MIT */
#include "lib/access.h"

#include <fcntl.h>

#include "lib/base/text.h"
#include "lib/topology/rocm-masks.h"

#define CUDA_MASK "CUDA_VISIBLE_DEVICES"
#define REFUSE(verdict, ...) descriptor_format(verdict, GPUTOPO_FIELD_UNUSABLE_REASON, __VA_ARGS__)

static bool is_masked_by_cuda(const struct gputopo_accel *accel)
{
	return accel_is_from(accel, PCI_VENDOR_NVIDIA) &&
	       (getenv(CUDA_MASK) || accel->partition >= 0);
}

bool access_needs_cuda(const struct gputopo_topology *topology)
{
	const struct gputopo_accel *accel;

	vector_foreach (accel, &topology->accels)
		if (is_masked_by_cuda(accel))
			return true;
	return false;
}

/* A card's files under /dev/dri are for its screen, but for the render node of one not NVIDIA's. */
static bool is_needed(const struct gputopo_accel *accel, const char *file)
{
	if (!text_starts_with(file, "/dev/dri/"))
		return true;
	return strstr(file, "renderD") && !accel_is_from(accel, PCI_VENDOR_NVIDIA);
}

/* Not open(), which would start the card. The device cgroup answers this too, with EPERM. */
static void check_files(const struct gputopo_accel *accel, struct descriptor *verdict)
{
	const char *file;
	bool any = false;

	vector_foreach (file, &accel->descriptors[SOURCE_LOADED].device_files) {
		if (!is_needed(accel, file))
			continue;
		any = true;
		if (faccessat(AT_FDCWD, file, R_OK | W_OK, 0) == 0)
			continue;
		if (errno == EPERM)
			REFUSE(verdict,
			       "the job's device cgroup forbids %s; ask the scheduler for this GPU",
			       file);
		else if (errno == ENOENT)
			REFUSE(verdict, "%s does not exist; pass it to the container", file);
		else
			REFUSE(verdict, "this user may not open %s; join its group", file);
	}
	if (!any)
		REFUSE(verdict, "its driver, %s, offers this process no device file for it",
		       accel->pci->driver);
}

/* Whether there is a verdict. */
static bool check_masks(const struct gputopo_accel *accel, struct descriptor *verdict)
{
	const struct rocm_masks masks = { getenv("ROCR_VISIBLE_DEVICES"),
					  getenv("HIP_VISIBLE_DEVICES"), getenv(CUDA_MASK) };
	const char *variable;

	if (accel->descriptors[SOURCE_LOADED].values[GPUTOPO_FIELD_ROCM_INDEX].known) {
		descriptor_set_number(verdict, GPUTOPO_FIELD_HIP_INDEX,
				      rocm_hip_index(accel, masks, &variable));
		if (!verdict->values[GPUTOPO_FIELD_HIP_INDEX].known)
			REFUSE(verdict, "%s leaves it out", variable);
	}
	if (!is_masked_by_cuda(accel) ||
	    accel->descriptors[SOURCE_CUDA].values[GPUTOPO_FIELD_CUDA_INDEX].known)
		return true;
	if (!(accel->topology->started & 1U << SOURCE_CUDA))
		return false;
	REFUSE(verdict, "CUDA does not offer it; check " CUDA_MASK);
	return true;
}

int access_describe(struct gputopo_topology *topology)
{
	struct gputopo_accel *accel;

	vector_foreach (accel, &topology->accels) {
		struct descriptor *verdict = &accel->descriptors[SOURCE_ACCESS];
		const struct value *reason = &verdict->values[GPUTOPO_FIELD_UNUSABLE_REASON];
		bool is_known = check_masks(accel, verdict);

		/* The more basic reason replaces the other. */
		if (accel->pci && !accel->pci->driver)
			REFUSE(verdict, "no kernel driver is bound to it; install or load one");
		else if (accel->pci)
			check_files(accel, verdict);
		if (is_known || reason->known)
			descriptor_set_number(verdict, GPUTOPO_FIELD_USABLE, !reason->known);
	}
	return 0;
}
