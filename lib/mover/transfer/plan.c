/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/plan.h"

/* These say where staging beats a driver's own, as gpu-topo bench copy-sweep measures it. */
#define CACHED_BELOW (128 * KIB)
#define THREADS_PAY_FROM (2 * MIB)
#define ONE_THREAD_UPLOADS_FROM (16 * MIB)

/* Up to this, the leader does it all. */
#define ALONE_UP_TO (128 * KIB)
/* With this many CPUs, copying a file's cached pages is faster than pinning them. */
#define CPUS_TO_COPY_FILES 6

#define PINNED_WINDOW_MOST (64 * MIB)
/*
 * The next window is pinned while the device fetches the last. It is sent once that is unpinned,
 * since unpinning would wait for both.
 */
#define PINNED_WINDOWS 2

#define BUFFERS_LEAST 2

/* Small pieces get the link going early, and large ones cost less to hand out. */
#define PIECE_LEAST (128 * KIB)
#define PIECE_MOST MIB
#define PIECES_FOR_EACH_THREAD 2
#define UPLOAD_PIECES_FOR_EACH_THREAD 16 /* the link idles until the first is filled */
#define REGION_DISK_PIECE_MOST (4 * MIB)
#define ROUTE_PIECE_LEAST (256 * KIB) /* a smaller one takes less time than its commands */
#define ROUTE_PIECES 8

#define REGION_COPY_PIECE (2 * MIB)
#define REGION_ROWS_IN_PIECE 16
/* Pieces that need no staging cost nothing to cut ahead, while the leader waits for its own. */
#define REGION_PIECES_AHEAD 8

/* With this many, the link gains more from a leader that answers at once than from its copying. */
#define THREADS_TO_FREE_LEADER 12
#define WORKERS_ENOUGH 10

/* Fewer threads do not read a file much faster than a device reads their caches. */
#define THREADS_TO_DEMOTE_TAIL 8
#define CORE_CACHE (2 * MIB)
/* Half a staging buffer for each thread must still be two blocks for each. */
#define BLOCKS_IN_BUFFER_TO_HALVE 4

static bool goes(const struct copy_facts *facts, enum copy_end from, enum copy_end to)
{
	return facts->from == from && facts->to == to;
}

static bool uses_disk(const struct copy_facts *facts)
{
	return facts->from == END_FILE || facts->to == END_FILE;
}

static bool is_cold_read(const struct copy_facts *facts)
{
	return goes(facts, END_FILE, END_DEVICE) && facts->cache == CACHE_COLD;
}

/* A disk is fastest with large requests. */
static bool goes_around_cache(const struct copy_facts *facts)
{
	return is_cold_read(facts) || facts->is_durable;
}

/* The driver may refuse a copy that runs out of pinned memory. */
static bool driver_may_stage(const struct copy_facts *facts)
{
	return facts->is_single && !facts->starts_pinned && !goes(facts, END_HOST, END_HOST);
}

static bool is_too_short_for_threads(const struct copy_facts *facts)
{
	if (facts->size < CACHED_BELOW)
		return facts->to == END_DEVICE && facts->size <= DRIVER_INLINES_UP_TO;
	return facts->size < THREADS_PAY_FROM;
}

static bool lacks_threads_to_win(const struct copy_facts *facts)
{
	return facts->size >= THREADS_PAY_FROM && min_size(facts->threads, facts->cpus) <= 1 &&
	       (facts->to != END_DEVICE || facts->size < ONE_THREAD_UPLOADS_FROM);
}

static size_t region_piece_size(const struct copy_facts *facts)
{
	const size_t row = min_size(facts->size / facts->segments, REGION_DISK_PIECE_MOST);

	if (!uses_disk(facts))
		return REGION_COPY_PIECE;
	return min_size(REGION_DISK_PIECE_MOST,
			round_up(row * REGION_ROWS_IN_PIECE, REGION_DIRECT_FROM));
}

bool copy_plan_needs_cpus(const struct copy_facts *facts)
{
	if (facts->is_for_region)
		return facts->size > region_piece_size(facts);
	if (goes(facts, END_DEVICE, END_DEVICE) ||
	    (driver_may_stage(facts) && is_too_short_for_threads(facts)))
		return false;
	return facts->size > ALONE_UP_TO || (uses_disk(facts) && facts->segments > 1);
}

/* The count includes the leader. */
static size_t choose_threads(const struct copy_facts *facts)
{
	size_t cpus;

	if (!copy_plan_needs_cpus(facts))
		return 1;
	cpus = facts->cpus - facts->leaves_a_cpu;
	if (uses_disk(facts))
		return min_size(max_size(cpus, DISK_THREADS_LEAST), facts->disk_threads);
	return min_size(max_size(cpus, 1), facts->threads);
}

/* A piece of many short segments costs a kernel, so such pieces are not made smaller. */
static size_t choose_block_size(const struct copy_facts *facts, size_t threads)
{
	const bool has_long_segments = facts->size / facts->segments >= PIECE_MOST;
	const bool feeds_link = goes(facts, END_HOST, END_DEVICE) ||
				(goes(facts, END_FILE, END_DEVICE) && facts->cache == CACHE_WARM);
	const size_t most =
		has_long_segments && goes_around_cache(facts) ? facts->buffer_size : PIECE_MOST;
	const size_t each = has_long_segments && feeds_link ? UPLOAD_PIECES_FOR_EACH_THREAD :
							      PIECES_FOR_EACH_THREAD;
	size_t block_size = PIECE_LEAST;

	while (block_size < most && block_size * threads * each < facts->size)
		block_size *= 2;
	return min_size(block_size, facts->buffer_size);
}

/* A cached file is read no faster than the threads can go, so there the leader is needed. */
static bool frees_leader(const struct copy_facts *facts, size_t threads)
{
	return threads >= THREADS_TO_FREE_LEADER &&
	       (goes(facts, END_HOST, END_DEVICE) || goes(facts, END_DEVICE, END_HOST) ||
		is_cold_read(facts));
}

/*
 * Non-temporal stores slow the link down, and demoting slows the threads. So they demote while they
 * are ahead of the link, which only a free leader sees in time. The ring must then fit the cache.
 */
static bool demotes_when_ahead(const struct copy_facts *facts, const struct ring *ring)
{
	return goes(facts, END_HOST, END_DEVICE) && facts->can_demote &&
	       ring->workers_enough != SIZE_MAX &&
	       ring->blocks_in_buffer >= BLOCKS_IN_BUFFER_TO_HALVE;
}

/* The kernel copies through a core's own cache, and nothing pushes its last pieces out of that. */
static bool demotes_tail(const struct copy_facts *facts, size_t threads)
{
	return goes(facts, END_FILE, END_DEVICE) && facts->cache != CACHE_COLD &&
	       facts->can_demote && threads >= THREADS_TO_DEMOTE_TAIL;
}

static struct ring plain_ring(size_t block_size, size_t block_count, size_t blocks_in_buffer)
{
	return (struct ring){ block_size,	min_size(block_count, STAGING_BLOCKS_MAX),
			      blocks_in_buffer, blocks_in_buffer,
			      SIZE_MAX,		SIZE_MAX };
}

static struct ring choose_ring(const struct copy_facts *facts, size_t threads)
{
	const size_t block_size = choose_block_size(facts, threads);
	struct ring ring = plain_ring(
		block_size, 0,
		min_size(facts->buffer_size / block_size, STAGING_BLOCKS_MAX / BUFFERS_LEAST));
	size_t buffers = threads;

	if (frees_leader(facts, threads))
		ring.workers_enough = WORKERS_ENOUGH;
	if (demotes_tail(facts, threads))
		ring.demoted_tail = threads * CORE_CACHE;
	/* A disk ends its requests out of order, and blocks are freed in order. */
	if (goes_around_cache(facts))
		buffers += buffers / 2;
	if (demotes_when_ahead(facts, &ring)) {
		buffers = divide_up(buffers, 2);
		ring.blocks_in_batch /= 2;
		ring.waiting_to_demote = ring.blocks_in_buffer;
	}
	ring.block_count = min_size(max_size(buffers, BUFFERS_LEAST) * ring.blocks_in_buffer,
				    STAGING_BLOCKS_MAX);
	return ring;
}

static enum copy_reason reason_for_pipeline(const struct copy_facts *facts)
{
	if (goes(facts, END_DEVICE, END_DEVICE))
		return facts->is_relayed ? REASON_RELAYED : REASON_STAGED_ROUTE;
	if (!uses_disk(facts))
		return goes(facts, END_HOST, END_HOST) ? REASON_ON_HOST : REASON_PAGEABLE;
	if (facts->cache == CACHE_UNKNOWN)
		return REASON_FILE;
	return facts->cache == CACHE_WARM ? REASON_WARM_FILE : REASON_COLD_FILE;
}

static struct copy_plan plan_pipeline(const struct copy_facts *facts)
{
	static const enum stage stages[][END_FILE + 1][STAGES_MAX] = {
		[END_HOST][END_HOST] = { STAGE_CPU_COPY },
		[END_HOST][END_DEVICE] = { STAGE_CPU_COPY, STAGE_DMA },
		[END_HOST][END_FILE] = { STAGE_WRITE },
		[END_DEVICE][END_HOST] = { STAGE_DMA, STAGE_CPU_COPY },
		[END_DEVICE][END_DEVICE] = { STAGE_DMA, STAGE_DMA },
		[END_DEVICE][END_FILE] = { STAGE_DMA, STAGE_WRITE },
		[END_FILE][END_HOST] = { STAGE_READ },
		[END_FILE][END_DEVICE] = { STAGE_READ, STAGE_DMA },
		[END_FILE][END_FILE] = { STAGE_READ, STAGE_WRITE },
	};
	const size_t threads = choose_threads(facts);
	struct copy_plan plan = { METHOD_PIPELINE, reason_for_pipeline(facts) };
	size_t pieces = 1;

	memcpy(plan.stages, stages[facts->from][facts->to], sizeof(plan.stages));
	plan.needs_staging = !facts->is_for_region && !goes(facts, END_HOST, END_HOST);
	if (goes(facts, END_DEVICE, END_DEVICE)) {
		const size_t piece =
			round_up(divide_up(facts->size, ROUTE_PIECES), ROUTE_PIECE_LEAST);

		plan.ring = plain_ring(min_size(piece, facts->buffer_size), STAGED_ROUTE_BLOCKS, 1);
	} else if (facts->is_for_region) {
		plan.ring = plain_ring(region_piece_size(facts), threads * REGION_PIECES_AHEAD,
				       REGION_PIECES_AHEAD);
		pieces = divide_up(facts->size, plan.ring.block_size);
	} else {
		plan.ring = choose_ring(facts, threads);
		pieces = facts->size / plan.ring.block_size +
			 (uses_disk(facts) ? facts->segments : 1);
	}
	plan.threads = min_size(threads, pieces);
	return plan;
}

struct copy_plan copy_plan_make(const struct copy_facts *facts)
{
	/* One piece has nothing to overlap, and a pipeline's event would add a fifth. */
	if (facts->is_single && goes(facts, END_DEVICE, END_HOST) &&
	    facts->size < min_size(CACHED_BELOW, facts->buffer_size))
		return (struct copy_plan){
			METHOD_ONE_BLOCK, REASON_ONE_BLOCK, { STAGE_DMA, STAGE_CPU_COPY }, 1
		};
	if (driver_may_stage(facts) && is_too_short_for_threads(facts))
		return (struct copy_plan){ METHOD_DRIVER, REASON_SHORT, { STAGE_DRIVER }, 1 };
	if (driver_may_stage(facts) && lacks_threads_to_win(facts))
		return (struct copy_plan){ METHOD_DRIVER, REASON_ONE_CPU, { STAGE_DRIVER }, 1 };
	if (goes(facts, END_FILE, END_DEVICE) && facts->can_pin_files &&
	    facts->size >= PINNED_WINDOW_LEAST &&
	    min_size(facts->cpus, facts->threads) < CPUS_TO_COPY_FILES)
		return (struct copy_plan){ METHOD_PIPELINE,
					   REASON_FEW_CPUS,
					   { STAGE_PIN, STAGE_DMA },
					   1,
					   .ring = plain_ring(PINNED_WINDOW_MOST, PINNED_WINDOWS,
							      1) };
	return plan_pipeline(facts);
}

uint64_t copy_plan_summarize(const struct copy_plan *plan)
{
	union plan_summary summary = { .reason = (uint8_t)plan->reason,
				       .threads = (uint16_t)plan->threads,
				       .block_units = (uint16_t)min_size(
					       plan->ring.block_size / BLOCK_UNIT, UINT16_MAX) };

	for (size_t i = 0; i < STAGES_MAX; i++)
		summary.stages[i] = (uint8_t)plan->stages[i];
	return summary.word;
}

const char *stage_name(enum stage stage)
{
	static const char *const names[] = {
		[STAGE_READ] = "read",
		[STAGE_CPU_COPY] = "CPU copy",
		[STAGE_WRITE] = "write",
		[STAGE_PIN] = "pin",
		[STAGE_DMA] = "DMA",
		[STAGE_KERNEL] = "kernel",
		[STAGE_DRIVER] = "driver copy",
	};

	return names[stage];
}

const char *reason_text(enum copy_reason reason)
{
	static const char *const texts[REASONS] = {
		[REASON_PINNED] = "the host memory is pinned, so the device copies it as it is",
		[REASON_SMALL] =
			"the upload is small and the queue was idle, so it was done at once",
		[REASON_IN_DEVICE] = "both ends are on one device",
		[REASON_PEER] = "the two devices have a direct link, which has passed its test",
		[REASON_PINNED_ON_HOST] =
			"both ends are pinned host memory, which the queue copies in its turn",
		[REASON_KERNEL] = "a kernel moves many short pieces faster than a command for each",
		[REASON_NO_KERNEL] =
			"the device has no kernel for it or was told to use none, so copy engines move it",
		[REASON_SHORT] =
			"the host memory is pageable, and the driver stages so short a copy as quickly",
		[REASON_ONE_CPU] =
			"the host memory is pageable, and with one thread the driver stages it as quickly; give the rank more CPUs, or use pinned memory",
		[REASON_ONE_BLOCK] = "the host memory is pageable, and one staging block holds it",
		[REASON_PAGEABLE] =
			"the host memory is not all pinned, so it passes through staging buffers; pinned memory needs no CPU",
		[REASON_ON_HOST] = "both ends are host memory",
		[REASON_FEW_CPUS] =
			"there are few CPUs, so the device fetches the file's cached pages itself",
		[REASON_FILE] = "one end is a file, which only a CPU can read or write",
		[REASON_WARM_FILE] = "the file is in the page cache, from which CPUs copy it",
		[REASON_COLD_FILE] = "the file is not in the page cache, so the disk sets the pace",
		[REASON_RELAYED] =
			"a third GPU relays it; gputopo_device_get_route() says why it is not direct",
		[REASON_STAGED_ROUTE] =
			"it passes through host memory, as GPUTOPO_STAGED asked or for the reason that gputopo_device_get_route() gives",
	};

	return texts[reason];
}
