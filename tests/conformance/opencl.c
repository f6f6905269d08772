/* SPDX-License-Identifier: MIT */
/* Living inside an application's own OpenCL context. */
#include "backends/opencl/driver.h"
#include "tests/conformance/suites.h"

static cl_context context;
static cl_device_id id;

static void set_up(void)
{
	rig_set_up();
	id = opencl.devices[rig.index].id;
	context = opencl.clCreateContext(NULL, 1, &id, NULL, NULL, NULL);
}

START_TEST(the_applications_context_queue_and_memory_work_and_stay_its_own)
{
	cl_command_queue commands = opencl.clCreateCommandQueue(context, id, 0, NULL);
	cl_mem memory = opencl.clCreateBuffer(context, CL_MEM_READ_WRITE, MIB, NULL, NULL);
	AUTO_FREE char *back = malloc(MIB);
	struct gputopo_buffer *buffer;
	struct gputopo_queue *queue;
	char *host;

	FAILS(gputopo_queue_wrap_opencl(rig.device, commands, &queue), -EINVAL, "another context");
	FAILS(gputopo_buffer_wrap(rig.device, memory, MIB, &buffer), -EINVAL,
	      "not in the device's");
	OK(gputopo_device_open_opencl(rig.context, context, id, &rig.device));
	OK(gputopo_queue_wrap_opencl(rig.device, commands, &queue));
	FAILS(gputopo_buffer_wrap(rig.device, memory, MIB + 1, &buffer), -ERANGE, "ends");
	OK(gputopo_buffer_wrap(rig.device, memory, MIB, &buffer));
	fill(host = new_pinned(MIB), 0, MIB, 1);
	OK(gputopo_upload(queue, buffer, 0, host, MIB, GPUTOPO_STRICT, NULL));
	gputopo_free(steal(&rig.context));

	OK(OPENCL(clEnqueueReadBuffer, commands, memory, CL_TRUE, 0, MIB, back, 0, NULL, NULL));
	ck_assert(matches(back, 0, MIB, 1));
	OK(OPENCL(clReleaseMemObject, memory));
	OK(OPENCL(clReleaseCommandQueue, commands));
	OK(OPENCL(clReleaseContext, context));
}

START_TEST(a_queue_that_is_out_of_order_is_refused)
{
	cl_command_queue commands = opencl.clCreateCommandQueue(
		context, id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
	struct gputopo_queue *queue;

	OK(gputopo_device_open_opencl(rig.context, context, id, &rig.device));
	FAILS(gputopo_queue_wrap_opencl(rig.device, commands, &queue), -ENOTSUP, "out of order");
	FAILS(gputopo_queue_wrap_cuda(rig.device, NULL, &queue), -ENOTSUP, "not cuda");
}

Suite *opencl_suite(void)
{
	return SUITE("opencl", set_up,
		     the_applications_context_queue_and_memory_work_and_stay_its_own,
		     a_queue_that_is_out_of_order_is_refused);
}
