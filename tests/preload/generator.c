/* SPDX-License-Identifier: MIT */
/*
 * generator SEED STEPS THREADS [memory]: makes driver calls, valid and not, and prints every return
 * code and a checksum of every buffer. What it prints depends only on its arguments and on the
 * driver. With the last argument, each step also allocates, maps, changes or frees device memory.
 */
#include "tests/preload/world.h"

#define THREADS_MAX 16

static size_t steps;
static bool keeps_memory;

size_t choose(struct world *world, size_t count)
{
	return (size_t)rand_r(&world->seed) % count;
}

uint64_t checksum(const void *memory, size_t size)
{
	const uint64_t *words = memory;
	uint64_t sum = 0;

	for (size_t i = 0; i < size / sizeof(*words); i++)
		sum += words[i] * (2 * i + 1);
	return sum;
}

static void sleep_and_tell(void *world)
{
	usleep(4000);
	((struct world *)world)->has_dawdled = true;
}

void dawdle(struct world *world, CUstream stream)
{
	world->has_dawdled = false;
	MUST(cuLaunchHostFunc(stream, sleep_and_tell, world));
}

uintptr_t reach(struct world *world, uintptr_t linked, const char *name, const char *suffix,
		int version)
{
	const bool is_per_thread = strstr(suffix, "_pt");
	char export[64];

	switch (choose(world, is_per_thread ? 2 : 3)) {
	case 0:
		return look_up(world->library, name, is_per_thread ? 7000 : version,
			       is_per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0);
	case 1:
		snprintf(export, sizeof(export), "%s%s", name, suffix);
		return (uintptr_t)dlsym(world->library, export);
	default:
		return linked;
	}
}

static void map_with_hole(struct world *world)
{
	const CUmemAllocationProp kind = { .type = CU_MEM_ALLOCATION_TYPE_PINNED,
					   .location = { CU_MEM_LOCATION_TYPE_DEVICE,
							 world->device } };
	const CUmemAccessDesc access = { kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE };

	MUST(cuMemAddressReserve(&world->mapped, 8 * MAPPING, 0, 0, 0));
	for (size_t at = 0; at < 2 * MAPPING; at += MAPPING) {
		CUmemGenericAllocationHandle handle;

		MUST(cuMemCreate(&handle, MAPPING, &kind, 0));
		MUST(cuMemMap(world->mapped + at, MAPPING, 0, handle, 0));
		MUST(cuMemSetAccess(world->mapped + at, MAPPING, &access, 1));
		MUST(cuMemRelease(handle));
		MUST(cuMemsetD8Async(world->mapped + at, 0, MAPPING, NULL));
	}
}

static void set_up(struct world *world)
{
	__typeof__(cuMemAllocAsync) *from_pool =
		FIND(world->library, cuMemAllocAsync, "cuMemAllocAsync");

	MUST(REACH(world, cuDevicePrimaryCtxRetain, "", 7000)(&world->context, world->device));
	MUST(cuCtxSetCurrent(world->context));
	memset(world->kept, 0, sizeof(world->kept));
	world->streams[LEGACY] = CU_STREAM_LEGACY;
	world->streams[PER_THREAD] = CU_STREAM_PER_THREAD;
	for (int i = BLOCKING; i < STREAMS; i++)
		MUST(cuStreamCreate(&world->streams[i], i == NON_BLOCKING));
	MUST(cuEventCreate(&world->event, CU_EVENT_DISABLE_TIMING));
	MUST(cuMemAlloc(&world->plain, ROOM));
	MUST(cuMemsetD8Async(world->plain, 0, ROOM, NULL));
	map_with_hole(world);
	if (from_pool) {
		MUST(from_pool(&world->pooled, ROOM, NULL));
		MUST(cuMemsetD8Async(world->pooled, 0, ROOM, NULL));
	}
	/* Only on the fake driver: it can hang a shared GPU. */
	if (dlsym(world->library, "fake_cuda_objects"))
		MUST(cuMemAllocManaged(&world->managed, ROOM, CU_MEM_ATTACH_GLOBAL));
	MUST(cuMemAllocHost((void **)&world->pinned, ROOM));
	MUST(cuMemAllocHost((void **)&world->readback, ROOM));
	MUST(cuMemHostRegister(world->half_pinned + ROOM / 2, ROOM / 4, 0));
	MUST(cuCtxSynchronize());
}

static void destroy_streams(struct world *world)
{
	for (int i = BLOCKING; i < STREAMS; i++)
		MUST(cuStreamDestroy(world->streams[i]));
	MUST(cuEventDestroy(world->event));
}

/* The context ends with its memory still allocated, by a reset or by its last release. */
static void step_end_context(struct world *world)
{
	const bool resets = choose(world, 2);
	unsigned int flags;
	int is_active;

	destroy_streams(world);
	if (resets)
		MUST(REACH(world, cuDevicePrimaryCtxReset, "_v2", 11000)(world->device));
	else
		MUST(REACH(world, cuDevicePrimaryCtxRelease, "_v2", 11000)(world->device));
	MUST(cuDevicePrimaryCtxGetState(world->device, &flags, &is_active));
	fprintf(world->log, "%s: active %d", resets ? "reset" : "release", is_active);
	fprintf(world->log, ", copy %d", cuMemcpyHtoD(world->plain, world->pageable, 4 * MIB));
	fprintf(world->log, ", alloc %d", cuMemAllocHost((void **)&world->readback, 4 * MIB));
	if (resets)
		MUST(cuDevicePrimaryCtxRelease(world->device));
	set_up(world);
}

static void *run(void *data)
{
	struct world *world = data;

	world->pageable = new_pageable(ROOM);
	world->half_pinned = new_pageable(ROOM);
	set_up(world);
	for (size_t step = 0; step < steps; step++) {
		const size_t kind = choose(world, world->is_alone ? 50 : 45);

		fprintf(world->log, "%zu ", step);
		if (keeps_memory)
			step_memory(world);
		if (kind < 40)
			step_copy(world);
		else if (kind < 45)
			step_pinned(world);
		else if (kind < 48)
			step_capture(world);
		else if (kind == 48)
			step_other_context(world);
		else
			step_end_context(world);
		fputc('\n', world->log);
	}
	destroy_streams(world);
	return NULL;
}

int main(int argc, char **argv)
{
	static struct world worlds[THREADS_MAX];
	const size_t count = argc == 4 || argc == 5 ? strtoul(argv[3], NULL, 10) : 0;
	pthread_t threads[THREADS_MAX];
	int gpus;

	EXPECT(count >= 1 && count <= THREADS_MAX);
	steps = strtoul(argv[2], NULL, 10);
	keeps_memory = argc == 5;
	setvbuf(stdout, NULL, _IONBF, 0);
	MUST(cuInit(0));
	MUST(cuDeviceGetCount(&gpus));
	for (size_t i = 0; i < count; i++) {
		worlds[i] = (struct world){
			(unsigned int)(strtoul(argv[1], NULL, 10) * THREADS_MAX + i), count == 1,
			i ? tmpfile() : stdout, dlopen("libcuda.so.1", RTLD_NOW), (int)i % gpus
		};
		EXPECT(worlds[i].log && pthread_create(&threads[i], NULL, run, &worlds[i]) == 0);
	}
	for (size_t i = 0; i < count; i++) {
		char line[512];

		pthread_join(threads[i], NULL);
		if (!i)
			continue;
		for (rewind(worlds[i].log); fgets(line, sizeof(line), worlds[i].log);)
			fputs(line, stdout);
		fclose(worlds[i].log);
	}
	return 0;
}
