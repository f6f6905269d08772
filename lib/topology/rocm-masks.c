/* SPDX-License-Identifier: MIT */
#include "lib/topology/rocm-masks.h"

#include <strings.h>

#include "lib/topology/builder.h"

struct gpu_list {
	const struct gputopo_accel *gpus[ACCELS_MAX];
	size_t count;
};

static int position(const struct gpu_list *list, const struct gputopo_accel *gpu)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->gpus[i] == gpu)
			return (int)i;
	return UNKNOWN;
}

/* An index, or a start of a UUID that only one has. NULL if it is neither. */
static const struct gputopo_accel *find(const struct gpu_list *list, const char *entry,
					size_t length, int base)
{
	const struct gputopo_accel *found = NULL;
	char *end;
	unsigned long index = strtoul(entry, &end, base);

	if (length && end == entry + length)
		return index < list->count ? list->gpus[index] : NULL;
	for (size_t i = 0; length > strlen("GPU-") && i < list->count; i++) {
		const char *uuid =
			list->gpus[i]->descriptors[SOURCE_LOADED].values[GPUTOPO_FIELD_UUID].text;

		if (!uuid || strncasecmp(uuid, entry, length) != 0)
			continue;
		if (found)
			return NULL;
		found = list->gpus[i];
	}
	return found;
}

/* A bad entry ends the list. So does a repeat for ROCr, which HIP skips. */
static void apply(struct gpu_list *list, const char *mask, bool is_rocr)
{
	const struct gpu_list before = *list;

	for (list->count = 0; *mask; mask += *mask == ',') {
		const char *entry = mask + strspn(mask, " ");
		const struct gputopo_accel *gpu =
			find(&before, entry, strcspn(entry, ", "), is_rocr ? 0 : 10);

		if (!gpu || (is_rocr && position(list, gpu) >= 0))
			return;
		if (position(list, gpu) < 0)
			list->gpus[list->count++] = gpu;
		mask += strcspn(mask, ",");
	}
}

int rocm_hip_index(const struct gputopo_accel *accel, struct rocm_masks masks,
		   const char **variable)
{
	const char *second = masks.hip && *masks.hip ? masks.hip : masks.cuda;
	struct gpu_list list = { .count = 0 };
	const struct gputopo_accel *other;

	for (int64_t index = 0; list.count == (size_t)index && index < ACCELS_MAX; index++)
		vector_foreach (other, &accel->topology->accels)
			if (list.count == (size_t)index &&
			    descriptor_number(&other->descriptors[SOURCE_LOADED],
					      GPUTOPO_FIELD_ROCM_INDEX) == index)
				list.gpus[list.count++] = other;
	*variable = "ROCR_VISIBLE_DEVICES";
	if (masks.rocr)
		apply(&list, masks.rocr, true);
	if (position(&list, accel) >= 0 && second && *second) {
		*variable = second == masks.hip ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
		apply(&list, second, false);
	}
	return position(&list, accel);
}
