/* SPDX-License-Identifier: MIT */
/* Requests with a file at one end or both. */
#include "lib/mover/file/gather.h"
#include "lib/mover/memory/pools.h"
#include "lib/mover/transfer/executor.h"

/* A shorter run is one write or two, which need not go side by side. */
#define ALLOCATE_FROM (4 * MIB)

static struct place place_in_file(uint64_t offset)
{
	return (struct place){ .offset = offset, .is_file = true };
}

/* Segments with a file at one end or both. The others are on any devices, or on the host. */
struct file_request {
	struct gputopo_queue *queue; /* whose device serves the segments that have none */
	struct gputopo_file *to, *from; /* one may be NULL */
	unsigned int flags;
	size_t count;
	struct segment *segments; /* which it changes */
	struct file_access *gathers; /* for each segment, with the rows that it reads; or NULL */
	uint64_t gathers_end;
	uint64_t disk; /* of the source, if that is a file */
};

static uint64_t end_of(const struct file_request *request, bool of_source)
{
	uint64_t end = 0;

	if (request->gathers)
		return request->gathers_end;
	for (const struct segment *segment = request->segments;
	     segment < request->segments + request->count; segment++)
		if (segment->size)
			end = max_size(end, (of_source ? segment->from : segment->to).offset +
						    segment->size);
	return end;
}

static int allocate_runs(const struct file_request *request, const struct file_access *access)
{
	int r = 0;

	for (size_t i = 0; i < request->count && r == 0;) {
		const uint64_t offset = request->segments[i].to.offset;
		size_t size = 0;

		while (i < request->count && request->segments[i].to.offset == offset + size)
			size += request->segments[i++].size;
		r = size >= ALLOCATE_FROM ? file_allocate(access, offset, size) : 0;
	}
	return r;
}

/* Returns NULL for a segment that the CPU can reach. */
static struct gputopo_device *device_needed(const struct segment *segment)
{
	return place_needs_device(&segment->to) || place_needs_device(&segment->from) ?
		       segment_device(segment) :
		       NULL;
}

/* Makes one transfer of each run of segments on one device. */
static int run_by_device(const struct file_request *request)
{
	int r = 0;

	for (size_t first = 0, end; first < request->count && r == 0; first = end) {
		struct gputopo_device *device = device_needed(&request->segments[first]);
		struct transfer transfer = { device ? device : request->queue->device,
					     request->segments + first, .flags = request->flags,
					     .queue = request->queue };

		for (end = first;
		     end < request->count && device_needed(&request->segments[end]) == device;)
			end++;
		transfer.count = end - first;
		r = executor_run(&transfer);
	}
	return r;
}

/* A segment whose rows lie apart gets an access of its own, which shares all else. */
static struct file_access *source_of(const struct file_request *request, size_t segment,
				     struct file_access *shared)
{
	struct file_access own = *shared;

	if (!request->gathers || !request->gathers[segment].rows.width)
		return shared;
	own.rows = request->gathers[segment].rows;
	request->gathers[segment] = own;
	return &request->gathers[segment];
}

/* Starts at once, in no queue's order. When it returns, nothing is in flight. */
static int file_request_run(const struct file_request *request)
{
	const bool is_strict = wants_strict(request->queue->device, request->flags);
	CLEANUP(file_end_access) struct file_access source = { request->from, is_strict };
	struct file_access sink = { request->to, is_strict, request->flags & GPUTOPO_DURABLE };
	int r = source.file ? file_begin_reading(&source, end_of(request, true)) : 0;

	if (r == 0 && sink.file)
		r = file_begin_writing(&sink, end_of(request, false));
	if (r == 0 && sink.is_durable)
		r = allocate_runs(request, &sink);
	for (size_t i = 0; i < request->count; i++) {
		struct segment *segment = &request->segments[i];

		if (source.file)
			segment->from.memory = source_of(request, i, &source);
		segment->to.memory = sink.file ? &sink : segment->to.memory;
	}
	if (r == 0)
		r = run_by_device(request);
	return r == 0 && sink.is_durable ? file_make_durable(sink.file) : r;
}

static int run_deferred(struct gputopo_queue *proxy, const void *request)
{
	return file_request_run(request);
}

static void release(const void *data)
{
	const struct file_request *request = data;

	file_drop(request->to);
	file_drop(request->from);
	free(request->segments);
	free(request->gathers);
}

/* Takes the result of making the request, and frees the request whatever that is. */
static int submit(const struct file_request *request, int result, struct gputopo_event **event)
{
	struct deferred_work work = { run_deferred, release };
	int r;

	if (result != 0) {
		free(request->segments);
		free(request->gathers);
		return result;
	}
	if (request->to)
		request->to->references++;
	if (request->from)
		request->from->references++;
	if (request->flags & GPUTOPO_ASYNC) {
		work.size = segments_size(request->segments, request->count);
		work.disk = request->disk;
		return copy_defer(request->queue, work, request, sizeof(*request), event);
	}
	r = queue_finish(request->queue);
	if (r == 0)
		r = file_request_run(request);
	release(request);
	return copy_conclude(request->queue, r, event);
}

static int check_file(struct file_request *request, const struct gputopo_file *file,
		      unsigned int need)
{
	int r = file_check_open_for(file, need);

	if (r != 0)
		return r;
	if (file->environment != request->queue->device->environment)
		return error_set(-EINVAL,
				 "the file and the queue are of different contexts; use one");
	request->disk = file->disk;
	return 0;
}

static int request_begin(struct gputopo_queue *queue, struct file_request *request, bool writes)
{
	int r = copy_check(queue, &request->flags, GPUTOPO_STRICT | (writes ? GPUTOPO_DURABLE : 0));

	if (r == 0)
		r = queue_check(queue);
	if (r != 0)
		return r;
	request->queue = queue;
	request->segments = calloc(max_size(request->count, 1), sizeof(*request->segments));
	return request->segments ? 0 : error_no_memory();
}

static int move_ranges(struct gputopo_queue *queue, struct gputopo_file *file, bool writes,
		       const struct gputopo_file_range *ranges, size_t count, unsigned int flags,
		       struct gputopo_event **event)
{
	struct file_request request = { NULL, writes ? file : NULL, writes ? NULL : file, flags,
					count };
	int r = ranges || !count ? request_begin(queue, &request, writes) :
				   error_set(-EINVAL, "the array of ranges is NULL");

	if (r == 0)
		r = check_file(&request, file, writes ? GPUTOPO_WRITE : GPUTOPO_READ);
	for (size_t i = 0; i < count && r == 0; i++) {
		struct segment *segment = &request.segments[i];

		segment->size = ranges[i].size;
		*(writes ? &segment->to : &segment->from) = place_in_file(ranges[i].offset);
		r = place_resolve(queue, &ranges[i].memory, segment->size,
				  writes ? &segment->from : &segment->to);
		if (r == 0)
			r = file_check_range(ranges[i].offset, segment->size);
		if (r != 0)
			r = error_set(r, "range %zu: %s", i, error_message());
	}
	return submit(&request, r, event);
}

int gputopo_file_read(struct gputopo_file *file, struct gputopo_queue *queue,
		      const struct gputopo_file_range *ranges, size_t count, unsigned int flags,
		      struct gputopo_event **event)
{
	return move_ranges(queue, file, false, ranges, count, flags, event);
}

static int add_block(struct file_request *request, size_t index,
		     const struct gputopo_file_block *block)
{
	struct segment *segment = &request->segments[index];
	struct file_rows *rows = &request->gathers[index].rows;
	uint64_t end;
	int r = gather_describe(block, rows, &segment->size, &end);

	if (r == 0)
		r = place_resolve(request->queue, &block->memory, segment->size, &segment->to);
	if (r != 0)
		return error_set(r, "block %zu: %s", index, error_message());
	segment->from = place_in_file(rows->width ? 0 : block->offset);
	request->gathers_end = max_size(request->gathers_end, end);
	return 0;
}

int gputopo_file_gather(struct gputopo_file *file, struct gputopo_queue *queue,
			const struct gputopo_file_block *blocks, size_t count, unsigned int flags,
			struct gputopo_event **event)
{
	struct file_request request = { NULL, NULL, file, flags, count };
	int r = blocks || !count ? request_begin(queue, &request, false) :
				   error_set(-EINVAL, "the array of blocks is NULL");

	if (r == 0)
		r = check_file(&request, file, GPUTOPO_READ);
	if (r == 0 && !(request.gathers = calloc(max_size(count, 1), sizeof(*request.gathers))))
		r = error_no_memory();
	for (size_t i = 0; i < count && r == 0; i++)
		r = add_block(&request, i, &blocks[i]);
	return submit(&request, r, event);
}

int gputopo_file_write(struct gputopo_file *file, struct gputopo_queue *queue,
		       const struct gputopo_file_range *ranges, size_t count, unsigned int flags,
		       struct gputopo_event **event)
{
	return move_ranges(queue, file, true, ranges, count, flags, event);
}

int gputopo_file_copy(struct gputopo_queue *queue, struct gputopo_file *to, uint64_t to_offset,
		      struct gputopo_file *from, uint64_t from_offset, size_t size,
		      unsigned int flags, struct gputopo_event **event)
{
	struct file_request request = { NULL, to, from, flags, 1 };
	int r = request_begin(queue, &request, true);

	if (r == 0)
		r = check_file(&request, to, GPUTOPO_WRITE);
	if (r == 0)
		r = check_file(&request, from, GPUTOPO_READ);
	if (r == 0)
		r = file_check_range(max_size(to_offset, from_offset), size);
	if (r == 0 && ranges_overlap(to_offset, from_offset, size) && files_are_same(to, from))
		r = error_set(-EINVAL,
			      "the source and the destination overlap; copy through a third place");
	if (r == 0)
		*request.segments = (struct segment){ place_in_file(to_offset),
						      place_in_file(from_offset), size };
	return submit(&request, r, event);
}
