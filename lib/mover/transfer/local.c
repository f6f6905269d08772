/* SPDX-License-Identifier: MIT */
#include "lib/mover/transfer/local.h"

#include "lib/base/error.h"
#include "lib/mover/memory/registry.h"
#include "lib/mover/transfer/executor.h"

int local_refuse_pageable(void)
{
	return error_set(-ENOTSUP, "the host memory is not all pinned; take it from "
				   "gputopo_host_alloc(), or drop GPUTOPO_STRICT");
}

/* Gives how many bytes are pinned, from the first on, and the first registration's extent. */
static int measure_pinned(struct gputopo_device *device, const char *host, size_t size,
			  size_t *pinned, size_t *first)
{
	struct pointer_kind kind;

	for (*pinned = *first = 0; *pinned < size;
	     *pinned += min_size(kind.extent, size - *pinned)) {
		int r = registry_classify(device, host + *pinned, false, &kind);

		if (r < 0 || !kind.is_pinned)
			return r;
		*first = *first ? *first : kind.extent;
	}
	return 0;
}

int local_is_pinned(struct gputopo_device *device, const char *host, size_t size)
{
	size_t pinned, first;
	int r = measure_pinned(device, host, size, &pinned, &first);

	return r < 0 ? r : pinned == size;
}

int local_segment_is_pageable(struct gputopo_device *device, const struct segment *segment,
			      size_t size)
{
	int r = segment->to.device ? 1 : local_is_pinned(device, place_address(&segment->to), size);

	if (r > 0 && !segment->from.device)
		r = local_is_pinned(device, place_address(&segment->from), size);
	return r < 0 ? r : !r;
}

struct pinned_copy {
	struct copy copy;
	size_t first_extent;
};

/* One command may not cross from one registration to the next. */
static int copy_pinned(struct gputopo_queue *queue, const void *data)
{
	const struct copy *copy = &((const struct pinned_copy *)data)->copy;
	size_t extent = ((const struct pinned_copy *)data)->first_extent;

	if (extent >= copy->size)
		return queue_copy(queue, copy);
	for (size_t at = 0;;) {
		const struct copy part = copy_part(copy, at, extent);
		struct pointer_kind kind;
		int r = queue_copy(queue, &part);

		at += part.size;
		if (r < 0 || at == copy->size)
			return r;
		r = registry_classify(queue->device, copy->host + at, false, &kind);
		if (r < 0 || !kind.is_pinned)
			return r < 0 ? r :
				       error_set(-EIO, "the memory was unpinned during the copy");
		extent = kind.extent;
	}
}

int local_run_pageable(struct gputopo_queue *queue, struct transfer transfer)
{
	int r = transfer.flags & GPUTOPO_STRICT ? local_refuse_pageable() : queue_check(queue);

	transfer.queue = queue;
	transfer.follows_queue = true;
	return r < 0 ? r : executor_run(&transfer);
}

static void copy_and_free(void *copy)
{
	copy_by_cpu(copy);
	free(copy);
}

static int copy_on_host(struct gputopo_queue *queue, const struct segment *segment,
			unsigned int flags)
{
	const struct copy copy = { UPLOAD, segment->to.memory, segment->to.offset,
				   place_address(&segment->from), segment->size };
	struct copy *kept;
	int r = queue_check(queue);

	if (r == 0)
		r = local_segment_is_pageable(queue->device, segment, segment->size);
	if (r != 0)
		return r < 0 ? r :
			       local_run_pageable(queue, (struct transfer){ queue->device, segment,
									    1, flags });
	queue_note_plan(queue, plan_of_one_stage(REASON_PINNED_ON_HOST, STAGE_CPU_COPY));
	kept = malloc(sizeof(*kept));
	if (!kept)
		return error_no_memory();
	*kept = copy;
	r = BACKEND(queue->device, stream_call, queue->stream, copy_and_free, kept);
	if (r < 0)
		free(kept);
	return r;
}

int local_copy(struct gputopo_queue *queue, const struct segment *segment, unsigned int flags)
{
	struct pinned_copy pinned_copy;
	size_t pinned;
	int r;

	if (!segment->to.device && !segment->from.device)
		return copy_on_host(queue, segment, flags);
	if (segment->to.device && segment->from.device) {
		queue_note_plan(queue, plan_of_one_stage(REASON_IN_DEVICE, STAGE_DMA));
		return segment_enqueue(queue, segment);
	}
	pinned_copy.copy = segment_as_copy(segment);
	r = measure_pinned(queue->device, pinned_copy.copy.host, segment->size, &pinned,
			   &pinned_copy.first_extent);
	if (r < 0)
		return r;
	if (pinned < segment->size)
		return local_run_pageable(queue, (struct transfer){ queue->device, segment, 1,
								    flags, .is_single = true,
								    .starts_pinned = pinned });
	queue_note_plan(queue, plan_of_one_stage(REASON_PINNED, STAGE_DMA));
	return flags & COPY_COMPLETES_IF_IDLE ?
		       queue_complete_if_idle(queue, copy_pinned, &pinned_copy) :
		       copy_pinned(queue, &pinned_copy);
}
