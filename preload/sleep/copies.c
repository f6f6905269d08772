/* SPDX-License-Identifier: MIT */
#include "preload/sleep/copies.h"

#include "preload/sleep/allocations.h"
#include "preload/sleep/gate.h"

struct crossing {
	CUcontext to, from;
};

static bool is_crossing(CUdeviceptr to, CUdeviceptr from, struct crossing *crossing)
{
	if (!allocations_span_devices())
		return false;
	LOCKED(&memory_lock);
	const struct mapping *target = mapping_at(to), *source = mapping_at(from);

	if (!block_at(target, to) || !block_at(source, from) ||
	    (target->writers & device_bit(source->device) &&
	     source->readers & device_bit(target->device)))
		return false;
	*crossing = (struct crossing){ target->context, source->context };
	return true;
}

/* The synchronous calls do not wait for a copy between GPUs either. */
#define DEFINE_COPIES(suffix, default_stream)                                               \
	CUresult copy_now##suffix(CUdeviceptr to, CUdeviceptr from, size_t size)            \
	{                                                                                   \
		struct crossing ends;                                                       \
                                                                                            \
		return is_crossing(to, from, &ends) ?                                       \
			       cuda.cuMemcpyPeerAsync(to, ends.to, from, ends.from, size,   \
						      default_stream) :                     \
			       NEXT(copy_now)(to, from, size);                              \
	}                                                                                   \
                                                                                            \
	CUresult copy_in_order##suffix(CUdeviceptr to, CUdeviceptr from, size_t size,       \
				       CUstream stream)                                     \
	{                                                                                   \
		struct crossing ends;                                                       \
                                                                                            \
		return is_crossing(to, from, &ends) ?                                       \
			       cuda.cuMemcpyPeerAsync(to, ends.to, from, ends.from, size,   \
						      stream ? stream : (default_stream)) : \
			       NEXT(copy_in_order)(to, from, size, stream);                 \
	}

DEFINE_COPIES(, CU_STREAM_LEGACY)
DEFINE_COPIES(_per_thread, CU_STREAM_PER_THREAD)
