/* SPDX-License-Identifier: MIT */
#include <stdio.h>

#include "tests/multi-gpu/suites.h"

void start_machine(const char *fixture, const char *more_settings)
{
	AUTO_FREE char *settings = NULL;
	const struct gputopo_accel *accel;
	char gpus[256] = "";
	size_t used = 0;

	ck_assert_int_gt(asprintf(&settings, "topology=%s/tests/fixtures/%s,%s", getenv("srcdir"),
				  fixture, more_settings),
			 0);
	rig_new_context(settings);
	gputopo_foreach (accel, gputopo_get_topology(rig.context), accel)
		if (accel->pci)
			used += (size_t)snprintf(gpus + used, sizeof(gpus) - used, "%s,",
						 accel->pci->address_text);
	setenv("FAKE_CUDA_GPUS", gpus, 1);
	setenv("FAKE_CUDA_MIB", "128", 1);
}

struct gputopo_device *gpu(int index)
{
	struct gputopo_device *device;

	OK(gputopo_device_open_index(rig.context, "cuda", index, &device));
	return device;
}

void sometimes_fail(unsigned int *state)
{
	if (rand_r(state) % 8 == 0)
		fake_cuda_fail(NULL, 1 + rand_r(state) % 40);
}
