/* SPDX-License-Identifier: MIT */
#include "lib/mover/chunk/packed.h"

#include <sys/mman.h>

#include "lib/base/pages.h"
#include "lib/mover/chunk/backing.h"
#include "lib/mover/chunk/cache.h"
#include "lib/mover/chunk/chunk-set.h"
#include "lib/mover/chunk/disk.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/transfer/copy.h"
#include "sysfs-probe/headroom.h"

/* A packed form takes whole pages, so a smaller chunk would gain nothing. */
#define CHUNK_LEAST (16 * KIB)
/* A chunk stays plain unless packing saves this part of it. */
#define SAVING_LEAST 32
/* Each packed form is a mapping, of which Linux allows 65530 by default. */
#define PACKED_FORMS_MOST 30000
#define WASTED_PACKINGS_MOST 7
/* Threads share out a chunk in pieces of this many plain bytes. */
#define PIECE MIB
#define CODEC_ALIGNMENT 16

int packing_start(const struct gputopo_region *region, struct gputopo_device *device)
{
	struct scheduler *scheduler = scheduler_of(device);
	int r;

	if (!(region->flags & GPUTOPO_PACKED) || scheduler->unpacks)
		return 0;
	r = device->backend->packs && !device->lacks_kernels ?
		    device->backend->packing_load(device->handle) :
		    -ENOTSUP;
	if (r == 0)
		scheduler->unpacks = true;
	if (r != -ENOTSUP && !device_refused_kernel(device, r))
		return r;
	error_describe("%s cannot run the kernel that unpacks", device->id);
	if (wants_strict(device, region->flags))
		return error_set(-ENOTSUP, "%s; drop GPUTOPO_PACKED or GPUTOPO_STRICT",
				 error_message());
	if (!atomic_exchange(&scheduler->warned_of_packing, true))
		log_warning(&device->environment->log, "%s, so packed regions go there unpacked",
			    error_message());
	return 0;
}

int packing_start_unlocked(const struct gputopo_region *region, struct gputopo_device *device)
{
	MANAGER_UNLOCKED(region->manager);

	return packing_start(region, device);
}

static int unpack_pieces(struct job *job, void *data)
{
	const struct unpacking *whole = data;

	for (size_t piece; job_next(job, &piece);)
		cpu_unpack(&(struct unpacking){ whole->packed, whole->offset + piece * PIECE,
						min_size(PIECE, whole->size - piece * PIECE),
						whole->plain + piece * PIECE });
	return 0;
}

static int unpack_to(struct workers *workers, const struct host_page *packed, struct range range,
		     char *to)
{
	const size_t pieces = divide_up(range.length, PIECE);

	return workers_run(workers, NULL, pieces, pieces > 1 ? SIZE_MAX : 0, unpack_pieces,
			   &(struct unpacking){ (uintptr_t)packed->base, range.offset, range.length,
						(uintptr_t)to });
}

/* Returns the box's first byte if the codec can use it in place, and else NULL. */
static char *usable_in_place(const struct area *area, const struct box *box)
{
	const struct place first = area_at(area, box->from);
	char *address = place_address(&first);

	return area_reach(area, box) == box_size(box) && (uintptr_t)address % CODEC_ALIGNMENT == 0 ?
		       address :
		       NULL;
}

static int unpack_box(const struct chunk *chunk, const struct host_page *packed,
		      const struct area *to, const struct box *box)
{
	struct workers *workers = chunk->region->manager->environment->workers;
	struct area plain = area_packed((struct place){ NULL }, &chunk->box);
	const size_t first = area_at(&plain, box->from).offset, lead = first % PACKING_TILE;
	const struct range range = { first - lead, lead + area_reach(&plain, box) };
	char *in_place = range.length == box_size(box) ? usable_in_place(to, box) : NULL;
	AUTO_FREE char *between = NULL;
	int r;

	if (in_place)
		return unpack_to(workers, packed, range, in_place);
	between = aligned_alloc(CODEC_ALIGNMENT, round_up(range.length, CODEC_ALIGNMENT));
	if (!between)
		return error_no_memory();
	plain.start = (struct place){ NULL, between, lead };
	memcpy(plain.origin, box->from, sizeof(plain.origin));
	r = unpack_to(workers, packed, range, between);
	return r < 0 ? r : area_copy_by_cpu(chunk->region->manager->environment, to, &plain, box);
}

int chunk_read_stored(const struct chunk *chunk, const struct host_page *packed,
		      const struct area *to, const struct box *box)
{
	const struct stored stored = stored_own(chunk->region);
	const struct place first = area_at(to, box->from);

	if (packed)
		return unpack_box(chunk, packed, to, box);
	if (chunk->region->file)
		return disk_read(&stored, to, box);
	/* Only a line of bytes starts without pages. */
	memset(place_address(&first), 0, box_size(box));
	return 0;
}

/*
 * Packing is slower than the link, so it pays only for bytes that are read again. Each time that it
 * has not, the chunk must be fetched about twice as often before it is packed again.
 */
bool chunk_should_pack(const struct chunk *chunk)
{
	return !chunk->packed && !chunk->is_unpackable && !chunk->host_is_stale &&
	       chunk->size >= CHUNK_LEAST && chunk->size <= PACKING_SIZE_MAX &&
	       chunk->plain_fetches >= ((1U << chunk->wasted_packings) - 1) / 2 &&
	       !chunk_is_being_written(chunk);
}

static void note_wasted_packing(struct chunk *chunk)
{
	chunk->wasted_packings += chunk->wasted_packings < WASTED_PACKINGS_MOST;
	chunk->plain_fetches = 0;
}

void chunk_discard_packed(struct chunk *chunk)
{
	struct region_manager *manager = chunk->region->manager;
	struct host_page *packed = steal(&chunk->packed);

	if (!packed)
		return;
	if (packed->bytes_read < 2 * chunk->size)
		note_wasted_packing(chunk);
	else
		chunk->wasted_packings = 0;
	if (chunk->region->file)
		cache_remove(&packed->entry);
	list_append(&manager->discarded_host_pages, &packed->entry.in_tier);
	manager->packed_forms--;
}

static int pack_pieces(struct job *job, void *data)
{
	const struct packing *packing = data;
	const size_t tiles = PACKING_TILES(packing->size), in_piece = PIECE / PACKING_TILE;

	for (size_t piece; job_next(job, &piece);)
		cpu_pack_tiles(packing, piece * in_piece,
			       min_size(in_piece, tiles - piece * in_piece));
	return 0;
}

static int pack_on_cpu(const struct chunk *chunk, struct packing *packing)
{
	int r;

	cpu_pack_begin(packing);
	r = workers_run(chunk->region->manager->environment->workers, NULL,
			divide_up(chunk->size, PIECE), chunk->size > PIECE ? SIZE_MAX : 0,
			pack_pieces, packing);
	if (r == 0)
		cpu_pack_end(packing);
	return r;
}

/* A device holds the plain bytes, the packed form and its size, in this order. */
static size_t scratch_size(const struct chunk *chunk)
{
	return 2 * round_up(chunk->size, CODEC_ALIGNMENT);
}

static int download(struct gputopo_queue *queue, void *to, uint64_t from, size_t size)
{
	const struct segment segment = { { NULL, to },
					 { queue->device, (void *)(uintptr_t)from },
					 size };
	int r = copy_segment(queue, &segment, COPY_FOR_REGION);

	return r < 0 ? r : queue_finish(queue);
}

static int pack_in_scratch(struct gputopo_queue *queue, void *scratch, const struct chunk *chunk,
			   struct packing packing, uint64_t *size)
{
	const struct segment upload = { { queue->device, scratch },
					{ NULL, (void *)(uintptr_t)packing.plain },
					chunk->size };
	void *packed_on_host = (void *)(uintptr_t)packing.packed;
	int r = copy_segment(queue, &upload, COPY_FOR_REGION);

	packing.plain = (uintptr_t)scratch;
	packing.packed = packing.plain + scratch_size(chunk) / 2;
	packing.result = packing.plain + scratch_size(chunk) - sizeof(*size);
	if (r == 0)
		r = BACKEND(queue->device, stream_pack, queue->stream, &packing);
	if (r == 0)
		r = download(queue, size, packing.result, sizeof(*size));
	if (r == 0 && *size != NOT_PACKED)
		r = download(queue, packed_on_host, packing.packed, *size);
	return r < 0 ? queue_abandon(queue, r) : 0;
}

/* Both crossings of the link together take a fraction of the time that a few CPUs would. */
static int pack_on_device(const struct chunk *chunk, struct packing *packing, uint64_t *size)
{
	struct engine *engine = &chunk->packer->scheduler->engine;
	struct gputopo_buffer *scratch;
	struct gputopo_queue *queue;
	int r;

	/* The samples alone say whether the chunk is worth its upload. */
	cpu_pack_begin(packing);
	cpu_pack_end(packing);
	if (*size == NOT_PACKED)
		return 0;
	r = pool_take_as_requested(engine->pools.on_device,
				   (struct block_request){ scratch_size(chunk), .never_waits = true,
							   .slab_size = scratch_size(chunk) },
				   &scratch);
	if (r != 0)
		return r == -ENOMEM ? pack_on_cpu(chunk, packing) : r;
	r = internal_stream_take(engine, &queue);
	if (r == 0) {
		r = pack_in_scratch(queue, gputopo_buffer_get_pointer(scratch), chunk, *packing,
				    size);
		internal_stream_give_back(engine, queue);
	}
	device_report(&engine->pools.device, gputopo_buffer_free(scratch, NULL));
	return r;
}

/* The host page is mapped for the worst case, and keeps only the pages that it needs. */
static int pack_into(struct host_page *host_page, const struct chunk *chunk, const char *plain)
{
	const size_t capacity = chunk->size - chunk->size / SAVING_LEAST;
	const size_t mapped = round_up(capacity, page_size());
	uint64_t size = NOT_PACKED;
	struct packing packing = {
		(uintptr_t)plain, chunk->size, 0, capacity, (uintptr_t)&size, 1
	};
	int r = backing_reserve(chunk->region->manager, mapped, &host_page->base);

	if (r < 0)
		return r;
	packing.packed = (uintptr_t)host_page->base;
	r = chunk->packer ? pack_on_device(chunk, &packing, &size) : pack_on_cpu(chunk, &packing);
	host_page->packed_size = r == 0 ? size : NOT_PACKED;
	host_page->size = round_up(host_page->packed_size, page_size());
	if (host_page->size < mapped)
		pages_unmap(host_page->base + host_page->size, mapped - host_page->size);
	return r;
}

/* Untouched pages of the region read as zeros, so a chunk that has none is packed from those. */
static int pack_unlocked(struct host_page *host_page, const struct chunk *chunk)
{
	const struct gputopo_region *region = chunk->region;
	const struct area host = chunk_host_area(chunk);
	const char *plain = chunk->host ? usable_in_place(&host, &chunk->box) :
					  region->host + chunk->box.from[0];
	MANAGER_UNLOCKED(region->manager);
	AUTO_FREE char *gathered = NULL;
	int r = headroom_claim(chunk->size);

	if (r < 0)
		return r;
	if (!plain) {
		struct area area;

		plain = gathered =
			aligned_alloc(CODEC_ALIGNMENT, round_up(chunk->size, CODEC_ALIGNMENT));
		area = area_packed((struct place){ NULL, gathered }, &chunk->box);
		r = gathered ? area_copy_by_cpu(region->manager->environment, &area, &host,
						&chunk->box) :
			       error_no_memory();
	}
	if (r == 0)
		r = pack_into(host_page, chunk, plain);
	if (!chunk->host)
		pages_discard(region->host + chunk->box.from[0],
			      round_up(chunk->size, page_size()));
	headroom_settle(chunk->size);
	return r;
}

/* In a file, a packed form counts against the host budget, and the plain page gives way next. */
static void adopt(struct chunk *chunk, struct host_page *packed)
{
	cache_entry_init(&packed->entry, &chunk->region->group->host, chunk, packed->size);
	chunk->packed = packed;
	if (!chunk->region->file)
		return;
	cache_add(&packed->entry);
	cache_set_tier(&packed->entry, TIER_IDLE);
	if (!chunk->views)
		cache_set_tier(&chunk->host_page->entry, TIER_SPENT);
}

/* Until its size is known, a packed form in a file counts for as much as its chunk. */
static void count_room(const struct chunk *chunk, bool is_taken)
{
	const size_t size = chunk->region->file ? disk_chunk_size(chunk->region) : 0;

	chunk->region->group->host.resident_bytes += is_taken ? size : -size;
}

/* A failure loses nothing, since the chunk stays plain. */
static int pack(struct chunk *chunk, bool is_prefetch)
{
	struct region_manager *manager = chunk->region->manager;
	AUTO_FREE struct host_page *packed = NULL;
	int r;

	if (chunk->packed)
		return 0;
	backing_collect(manager, chunk);
	packed = calloc(1, sizeof(*packed));
	if (++manager->packed_forms > PACKED_FORMS_MOST)
		r = error_set(-ENOMEM, "%d chunks are packed already; make the chunks larger",
			      PACKED_FORMS_MOST);
	else
		r = packed ? pack_unlocked(packed, chunk) : error_no_memory();
	count_room(chunk, false);
	if (r == 0 && packed->size) {
		adopt(chunk, steal(&packed));
		return 0;
	}
	manager->packed_forms--;
	chunk->is_unpackable = true;
	note_wasted_packing(chunk);
	if (r < 0)
		log_fallback(&manager->environment->log, &manager->warned_of_packing,
			     "a chunk stays unpacked: %s", error_message());
	return 0;
}

/* A view may have come meanwhile, which waits for this task and then wants the pages. */
static int pack_and_give_back_pages(struct chunk *chunk, bool is_prefetch)
{
	int r = pack(chunk, is_prefetch);

	if (chunk->packed && !chunk->views && !chunk->retired_views)
		backing_empty(chunk);
	return r;
}

/* Returns a cache of the chunk's group whose GPU has room to pack it, or NULL. */
static struct cache *find_packer(const struct chunk *chunk)
{
	for (struct cache *cache = chunk->region->group->caches; cache; cache = cache->next)
		if (cache->scheduler->unpacks && !cache->scheduler->device->backend->is_cpu &&
		    cache_has_room(cache, scratch_size(chunk)))
			return cache;
	return NULL;
}

int chunk_start_packing(struct chunk *chunk, bool is_prefetch, bool is_requested,
			struct gputopo_event **blocking_event)
{
	AUTO_EVENT struct gputopo_event *reader = NULL;
	bool gives_back = region_is_paged(chunk->region) && !chunk->region->file && chunk->host &&
			  (is_requested || !chunk->pinning) && !chunk->views &&
			  !chunk->retired_views;
	int r = chunk_ready_for_host_read(chunk, blocking_event);

	if (r < 0)
		return r;
	gives_back =
		gives_back && fences_passed(&chunk->host_uses.reads, &chunk->box, &reader) == 0;
	if (chunk->packed && !gives_back)
		return 0;
	chunk->packer = is_requested && chunk->host ? find_packer(chunk) : NULL;
	r = io_task_start(chunk, is_prefetch, gives_back ? pack_and_give_back_pages : pack,
			  blocking_event);
	if (r == -EAGAIN)
		count_room(chunk, true);
	return r;
}

/* Sizes are rounded to seven bits, so that the memory of one replica will do for the next. */
size_t replica_size(const struct replica *replica)
{
	const struct host_page *packed = replica->chunk->packed;

	if (!replica->is_packed || replica->state == REPLICA_VALID || !packed)
		return replica->span.size;
	return round_up(packed->packed_size,
			max_size((size_t)1 << (63 - __builtin_clzll(packed->packed_size)) >> 7,
				 replica->scheduler->device->traits.alignment));
}

int packed_replica_unpack(const struct replica *replica, struct gputopo_queue *queue,
			  struct range range, void *to)
{
	const struct unpacking unpacking = { (uintptr_t)replica->span.address, range.offset,
					     range.length, (uintptr_t)to };
	int r = replica_precede(replica, queue, &replica->chunk->box, NULL);

	if (replica->chunk->packed)
		replica->chunk->packed->bytes_read += range.length;
	return r < 0 ? r : BACKEND(queue->device, stream_unpack, queue->stream, &unpacking);
}
