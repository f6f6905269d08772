/* SPDX-License-Identifier: MIT */
/* What one thread of the generator of driver calls owns, and its steps. */
#pragma once

#include <stdatomic.h>

#include "tests/preload/common.h"

#define ROOM (10 * MIB) /* of each buffer */
#define MAPPING (4 * MIB) /* two of them are mapped side by side, and a hole follows */

enum { LEGACY, PER_THREAD, BLOCKING, OTHER_BLOCKING, NON_BLOCKING, STREAMS };

/* Memory that lasts from step to step. It has two addresses if the program mapped it itself. */
struct kept {
	CUdeviceptr to_write, to_read;
	size_t size;
	CUmemGenericAllocationHandle handle;
};

struct world {
	unsigned int seed;
	bool is_alone; /* no other thread would see a capture, a reset, or an address reused */
	FILE *log;
	void *library;

	CUdevice device;
	CUcontext context;
	CUstream streams[STREAMS];
	CUevent event;
	CUdeviceptr plain, mapped, pooled, managed; /* the last two are 0 where there is none */
	char *pageable, *half_pinned, *pinned, *readback;
	struct kept kept[12];
	atomic_bool has_dawdled;
};

size_t choose(struct world *world, size_t count);
uint64_t checksum(const void *memory, size_t size);

/* Holds the stream up for a while, and then sets has_dawdled. */
void dawdle(struct world *world, CUstream stream);

/* A call, by one of the ways to reach it. The suffix is its export's. */
uintptr_t reach(struct world *world, uintptr_t linked, const char *name, const char *suffix,
		int version);

#define REACH(world, name, suffix, version) \
	((__typeof__(name) *)reach(world, (uintptr_t)name, #name, suffix, version))

void step_copy(struct world *world);
void step_capture(struct world *world);
void step_other_context(struct world *world);
void step_memory(struct world *world);
void step_pinned(struct world *world);
