/* SPDX-License-Identifier: MIT */
/* Device memory that outlives a step, so that a sleep at any moment has bytes to lose. */
#include "tests/preload/world.h"

#define GRANULE (2 * MIB)

static CUmemAllocationProp kind_for(const struct world *world)
{
	return (CUmemAllocationProp){ .type = CU_MEM_ALLOCATION_TYPE_PINNED,
				      .location = { CU_MEM_LOCATION_TYPE_DEVICE, world->device } };
}

static void map(struct world *world, CUdeviceptr address, const struct kept *kept, bool may_write)
{
	const CUmemAccessDesc access = { kind_for(world).location,
					 may_write ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE :
						     CU_MEM_ACCESS_FLAGS_PROT_READ };

	MUST(REACH(world, cuMemMap, "", 10020)(address, kept->size, 0, kept->handle, 0));
	MUST(REACH(world, cuMemSetAccess, "", 10020)(address, kept->size, &access, 1));
}

/* It is mapped twice, and is read through the mapping that it is not written through. */
static void make_mapped(struct world *world, struct kept *kept)
{
	const CUmemAllocationProp kind = kind_for(world);

	kept->size = (1 + choose(world, 2)) * GRANULE;
	MUST(REACH(world, cuMemCreate, "", 10020)(&kept->handle, kept->size, &kind, 0));
	MUST(cuMemAddressReserve(&kept->to_read, 2 * kept->size, 0, 0, 0));
	kept->to_write = kept->to_read + kept->size;
	map(world, kept->to_read, kept, choose(world, 2));
	map(world, kept->to_write, kept, true);
}

static void make_allocated(struct world *world, struct kept *kept)
{
	static const size_t limits[] = { 100, 5000, 300 * KIB, MIB, 5 * MIB };

	kept->size = 1 + choose(world, limits[choose(world, ARRAY_SIZE(limits))]);
	MUST(REACH(world, cuMemAlloc, "_v2", 3020)(&kept->to_write, kept->size));
	kept->to_read = kept->to_write;
}

static void write_to(struct world *world, const struct kept *kept)
{
	memset(world->readback, 0, kept->size);
	fill_with_noise(world->readback, choose(world, 2) ? kept->size : kept->size / 8,
			choose(world, RAND_MAX));
	MUST(cuMemcpyHtoD(kept->to_write, world->readback, kept->size));
}

static void describe(struct world *world, const struct kept *kept)
{
	CUpointer_attribute names[] = { CU_POINTER_ATTRIBUTE_CONTEXT,
					CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
					CU_POINTER_ATTRIBUTE_RANGE_SIZE };
	const CUdeviceptr inside = kept->to_read + choose(world, kept->size);
	CUdeviceptr start = 0, base = 0;
	CUcontext context = NULL;
	size_t size = 0, length = 0;
	void *values[] = { &context, &start, &size };

	MUST(cuPointerGetAttributes(ARRAY_SIZE(names), names, values, inside));
	MUST(cuMemGetAddressRange(&base, &length, inside));
	fprintf(world->log, " context %d range %lld+%zu %lld+%zu", context == world->context,
		(long long)(start - kept->to_read), size, (long long)(base - kept->to_read),
		length);
}

static void end(struct world *world, struct kept *kept)
{
	if (kept->to_read == kept->to_write) {
		fprintf(world->log, " inside %d", cuMemFree(kept->to_read + 1));
		MUST(REACH(world, cuMemFree, "_v2", 3020)(kept->to_read));
	} else {
		MUST(REACH(world, cuMemUnmap, "", 10020)(kept->to_read, kept->size));
		MUST(REACH(world, cuMemRelease, "", 10020)(kept->handle));
		MUST(cuMemUnmap(kept->to_write, kept->size));
		MUST(cuMemAddressFree(kept->to_read, 2 * kept->size));
	}
	*kept = (struct kept){ 0 };
}

void step_memory(struct world *world)
{
	struct kept *kept = &world->kept[choose(world, ARRAY_SIZE(world->kept))];
	CUstream stream = world->streams[choose(world, STREAMS)];

	if (!kept->size) {
		(choose(world, 4) ? make_allocated : make_mapped)(world, kept);
		write_to(world, kept);
	}
	dawdle(world, stream);
	MUST(cuMemsetD8Async(kept->to_write, (unsigned char)choose(world, 256),
			     divide_up(kept->size, 1 + choose(world, 64)), stream));
	describe(world, kept);
	/* A free has to wait for that work by itself. */
	if (kept->to_read == kept->to_write && kept->size > 1 && !choose(world, 4)) {
		end(world, kept);
		fprintf(world->log, " waited %d; ", world->has_dawdled);
		return;
	}
	MUST(cuStreamSynchronize(stream));
	MUST(cuMemcpyDtoH(world->readback, kept->to_read, kept->size));
	fprintf(world->log, " kept %zx", (size_t)checksum(world->readback, kept->size));
	if (kept->size > 1 && !choose(world, 6))
		end(world, kept);
	fputs("; ", world->log);
}
