/* SPDX-License-Identifier: MIT */
/* The calls on regions that start from a context. */
#include "lib/base/error.h"
#include "lib/base/thread.h"
#include "lib/context/context.h"
#include "lib/mover/region/control.h"
#include "lib/mover/region/region.h"

int gputopo_region_new(struct gputopo *context, size_t size, unsigned int flags,
		       struct gputopo_region **region)
{
	int r = region ? context_check(context) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, flags);
	return r != 0 ? r : region_new(context->prefetcher, NULL, size, flags, region);
}

int gputopo_region_wrap(struct gputopo *context, void *memory, size_t size, unsigned int flags,
			struct gputopo_region **region)
{
	int r = memory && region ? context_check(context) : error_null_argument();

	if (r == 0)
		r = error_check_allocation(size, 0);
	if (r == 0)
		r = error_check_flags(flags, GPUTOPO_READ | GPUTOPO_WRITE | GPUTOPO_MANAGED);
	if (r == 0 && size > UINTPTR_MAX - (uintptr_t)memory)
		r = error_set(-ERANGE, "%zu bytes from %p pass the end of memory", size, memory);
	return r != 0 ? r : region_new(context->prefetcher, memory, size, flags, region);
}

int gputopo_review_patterns(struct gputopo *context)
{
	int r = context_check(context);

	if (r == 0)
		prefetcher_review(context->prefetcher);
	return r;
}
