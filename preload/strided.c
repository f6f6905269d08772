/* SPDX-License-Identifier: MIT */
#include "preload/strided.h"

#include "preload/capture.h"
#include "preload/pointer.h"

#define PART_MIN MIB
#define PARTS_WANTED 4

/* Whole planes, or some rows of one. */
struct part {
	size_t y, z, rows, planes;
};

struct job {
	const struct engine *engine;
	const struct bounce *bounce;
	const struct shape *shape;
	const struct side *host, *device;
	bool is_upload;
};

static bool next_part(const struct shape *shape, struct part *part)
{
	const size_t size =
		min_size(max_size(shape->bytes / PARTS_WANTED, PART_MIN), STRIDED_WIDTH_MAX);
	const size_t rows = max_size(size / shape->width, 1);
	const size_t planes = max_size(rows / shape->rows, 1);

	part->y += part->rows;
	if (part->y == shape->rows) {
		part->y = 0;
		part->z += part->planes;
	}
	part->rows = min_size(rows, shape->rows - part->y);
	part->planes = min_size(planes, shape->planes - part->z);
	return part->planes;
}

static uintptr_t start_of(const struct side *side, const struct part *part)
{
	return side_start(side) + part->y * side->row_stride + part->z * side->plane_stride;
}

static void move_rows_here(char *to, const char *from, const struct gputopo_block *block)
{
	for (size_t z = 0; z < block->planes; z++)
		for (size_t y = 0; y < block->rows; y++)
			memcpy(to + z * block->to_plane_stride + y * block->to_row_stride,
			       from + z * block->from_plane_stride + y * block->from_row_stride,
			       block->width);
}

static const char *move_on_host(const struct job *job, const struct part *part, size_t half)
{
	const size_t width = job->shape->width;
	const struct side packed = { .base = (uintptr_t)job->bounce->halves[half].memory,
				     .row_stride = width,
				     .plane_stride = width * part->rows };
	const struct side own = { .base = start_of(job->host, part),
				  .row_stride = job->host->row_stride,
				  .plane_stride = job->host->plane_stride };
	const struct side *to = job->is_upload ? &packed : &own,
			  *from = job->is_upload ? &own : &packed;
	const struct gputopo_block block = { width,
					     part->rows,
					     part->planes,
					     to->row_stride,
					     to->plane_stride,
					     from->row_stride,
					     from->plane_stride };

	/* Part of the program's memory may be registered, which the library gives to its kernel. */
	if (pointer_classify(own.base) != MEMORY_PAGEABLE)
		move_rows_here((char *)to->base, (const char *)from->base, &block);
	else if (library->copy_block(
			 job->engine->queue, (struct gputopo_place){ .host = (void *)to->base },
			 (struct gputopo_place){ .host = (void *)from->base }, &block, 0, NULL) < 0)
		return library->error_message();
	return NULL;
}

static const char *start_on_device(const struct job *job, const struct part *part, size_t half)
{
	const struct side *side = job->device;
	void *packed = job->bounce->halves[half].memory;
	CUDA_MEMCPY3D copy = { .WidthInBytes = job->shape->width,
			       .Height = part->rows,
			       .Depth = part->planes };

	if (job->is_upload) {
		copy.srcMemoryType = CU_MEMORYTYPE_HOST;
		copy.srcHost = packed;
		copy.dstMemoryType = CU_MEMORYTYPE_DEVICE;
		copy.dstDevice = start_of(side, part);
	} else {
		copy.dstMemoryType = CU_MEMORYTYPE_HOST;
		copy.dstHost = packed;
		copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
		copy.srcDevice = start_of(side, part);
	}
	*(job->is_upload ? &copy.srcPitch : &copy.dstPitch) = copy.WidthInBytes;
	*(job->is_upload ? &copy.srcHeight : &copy.dstHeight) = part->rows;
	*(job->is_upload ? &copy.dstPitch : &copy.srcPitch) = side->row_stride;
	*(job->is_upload ? &copy.dstHeight : &copy.srcHeight) =
		side->plane_stride / side->row_stride;
	return driver->cuMemcpy3DAsync(&copy, job->bounce->halves[half].stream) ?
		       "the driver refused a part of a strided copy" :
		       NULL;
}

static const char *finish(const struct job *job, size_t half)
{
	return library->queue_finish(job->bounce->halves[half].queue) < 0 ?
		       library->error_message() :
		       NULL;
}

static const char *upload(const struct job *job)
{
	struct part part = { 0 };
	const char *problem = NULL;

	for (size_t half = 0; !problem && next_part(job->shape, &part); half ^= 1) {
		problem = finish(job, half);
		if (!problem)
			problem = move_on_host(job, &part, half);
		if (!problem)
			problem = start_on_device(job, &part, half);
	}
	return problem;
}

static const char *download(const struct job *job)
{
	struct part next = { 0 };
	bool has_next = next_part(job->shape, &next);
	const char *problem = start_on_device(job, &next, 0);

	for (size_t half = 0; !problem && has_next; half ^= 1) {
		const struct part part = next;

		has_next = next_part(job->shape, &next);
		if (has_next)
			problem = start_on_device(job, &next, half ^ 1);
		if (!problem)
			problem = finish(job, half);
		if (!problem)
			problem = move_on_host(job, &part, half);
	}
	return problem;
}

/* What it makes is the context's, and ends with that. */
static bool prepare(const struct engine *engine, struct bounce *bounce)
{
	for (struct half *half = bounce->halves; half < bounce->halves + 2; half++)
		if ((!half->memory && library->host_alloc(engine->device, STRIDED_WIDTH_MAX, 0,
							  &half->memory) < 0) ||
		    (!half->queue && library->queue_new(engine->device, 0, &half->queue) < 0) ||
		    library->queue_get_cuda(half->queue, &half->stream) < 0)
			return false;
	return true;
}

static const char *run(const struct job *job)
{
	CAPTURE_RELAXED();
	const char *problem = job->is_upload ? upload(job) : download(job);

	for (size_t half = 0; half < 2; half++) {
		const char *late = finish(job, half);

		problem = problem ? problem : late;
	}
	return problem;
}

const char *strided_copy(struct engine *engine, const struct shape *shape, bool is_upload)
{
	struct bounce *bounce = engine->bounces;
	const char *problem;

	/* Each that is taken is in a copy that waits for nothing else. */
	while (atomic_exchange(&bounce->is_taken, true))
		if (++bounce == engine->bounces + BOUNCES) {
			bounce = engine->bounces;
			usleep(50);
		}
	problem = prepare(engine, bounce) ?
			  run(&(struct job){ engine, bounce, shape,
					     is_upload ? &shape->from : &shape->to,
					     is_upload ? &shape->to : &shape->from, is_upload }) :
			  library->error_message();
	bounce->is_taken = false;
	return problem;
}
