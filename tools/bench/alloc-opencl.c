/* SPDX-License-Identifier: MIT */
/*
 * OpenCL allocates at a buffer's first use. So the latency is the time to make and to free a
 * buffer, plus what the first write to it takes more than the second.
 */
#include "lib/base/error.h"
#include "tools/bench/trial.h"

#ifdef HAVE_OPENCL
#include <math.h>
#include <stdio.h>

#include "backends/opencl/driver.h"

#define STEPS 201

struct objects {
	void *context, *id, *commands;
};

static int prepare(struct trial *trial)
{
	struct objects *objects = trial->allocated = calloc(1, sizeof(*objects));
	int r = objects ?
			gputopo_device_get_opencl(trial->device, &objects->context, &objects->id) :
			error_no_memory();

	if (r == -ENOTSUP)
		return error_set(-ENOENT, "%s", error_message());
	trial->baseline_name = "clCreateBuffer, first use, release";
	trial->bytes = MIB;
	return r < 0 ? r : gputopo_queue_get_opencl(trial->queue, &objects->commands);
}

static int use(const struct trial *trial, cl_mem memory, double *seconds)
{
	const struct objects *objects = trial->allocated;
	double start = seconds_now();
	int r = OPENCL(clEnqueueWriteBuffer, objects->commands, memory, CL_TRUE, 0,
		       sizeof(trial->seeds), &trial->seeds, 0, NULL, NULL);

	if (r == 0)
		r = OPENCL(clFinish, objects->commands);
	*seconds = seconds_now() - start;
	return r;
}

static int check(const struct trial *trial, cl_mem memory)
{
	const struct objects *objects = trial->allocated;
	uint64_t back = 0;
	int r = OPENCL(clEnqueueReadBuffer, objects->commands, memory, CL_TRUE, 0, sizeof(back),
		       &back, 0, NULL, NULL);

	return r == 0 && back != trial->seeds ? error_set(-EBADMSG, "wrong data came back") : r;
}

struct times {
	double calls[STEPS], first_extra[STEPS], write[STEPS];
};

static int cycle(struct trial *trial, enum contender contender, struct times *times, size_t step)
{
	const struct objects *objects = trial->allocated;
	struct gputopo_buffer *buffer = NULL;
	double start = seconds_now();
	cl_int result = CL_SUCCESS;
	cl_mem memory = NULL;
	int r;

	if (contender == BASELINE)
		memory = opencl.clCreateBuffer(objects->context, CL_MEM_READ_WRITE, trial->bytes,
					       NULL, &result);
	else if (gputopo_buffer_new(trial->queue, trial->bytes, 0, &buffer) == 0)
		memory = gputopo_buffer_get_pointer(buffer);
	times->calls[step] = seconds_now() - start;
	if (!memory)
		return result ? opencl_check(result, "clCreateBuffer") : -EIO;
	trial->seeds++;
	r = use(trial, memory, &times->first_extra[step]);
	if (r == 0)
		r = use(trial, memory, &times->write[step]);
	if (r == 0)
		r = check(trial, memory);
	if (r != 0)
		return r;
	times->first_extra[step] -= times->write[step];
	start = seconds_now();
	r = buffer ? gputopo_buffer_free(buffer, trial->queue) : OPENCL(clReleaseMemObject, memory);
	times->calls[step] += seconds_now() - start;
	return r;
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	struct times times;
	int r = 0;

	for (size_t i = 0; i < STEPS && r == 0; i++)
		r = cycle(trial, contender, &times, i);
	if (r != 0)
		return r;
	*seconds = median_of(times.calls, STEPS) + fmax(median_of(times.first_extra, STEPS), 0);
	snprintf(trial->note, sizeof(trial->note),
		 "neither side's time has the write itself, %.1f us",
		 median_of(times.write, STEPS) * 1e6);
	return 0;
}
#else
static int prepare(struct trial *trial)
{
	return error_set(-ENOENT, "this build has no OpenCL");
}

static int run(struct trial *trial, enum contender contender, double *seconds)
{
	*seconds = 0;
	return prepare(trial);
}
#endif

const struct bench_case alloc_opencl = { .name = "alloc-opencl",
					 .settings = "backend=opencl",
					 .rounds = 9,
					 .host_need = 1,
					 .device_need = 1,
					 .prepare = prepare,
					 .run = run };
