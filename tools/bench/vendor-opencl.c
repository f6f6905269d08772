/* SPDX-License-Identifier: MIT */
/* Only its copies are baselines. */
#include "backends/opencl/driver.h"
#include "tools/bench/vendor.h"

static void *commands;

static int start(struct gputopo_queue *queue)
{
	return gputopo_queue_get_opencl(queue, &commands);
}

static void stop(void)
{
	commands = NULL;
}

static int finish(void)
{
	return OPENCL(clFinish, commands);
}

static int copy_blocking(const struct copy *copy)
{
	int r = copy->direction == UPLOAD ?
			OPENCL(clEnqueueWriteBuffer, commands, copy->memory, CL_TRUE, copy->offset,
			       copy->size, copy->host, 0, NULL, NULL) :
			OPENCL(clEnqueueReadBuffer, commands, copy->memory, CL_TRUE, copy->offset,
			       copy->size, copy->host, 0, NULL, NULL);

	return r < 0 ? r : finish();
}

const struct vendor opencl_vendor = {
	.backend = "opencl",
	.pageable_names = { [UPLOAD] = "clEnqueueWriteBuffer", [DOWNLOAD] = "clEnqueueReadBuffer" },
	.start = start,
	.stop = stop,
	.copy_pageable = copy_blocking,
	.copy_pinned = copy_blocking,
	.finish = finish,
};
