/* SPDX-License-Identifier: MIT */
/* Brings a region's host memory, or its file, up to date. */
#include "lib/mover/region/flush.h"

#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/box-copy.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/coherence.h"
#include "lib/mover/chunk/disk.h"
#include "lib/mover/chunk/host-pages.h"
#include "lib/mover/chunk/packed.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/region/check.h"
#include "lib/mover/region/exit.h"
#include "lib/mover/region/hold.h"

/* This many chunks are on their way while one is waited for. */
#define CHUNKS_AHEAD 8

static int refuse_writer(void)
{
	return error_set(-EBUSY, "a view of the region is held for writing; release it first");
}

int region_check_no_writers(struct gputopo_region *region)
{
	list_foreach (entry, &region->views)
		if (view_is_writing(container_of(entry, struct gputopo_view, entry)))
			return refuse_writer();
	return 0;
}

/* A thread that never stopped writing would keep such a flush from ever ending. */
void region_admit_writer(struct gputopo_region *region)
{
	while (region->flushes || (region->file && exit_is_saving()))
		manager_await(region->manager, &(struct gputopo_event *){ NULL });
}

/* Returns 1 if a view is writing the chunk, and nothing was done. */
static int flush_chunk(struct chunk *chunk, bool is_prefetch, struct gputopo_event **blocking_event)
{
	int r;

	if (chunk_is_being_written(chunk))
		return 1;
	r = chunk_save(chunk, is_prefetch, blocking_event);
	if (r == 0)
		r = fences_passed(&chunk->host_uses.writes, &chunk->box, blocking_event);
	return r < 0 ? r : host_page_write_back(chunk, is_prefetch, blocking_event);
}

static int copy_to_host(const struct chunk *chunk, const struct area *snapshot)
{
	const struct gputopo_region *region = chunk->region;
	const struct area host = chunk_host_area(chunk);
	MANAGER_UNLOCKED(region->manager);

	return area_copy_by_cpu(region->manager->environment, &host, snapshot, &chunk->box);
}

/* Returns -EAGAIN if the snapshot must be retaken, since it may be older than a write-back. */
static int try_snapshot(struct chunk *chunk, const struct area *snapshot,
			struct gputopo_event **blocking_event)
{
	struct gputopo_region *region = chunk->region;
	int r = box_copy_run(&(struct box_copy){ region, NULL, *snapshot }, &chunk->box);

	if (r < 0 || !chunk_is_dirty(chunk))
		return r;
	if (chunk->discarder)
		return -EAGAIN;
	if (!region->file)
		r = chunk_preserve(chunk, true, blocking_event);
	if (r == 0 && !region->file)
		r = chunk_ready_for_host_write(chunk, &chunk->box, blocking_event);
	if (r != 0)
		return r;
	chunk->is_busy = true;
	r = region->file ? disk_write_dirty(chunk, snapshot) : copy_to_host(chunk, snapshot);
	chunk_end_busy(chunk);
	return r;
}

/* A snapshot of the chunk is written, and it stays dirty, since its view may write more. */
static int flush_held_chunk(struct chunk *chunk, struct gputopo_event **blocking_event)
{
	AUTO_FREE char *memory = NULL;
	struct area snapshot;

	if (!chunk_is_dirty(chunk))
		return fences_passed(&chunk->host_uses.writes, &chunk->box, blocking_event);
	if (chunk->discarder && chunk->discarder_hides_writes)
		return error_set(
			-EBUSY,
			"a view that discarded its latest bytes is still held; release that first");
	if (chunk->discarder)
		return 0;
	memory = malloc(chunk->size);
	if (!memory)
		return error_no_memory();
	snapshot = area_packed((struct place){ NULL, memory }, &chunk->box);
	return try_snapshot(chunk, &snapshot, blocking_event);
}

static int flush_on_demand(struct chunk *chunk, enum flush_mode mode)
{
	int r;

	chunk->write_backs++;
	RETRY(chunk->region->manager, r, flush_chunk(chunk, false, &blocking_event));
	if (r > 0 && mode == FLUSH_UNLESS_HELD)
		r = refuse_writer();
	if (r > 0)
		RETRY(chunk->region->manager, r, flush_held_chunk(chunk, &blocking_event));
	chunk->write_backs--;
	return r;
}

static void flush_ahead(struct gputopo_region *region, size_t index)
{
	for (size_t next = index + 1; next < min_size(region->chunk_count, index + CHUNKS_AHEAD);
	     next++) {
		AUTO_EVENT struct gputopo_event *event = NULL;

		flush_chunk(&region->chunks[next], true, &event);
	}
}

/* Returns whether its flush could wait for the application. A task's migration ends by itself. */
static bool is_in_use(const struct chunk *chunk)
{
	AUTO_EVENT struct gputopo_event *event = NULL;

	replica_foreach (replica, chunk)
		if (fences_passed(&replica->uses.writes, &chunk->box, &event) == -EAGAIN)
			return true;
	return (chunk->is_busy && !chunk->busy_until) ||
	       (!chunk->host_is_stale && !chunk_valid_replica(chunk) &&
		fences_passed(&chunk->host_uses.writes, &chunk->box, &event) == -EAGAIN);
}

static int make_durable(struct gputopo_region *region)
{
	MANAGER_UNLOCKED(region->manager);
	int r;

	region->manager->disk_waits++;
	r = file_make_durable(region->file);
	region->manager->disk_waits--;
	return r;
}

int region_flush(struct gputopo_region *region, enum flush_mode mode)
{
	const size_t count = region->chunks ? region->chunk_count : 0;
	const bool goes_on = mode != FLUSH_UNLESS_HELD;
	struct failure failure = { 0 };
	int r = goes_on ? 0 : region_check_no_writers(region);

	failure_keep(&failure, r);
	for (size_t i = 0; i < count && (r == 0 || goes_on); i++) {
		struct chunk *chunk = &region->chunks[i];

		if (mode == FLUSH_READY && is_in_use(chunk)) {
			failure.code = -EAGAIN;
			continue;
		}
		if (chunk_is_dirty(chunk))
			flush_ahead(region, i);
		r = flush_on_demand(chunk, mode);
		failure_keep(&failure, r);
		region->manager->flush_steps += goes_on;
	}
	if ((r == 0 || goes_on) && region->file && region->flags & GPUTOPO_WRITE)
		failure_keep(&failure, make_durable(region));
	return failure_raise(&failure);
}

/* Zeros that have no pages yet are left so. */
static int pack_chunk(struct chunk *chunk, struct gputopo_event **blocking_event)
{
	chunk->wasted_packings = 0;
	return chunk->is_loaded && (chunk->packed || chunk_should_pack(chunk)) ?
		       chunk_start_packing(chunk, false, true, blocking_event) :
		       0;
}

static int pack_all(struct gputopo_region *region)
{
	int r = 0;

	/* If a GPU turns out to lack the kernels, the CPU packs. */
	for (const struct cache *cache = region->group->caches; cache; cache = cache->next)
		if (cache->scheduler->device->backend->packs)
			packing_start_unlocked(region, cache->scheduler->device);
	chunk_foreach (chunk, chunks_all(region))
		if (r == 0)
			RETRY(region->manager, r, pack_chunk(chunk, &blocking_event));
	backing_collect(region->manager, NULL);
	return r;
}

int gputopo_region_flush(struct gputopo_region *region)
{
	int r = region_check_unmanaged(region);

	if (r == 0) {
		MANAGER_LOCKED(region->manager);

		r = region_flush(region, FLUSH_UNLESS_HELD);
		if (r == 0 && region_is_paged(region) && !region->file)
			r = pack_all(region);
	}
	return r;
}
