/* SPDX-License-Identifier: MIT */
/*
 * The calling thread leads: it cuts the pieces, and makes every call to the driver, whose locks the
 * workers would only contend for. It takes pieces itself while workers are few.
 *
 * This file counts pieces, and knows nothing of what a stage does with one. So a stage may leave
 * fewer bytes in a staging block than it was given, or use memory of its own on the device.
 */
#include "lib/mover/transfer/pipeline.h"

#include "lib/base/clock.h"
#include "lib/base/futex.h"
#include "lib/base/trace.h"
#include "lib/mover/file/file-io.h"
#include "lib/mover/transfer/engine.h"
#include "lib/mover/transfer/in-place.h"
#include "lib/mover/transfer/stages.h"

/* With this many, the link has work for as long as the leader needs to give it more. */
#define BATCHES_ENOUGH 2
#define SPIN_SECONDS 200e-6

struct staging_block {
	struct transfer_piece piece;
	bool is_in_tail; /* that is demoted */
	atomic_bool is_moved; /* by the CPU */
	/* Where the block is the first of a step's batch, these are its event and end. */
	struct gputopo_event *events[STAGES_MAX];
	size_t ends[STAGES_MAX];
};

/* One of the device's stages, or all of the CPU's, which follow each other in any plan. */
struct step {
	enum stage stage; /* its first */
	size_t started, done; /* pieces */
	size_t batches, batches_done;
};

struct pipeline {
	const struct transfer *transfer;
	const struct copy_plan *plan;
	struct cursor cursor;
	size_t cut; /* pieces so far; piece n has block n % block_count */
	size_t bytes_uncut;
	size_t retired; /* pieces that the request's progress includes */
	struct ring ring;
	atomic_size_t block_count; /* it may shrink, but only before any block is used twice */
	bool is_chained;
	struct step steps[STAGES_MAX], *last;
	struct gputopo_queue *stream;
	struct staging_buffer *buffers[STAGING_BLOCKS_MAX];
	size_t buffer_count;
	struct job job;
	atomic_uint moved; /* pieces, by workers */
	atomic_bool leader_sleeps, has_failed;
	atomic_bool is_ahead_of_link;
	struct staging_block blocks[];
};

static struct staging_block *block_of(struct pipeline *pipeline, size_t piece)
{
	return &pipeline->blocks[piece % pipeline->block_count];
}

static size_t number_of(const struct pipeline *pipeline, const struct step *step)
{
	return (size_t)(step - pipeline->steps);
}

static bool is_all_cut(const struct pipeline *pipeline)
{
	return pipeline->cursor.segment == pipeline->transfer->count;
}

static int move_piece(struct pipeline *pipeline, size_t piece)
{
	struct staging_block *block = block_of(pipeline, piece);
	int r = stages_run_on_cpu(pipeline->transfer, pipeline->plan, &block->piece,
				  block->is_in_tail || pipeline->is_ahead_of_link);

	if (r < 0)
		pipeline->has_failed = true;
	else
		block->is_moved = true;
	return r;
}

static int work(struct job *job, void *data)
{
	struct pipeline *pipeline = data;
	size_t piece;
	int r = 0;

	while (r == 0 && job_next(job, &piece)) {
		r = move_piece(pipeline, piece);
		pipeline->moved++;
		if (pipeline->leader_sleeps)
			futex_wake(&pipeline->moved, 1);
		if (job_is_outranked(job))
			break;
	}
	return r;
}

/* Takes buffers as the first pieces need them. Returns 0 if there are no more for the ring. */
static int give_memory(struct pipeline *pipeline, struct transfer_piece *piece)
{
	const struct ring *ring = &pipeline->ring;
	const size_t offset = pipeline->cut % ring->blocks_in_buffer * ring->block_size;
	const struct staged_route *route = pipeline->transfer->staged_route;
	struct staging_buffer *buffer;

	if (route) {
		piece->block = place_after(route->blocks, pipeline->cut * ring->block_size);
		return 1;
	}
	if (!offset) {
		int r = engine_take_buffer(engine_of(pipeline->transfer->device), !pipeline->cut,
					   &buffer);

		if (r < 0 && (r != -ENOMEM || !pipeline->cut))
			return r;
		if (!buffer) {
			pipeline->block_count = pipeline->cut;
			return 0;
		}
		pipeline->buffers[pipeline->buffer_count++] = buffer;
	}
	buffer = pipeline->buffers[pipeline->buffer_count - 1];
	piece->block = (struct place){ NULL, buffer->pages.base, offset };
	piece->block_on_device = buffer->on_device ? buffer->on_device + offset : NULL;
	return 1;
}

/* On a chained route the streams guard the blocks, and filling stays a piece ahead of draining. */
static bool may_cut(const struct pipeline *pipeline)
{
	if (is_all_cut(pipeline))
		return false;
	return pipeline->is_chained ? pipeline->cut < pipeline->last->started + 2 :
				      pipeline->cut < pipeline->last->done + pipeline->block_count;
}

/* Cuts one buffer's worth at most, so that those can start while the next is being pinned. */
static int cut_pieces(struct pipeline *pipeline)
{
	while (may_cut(pipeline)) {
		struct staging_block *block = block_of(pipeline, pipeline->cut);
		int r = pipeline->plan->needs_staging && pipeline->cut < pipeline->block_count ?
				give_memory(pipeline, &block->piece) :
				1;

		if (r <= 0)
			return r;
		(pipeline->steps->stage == STAGE_PIN ? in_place_cut : transfer_cut)(
			pipeline->transfer, &pipeline->cursor, pipeline->ring.block_size,
			&block->piece);
		pipeline->bytes_uncut -= block->piece.size;
		block->is_in_tail = pipeline->bytes_uncut < pipeline->ring.demoted_tail;
		block->is_moved = false;
		if (++pipeline->cut % pipeline->ring.blocks_in_buffer == 0)
			break;
	}
	return 0;
}

static int start_batch(struct pipeline *pipeline, struct step *step, size_t end)
{
	const struct staged_route *route = pipeline->transfer->staged_route;
	const size_t which = number_of(pipeline, step);
	struct staging_block *first = block_of(pipeline, step->started);
	struct device_batch batch = { pipeline->transfer,
				      route ? route->queues[which] : pipeline->stream, which == 0,
				      pipeline->ring.block_size };
	TRACE(stage_name(step->stage));
	int r = pipeline->is_chained ? queue_wait(batch.queue, first->events[!which]) : 0;

	while (r == 0 && step->started < end)
		r = batch_add_piece(&batch, &block_of(pipeline, step->started++)->piece);
	if (r == 0)
		r = batch_flush(&batch);
	event_drop(&first->events[which]);
	first->ends[which] = end;
	step->batches++;
	return r < 0 ? r : queue_record(batch.queue, &first->events[which]);
}

/*
 * A batch has its full size, unless the link would be left waiting for that. The first ones that
 * fill blocks are smaller, so that the CPU has something to drain early.
 */
static int start_on_device(struct pipeline *pipeline, struct step *step, size_t ready)
{
	int r = 0;

	while (r == 0 && step->started < ready) {
		size_t end = round_up(step->started + 1, pipeline->ring.blocks_in_batch);

		if (step == pipeline->steps)
			end = min_size(end, max_size(2 * step->started, 1));
		if (is_all_cut(pipeline))
			end = min_size(end, pipeline->cut);
		if (end > ready && step->batches - step->batches_done >= BATCHES_ENOUGH)
			break;
		r = start_batch(pipeline, step, min_size(end, ready));
	}
	return r;
}

static int pin_pieces(struct pipeline *pipeline, struct step *step, size_t ready)
{
	for (; step->started < ready; step->done = ++step->started) {
		TRACE(stage_name(step->stage));

		in_place_pin(pipeline->transfer, &block_of(pipeline, step->started)->piece);
	}
	return 0;
}

static int start_step(struct pipeline *pipeline, struct step *step, size_t ready)
{
	if (step->stage == STAGE_PIN)
		return pin_pieces(pipeline, step, ready);
	if (!stage_is_for_workers(step->stage))
		return start_on_device(pipeline, step, ready);
	if (ready > step->started)
		job_offer(&pipeline->job, ready);
	step->started = ready;
	return 0;
}

static int note_done(struct pipeline *pipeline, struct step *step)
{
	const bool is_on_cpu = stage_is_for_workers(step->stage);
	const size_t which = number_of(pipeline, step);

	while (step->done < step->started) {
		const struct staging_block *block = block_of(pipeline, step->done);
		int r = is_on_cpu ? block->is_moved : event_poll(block->events[which]);

		if (r <= 0)
			return r;
		step->done = is_on_cpu ? step->done + 1 : block->ends[which];
		step->batches_done++;
	}
	return 0;
}

/* This comes before the blocks of the finished pieces are used again, and before the next DMA. */
static int retire_pieces(struct pipeline *pipeline)
{
	size_t bytes = 0;
	int r = 0;

	while (pipeline->retired < pipeline->last->done && r == 0) {
		struct transfer_piece *piece = &block_of(pipeline, pipeline->retired++)->piece;

		r = in_place_unpin(pipeline->transfer, piece, true);
		bytes += piece->size;
	}
	return r < 0 ? r : transfer_report(pipeline->transfer, bytes);
}

/* The flag is written only when it changes, since all the workers read it. */
static void note_lead(struct pipeline *pipeline)
{
	const size_t waiting = pipeline->steps->done - pipeline->last->done;
	const bool is_ahead = waiting >= pipeline->ring.waiting_to_demote;

	if (is_ahead != pipeline->is_ahead_of_link)
		pipeline->is_ahead_of_link = is_ahead;
}

static int advance(struct pipeline *pipeline)
{
	struct step *first = pipeline->steps, *last = pipeline->last;
	int r = 0;

	for (struct step *step = first; step <= last && r == 0 && !pipeline->is_chained; step++)
		r = note_done(pipeline, step);
	if (r == 0)
		r = retire_pieces(pipeline);
	for (struct step *step = last; step > first && r == 0 && !pipeline->is_chained; step--)
		r = start_step(pipeline, step, step[-1].done);
	note_lead(pipeline);
	if (r == 0)
		r = cut_pieces(pipeline);
	if (r == 0)
		r = start_step(pipeline, first, pipeline->cut);
	if (r == 0 && pipeline->is_chained)
		r = start_step(pipeline, last, first->started - !is_all_cut(pipeline));
	return r;
}

/*
 * The piece is often done sooner than the leader could be woken. The leader does not sleep for a
 * piece that no worker has taken, since they may all be leaving for other work.
 */
static void wait_for_workers(struct pipeline *pipeline, size_t piece, unsigned int seen,
			     struct gputopo_event *event)
{
	const double end = seconds_now() + SPIN_SECONDS;

	while (pipeline->moved == seen && seconds_now() < end) {
		if (event && event_poll(event) != 0)
			return;
		cpu_relax();
	}
	pipeline->leader_sleeps = true;
	if (pipeline->moved == seen && pipeline->job.taken > piece)
		futex_wait(&pipeline->moved, seen);
	pipeline->leader_sleeps = false;
}

static int wait_for_progress(struct pipeline *pipeline, unsigned int seen)
{
	struct gputopo_event *oldest = NULL;
	const struct step *on_cpu = NULL;
	size_t batches = 0;

	for (size_t which = number_of(pipeline, pipeline->last) + 1; which-- > 0;) {
		const struct step *step = &pipeline->steps[which];

		if (step->done == step->started)
			continue;
		if (stage_is_for_workers(step->stage)) {
			if (block_of(pipeline, step->done)->is_moved)
				return 0;
			on_cpu = step;
		} else {
			oldest = block_of(pipeline, step->done)->events[which];
			batches = step->batches - step->batches_done;
		}
	}
	if (!on_cpu || batches >= BATCHES_ENOUGH)
		return event_wait(oldest);
	wait_for_workers(pipeline, on_cpu->done, seen, oldest);
	return 0;
}

static bool is_complete(const struct pipeline *pipeline)
{
	const struct step *last = pipeline->last;

	return is_all_cut(pipeline) &&
	       (pipeline->is_chained ? last->started : last->done) == pipeline->cut;
}

static int lead(struct pipeline *pipeline)
{
	for (;;) {
		const unsigned int seen = pipeline->moved;
		int r = pipeline->has_failed ? 0 : advance(pipeline);
		size_t piece;

		if (r < 0 || pipeline->has_failed || is_complete(pipeline))
			return r;
		if (may_cut(pipeline))
			continue;
		if (pipeline->job.running < pipeline->ring.workers_enough &&
		    job_next(&pipeline->job, &piece))
			r = move_piece(pipeline, piece);
		else
			r = wait_for_progress(pipeline, seen);
		if (r < 0)
			return r;
	}
}

static uint64_t disk_of(const struct segment *segment)
{
	const struct place *place = segment->from.is_file ? &segment->from : &segment->to;

	return place->is_file ? ((const struct file_access *)place->memory)->file->disk : 0;
}

static int lead_workers(struct pipeline *pipeline, const struct cpuset *cpus)
{
	const unsigned int flags = pipeline->transfer->flags;
	struct job *job = &pipeline->job;
	struct failure failure = { 0 };
	int r;

	job->function = work;
	job->data = pipeline;
	job->urgency = flags & COPY_PREFETCH   ? URGENCY_PREFETCH :
		       flags & COPY_WRITE_BACK ? URGENCY_WRITE_BACK :
						 URGENCY_DEMAND;
	job->cpus = *cpus;
	job->most_workers = pipeline->plan->threads - 1;
	job->blocker = disk_of(pipeline->transfer->segments);
	r = job_open(transfer_environment(pipeline->transfer)->workers, job);
	if (r < 0)
		return r;
	failure_keep(&failure, lead(pipeline));
	failure_keep(&failure, job_close(job));
	return failure_raise(&failure);
}

static struct pipeline *pipeline_new(const struct transfer *transfer, const struct copy_plan *plan)
{
	struct pipeline *made =
		calloc(1, sizeof(*made) + plan->ring.block_count * sizeof(*made->blocks));

	if (!made)
		return NULL;
	made->transfer = transfer;
	made->plan = plan;
	made->cursor = transfer_start(transfer);
	made->ring = plan->ring;
	made->block_count = plan->ring.block_count;
	made->bytes_uncut = transfer_size(transfer);
	made->is_chained = transfer->staged_route && transfer->staged_route->is_chained;
	made->last = made->steps;
	made->last->stage = plan->stages[0];
	for (size_t i = 1; i < STAGES_MAX && plan->stages[i]; i++)
		if (!stage_is_for_workers(plan->stages[i]) ||
		    !stage_is_for_workers(made->last->stage))
			(++made->last)->stage = plan->stages[i];
	return made;
}

static void pipeline_free(struct pipeline *pipeline)
{
	const struct gputopo_device *device = pipeline->transfer->device;

	for (size_t i = 0; i < min_size(pipeline->cut, pipeline->block_count); i++) {
		in_place_unpin(pipeline->transfer, &pipeline->blocks[i].piece, false);
		for (size_t which = 0; which <= number_of(pipeline, pipeline->last); which++)
			event_drop(&pipeline->blocks[i].events[which]);
	}
	while (pipeline->buffer_count)
		engine_give_back(engine_of(device), pipeline->buffers[--pipeline->buffer_count]);
	if (pipeline->stream)
		internal_stream_give_back(engine_of(device), pipeline->stream);
	free(pipeline);
}

/* One thread with no staging memory has nothing to overlap, and so allocates nothing. */
static int run_alone(const struct transfer *transfer, const struct copy_plan *plan)
{
	struct cursor cursor = transfer_start(transfer);
	struct transfer_piece piece = { .size = 0 };
	int r = 0;

	while (r == 0 && cursor.segment < transfer->count) {
		transfer_cut(transfer, &cursor, plan->ring.block_size, &piece);
		r = stages_run_on_cpu(transfer, plan, &piece, false);
		if (r == 0)
			r = transfer_report(transfer, piece.size);
	}
	return r;
}

int pipeline_run(const struct transfer *transfer, const struct copy_plan *plan,
		 const struct cpuset *cpus)
{
	const bool uses_device = plan->stages[0] == STAGE_DMA || plan->stages[1] == STAGE_DMA;
	struct pipeline *pipeline;
	TRACE("pipeline");
	int r = 0;

	if (!uses_device && !plan->needs_staging && plan->threads == 1)
		return run_alone(transfer, plan);
	pipeline = pipeline_new(transfer, plan);
	if (!pipeline)
		return error_no_memory();
	if (uses_device && !transfer->staged_route)
		r = internal_stream_take(engine_of(transfer->device), &pipeline->stream);
	if (r == 0)
		r = transfer->staged_route ? lead(pipeline) : lead_workers(pipeline, cpus);
	if (r < 0 && pipeline->stream)
		queue_abandon(pipeline->stream, r);
	pipeline_free(pipeline);
	return r;
}
