/* SPDX-License-Identifier: MIT */
/* The generator's pinned allocations, and all that a program can ask or do of one. */
#include <sys/wait.h>

#include "tests/preload/world.h"

/* All that do not differ from run to run. An address is printed as an offset. */
static void log_attributes(struct world *world, char *base, size_t offset)
{
	CUpointer_attribute names[] = { CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
					CU_POINTER_ATTRIBUTE_HOST_POINTER,
					CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
					CU_POINTER_ATTRIBUTE_CONTEXT,
					CU_POINTER_ATTRIBUTE_RANGE_SIZE,
					CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
					CU_POINTER_ATTRIBUTE_IS_MANAGED,
					CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
					CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
					CU_POINTER_ATTRIBUTE_MAPPED,
					CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
					CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
					CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE };
	unsigned int flags = 0;
	const CUresult result = REACH(world, cuMemHostGetFlags, "", 2030)(&flags, base + offset);

	fprintf(world->log, ", flags %d %u, attributes", result, flags);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		uint64_t value = 0;

		MUST(cuPointerGetAttributes(1, &names[i], &(void *){ &value },
					    (uintptr_t)base + offset));
		if (value && i <= 3)
			value -= i < 3 ? (uintptr_t)base : (uintptr_t)world->context;
		fprintf(world->log, " %zx", (size_t)value);
	}
}

static void misuse(struct world *world, char *base, size_t size)
{
	FILE *log = world->log;

	fprintf(log, ", register %d", REACH(world, cuMemHostRegister, "_v2", 6050)(base, size, 0));
	fprintf(log, " %d", cuMemHostRegister(base + size / 2, 1, 0));
	fprintf(log, ", unregister %d", REACH(world, cuMemHostUnregister, "", 4000)(base));
	fprintf(log, " %d", cuMemHostUnregister(base + size / 2));
	fprintf(log, ", free %d", cuMemFreeHost(base + size / 2));
	fprintf(log, " %d", cuMemFreeHost(world->half_pinned + ROOM / 2));
	fprintf(log, " %d", cuMemFreeHost(world->pageable));
	fprintf(log, ", too long %d", cuMemcpyHtoD(world->plain, base, size + 8));
}

/* The child reads what the parent wrote, and the parent and the GPU read what the child writes. */
static void share_with_child(struct world *world, char *base, size_t size)
{
	pid_t child;
	int status;

	memset(base, 1, size);
	child = fork();
	if (child == 0) {
		const char seen = base[size - 1];

		memset(base, 2, size);
		_exit(seen);
	}
	EXPECT(waitpid(child, &status, 0) == child);
	MUST(cuMemcpyHtoD(world->plain, base, size));
	MUST(cuMemcpyDtoH(world->readback, world->plain, size));
	fprintf(world->log, ", child %x, then %d %d", status, base[size - 1], world->readback[0]);
}

static void free_behind_work(struct world *world, char *base, size_t size)
{
	CUstream stream = world->streams[choose(world, STREAMS)];

	dawdle(world, stream);
	MUST(cuMemcpyDtoHAsync(base, world->plain, size, stream));
	if (!choose(world, 4))
		MUST(cuCtxSetCurrent(NULL));
	fprintf(world->log, ", freed %d", REACH(world, cuMemFreeHost, "", 2000)(base));
	/* A small one may be cut from a block that stays, and then nothing need wait. */
	if (size >= 2 * MIB)
		fprintf(world->log, " after the work %d", world->has_dawdled);
	MUST(cuCtxSetCurrent(world->context));
	MUST(cuCtxSynchronize());
	if (world->is_alone)
		fprintf(world->log, ", again %d", cuMemFreeHost(base));
}

void step_pinned(struct world *world)
{
	static const size_t sizes[] = { 0, 4096, 2 * MIB, 2 * MIB + 1, 5 * MIB + 100, 8 * MIB };
	static const unsigned int all_flags[] = { 0, 0, 1, 2, 3, 4, 7, 64 };
	const size_t size = sizes[choose(world, ARRAY_SIZE(sizes))];
	const unsigned int flags = all_flags[choose(world, ARRAY_SIZE(all_flags))];
	void *base = NULL;
	const CUresult result = !flags && choose(world, 2) ?
					REACH(world, cuMemAllocHost, "_v2", 3020)(&base, size) :
					REACH(world, cuMemHostAlloc, "", 2020)(&base, size, flags);

	fprintf(world->log, "pin %zu flags %u: %d", size, flags, result);
	if (result != CUDA_SUCCESS || !size)
		return;
	if (!(flags & CU_MEMHOSTALLOC_WRITECOMBINED))
		log_attributes(world, base, choose(world, size));
	misuse(world, base, size);
	share_with_child(world, base, size);
	free_behind_work(world, base, size);
}
