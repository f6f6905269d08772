/* SPDX-License-Identifier: MIT */
/*
 * whoami none|zero|local|bind: a rank's program, which prints as JSON where it finds itself. It
 * takes no GPU, CUDA's device 0, the device of its local rank, or what gputopo_bind_rank() gives.
 */
#include <err.h>
#include <stdio.h>

#include "lib/base/pages.h"
#include "lib/map/binding/plan-inputs.h"

static void check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", gputopo_error_message());
}

static void *wait_for_ever(void *data)
{
	pause();
	return NULL;
}

static void print_place(pthread_t other)
{
	const char *comma = "";
	struct cpuset cpus, others;
	void *pages;

	check(cpuset_of_thread(&cpus));
	pthread_getaffinity_np(other, sizeof(others), (cpu_set_t *)&others);
	check(pages_map(MIB, UNKNOWN, &pages));
	printf("\"pages\": %d, \"threads_agree\": %s, \"cpus\": [",
	       pages_locate(memset(pages, 1, MIB), MIB),
	       memcmp(&cpus, &others, sizeof(cpus)) ? "false" : "true");
	cpuset_foreach (cpu, &cpus) {
		printf("%s%d", comma, cpu);
		comma = ",";
	}
	puts("]}");
}

int main(int argc, char **argv)
{
	const char *way = argc > 1 ? argv[1] : "none", *mask = getenv(CUDA_MASK), *gpu, *nic;
	struct gputopo_device *device = NULL;
	struct gputopo *context;
	struct launch launch;
	pthread_t other;

	if (pthread_create(&other, NULL, wait_for_ever, NULL) != 0)
		return EXIT_FAILURE;
	check(launch_read(process_variable, &launch));
	check(gputopo_new(NULL, &context));
	if (strcmp(way, "bind") == 0)
		check(gputopo_bind_rank(context, 0, getenv("FAKE_CUDA_GPUS") ? &device : NULL));
	else if (strcmp(way, "none") != 0)
		check(gputopo_device_open_index(context, "cuda", *way == 'z' ? 0 : (int)launch.rank,
						&device));
	if (mask != getenv(CUDA_MASK))
		errx(EXIT_FAILURE, "the environment has changed");
	gpu = gputopo_device_get_id(device);
	nic = gputopo_nic_get_id(gputopo_binding_get_nic(gputopo_get_binding(context), 0));
	printf("{\"rank\": %zu, \"gpu\": \"%s\", \"nic\": \"%s\", ", launch.rank, gpu ? gpu : "",
	       nic ? nic : "");
	print_place(other);
	gputopo_free(context);
	return 0;
}
