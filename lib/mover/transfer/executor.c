/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/executor.h"

#include <stdio.h>

#include "lib/base/trace.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/transfer/engine.h"
#include "lib/mover/transfer/pipeline.h"
#include "sysfs-probe/cgroup.h"

/* A shorter read is cut much the same, whatever is cached. */
#define SAMPLE_FROM (4 * MIB)

/* One copy leaves this many of the context's threads to other work, if it still has enough. */
#define THREADS_FOR_OTHERS 8
#define THREADS_ENOUGH 16

int executor_start(struct environment *environment, size_t cpu_share)
{
	const size_t all = environment->settings.threads;
	const size_t most = all > THREADS_ENOUGH + THREADS_FOR_OTHERS ?
				    all - THREADS_FOR_OTHERS :
				    min_size(all, THREADS_ENOUGH);
	const size_t share = min_size(cpu_share, cgroup_cpu_share(environment->ranks));
	int r;

	trace_start();
	environment->copy_threads = min_size(most, share);
	environment->disk_threads = min_size(most, max_size(share, DISK_THREADS_LEAST));
	r = workers_new(all, &environment->workers);
	if (r != 0)
		return r;
	workers_limit_cpus(environment->workers, environment->copy_threads);
	return staging_pool_new(&environment->staging);
}

static enum copy_end end_of(const struct transfer *transfer, const struct place *place)
{
	if (place->is_file)
		return END_FILE;
	return transfer->staged_route || (transfer->device && place_needs_device(place)) ?
		       END_DEVICE :
		       END_HOST;
}

/* A file's header is often cached when the rest is not, so its middle is asked about. */
static void sample_cache(const struct transfer *transfer, struct copy_facts *facts)
{
	const struct segment *middle =
		&transfer->segments[transfer->shape ? 0 : transfer->count / 2];
	const struct file_access *access = middle->from.memory;
	const uint64_t offset = access->rows.offset + middle->from.offset + middle->size / 2;

	if (facts->size >= SAMPLE_FROM && middle->size && file_may_be_sampled(access))
		facts->cache = file_is_cached(access, offset, 1) ? CACHE_WARM : CACHE_COLD;
}

/* Also gives the CPUs for the workers, if the plan may have any. */
static int gather_facts(const struct transfer *transfer, struct copy_facts *facts,
			struct cpuset *cpus)
{
	const struct gputopo_device *device = transfer->device;
	const struct environment *environment = transfer_environment(transfer);
	int r;

	*facts = (struct copy_facts){ end_of(transfer, &transfer->segments->to),
				      end_of(transfer, &transfer->segments->from),
				      transfer_size(transfer),
				      transfer->count,
				      .is_single = transfer->is_single,
				      .starts_pinned = transfer->starts_pinned,
				      .is_relayed = transfer->staged_route &&
						    transfer->staged_route->blocks.device,
				      .is_for_region = !device,
				      .is_durable = transfer->flags & GPUTOPO_DURABLE,
				      .leaves_a_cpu = transfer->flags & GPUTOPO_ASYNC &&
						      !(transfer->flags & GPUTOPO_ALL_CPUS),
				      .can_demote = bulk_can_demote(),
				      .can_pin_files = device && device->backend->pins_files &&
						       !transfer->leftovers &&
						       environment->settings.pinned_memory,
				      .threads = environment->copy_threads,
				      .disk_threads = environment->disk_threads,
				      .buffer_size = environment->settings.staging_chunk };
	if (facts->from == END_FILE && facts->to == END_DEVICE)
		sample_cache(transfer, facts);
	if (!copy_plan_needs_cpus(facts))
		return 0;
	r = workers_choose_cpus(device ? &device->near : NULL, cpus);
	facts->cpus = r == 0 ? cpuset_count(cpus) : 0;
	return r;
}

static int download_one_block(struct gputopo_queue *queue, const struct segment *segment)
{
	struct engine *engine = engine_of(queue->device);
	struct copy staged = segment_as_copy(segment);
	struct staging_buffer *buffer;
	TRACE(stage_name(STAGE_DMA));
	int r = engine_take_buffer(engine, true, &buffer);

	if (r != 0)
		return r;
	staged.host = buffer->pages.base;
	r = queue_copy(queue, &staged);
	if (r == 0)
		r = queue_finish(queue);
	if (r == 0)
		memcpy(place_address(&segment->to), staged.host, staged.size);
	else
		queue_abandon(queue, r);
	engine_give_back(engine, buffer);
	return r;
}

/* Returns 1 if the driver has refused it, as it may one that runs into pinned memory. */
static int leave_to_driver(struct gputopo_queue *queue, const struct segment *segment)
{
	const struct copy copy = segment_as_copy(segment);
	TRACE(stage_name(STAGE_DRIVER));
	const bool is_refused = queue_copy(queue, &copy) < 0;
	/* Even a refused one may have begun. */
	int r = queue_finish(queue);

	return r < 0 ? r : is_refused;
}

/*
 * The CPU touches the host memory, which earlier work on the queue may use as well. A download by
 * the driver follows that work by itself, but must not wait there for the application's kernels.
 */
static int make_way_for_cpu(const struct transfer *transfer, const struct copy_plan *plan)
{
	struct gputopo_queue *queue = transfer->queue;

	if (!transfer->follows_queue ||
	    (plan->method == METHOD_DRIVER && !transfer->segments->to.device && !queue->is_shared))
		return 0;
	return queue_finish(queue);
}

/* Each cut of a piece can make two leftovers of one segment. */
static int expect_leftovers(struct transfer *transfer, const struct copy_plan *plan, size_t size,
			    struct leftovers *leftovers)
{
	leftovers->segments = reallocarray(NULL, transfer->count + size / plan->ring.block_size,
					   sizeof(*leftovers->segments));
	transfer->leftovers = leftovers;
	return leftovers->segments ? 0 : error_no_memory();
}

/* Returns 1 if the transfer has been changed to what is left of it, which needs another plan. */
static int plan_and_run(struct transfer *transfer, struct leftovers *leftovers)
{
	struct cpuset cpus = { 0 };
	struct copy_facts facts;
	struct copy_plan plan;
	int r = gather_facts(transfer, &facts, &cpus);

	if (r < 0)
		return r;
	plan = copy_plan_make(&facts);
	r = make_way_for_cpu(transfer, &plan);
	if (r == 0 && plan.stages[0] == STAGE_PIN)
		r = expect_leftovers(transfer, &plan, facts.size, leftovers);
	if (r < 0)
		return r;
	if (transfer->device)
		queue_note_plan(transfer->queue, copy_plan_summarize(&plan));
	if (plan.method == METHOD_ONE_BLOCK)
		return download_one_block(transfer->queue, transfer->segments);
	transfer->is_single = false;
	if (plan.method == METHOD_DRIVER)
		return leave_to_driver(transfer->queue, transfer->segments);
	r = pipeline_run(transfer, &plan, &cpus);
	if (r < 0 || plan.stages[0] != STAGE_PIN)
		return r;
	transfer->segments = leftovers->segments;
	transfer->count = leftovers->count;
	return leftovers->count > 0;
}

int executor_run(const struct transfer *transfer)
{
	struct leftovers leftovers = { NULL };
	struct transfer left = *transfer;
	int r = transfer->count > 0;

	while (r > 0)
		r = plan_and_run(&left, &leftovers);
	free(leftovers.segments);
	return r;
}

int gputopo_queue_explain(struct gputopo_queue *queue, struct gputopo_explanation *explanation,
			  size_t explanation_size)
{
	int r = explanation ? queue_check_handle(queue) : error_null_argument();
	struct gputopo_explanation own = { 0 };
	union plan_summary plan;

	if (r != 0)
		return r;
	plan.word = *queue->last_plan;
	if (plan.reason == REASON_NONE)
		return error_set(-ENODATA, "no copy has begun on the queue yet");
	for (size_t i = 0; i < STAGES_MAX && plan.stages[i]; i++) {
		const size_t length = strlen(own.stages);

		snprintf(own.stages + length, sizeof(own.stages) - length, "%s%s", i ? ", " : "",
			 stage_name(plan.stages[i]));
	}
	snprintf(own.reason, sizeof(own.reason), "%s", reason_text(plan.reason));
	own.threads = plan.threads;
	own.piece_size = plan.block_units * BLOCK_UNIT;
	fill_sized(explanation, explanation_size, &own, sizeof(own));
	return 0;
}
