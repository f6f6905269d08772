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

/* Another device of the same platform, or the same one again. */
static cl_device_id sibling(void)
{
	for (size_t i = 0; i < opencl.device_count; i++)
		if (opencl.devices[i].platform == opencl.devices[rig.index].platform &&
		    opencl.devices[i].id != id)
			return opencl.devices[i].id;
	return id;
}

static void check_route(struct gputopo_device *from, struct gputopo_device *to,
			enum gputopo_route_kind kind)
{
	struct gputopo_route route;

	OK(gputopo_device_get_route(from, to, MIB, &route, sizeof(route)));
	ck_assert_msg(route.kind == kind, "%s", route.reason);
	mix_copies(&(struct mix){ { from, to }, 2, .threads = 1, .steps = 60 });
}

START_TEST(devices_copy_direct_only_inside_one_context)
{
	cl_device_id ids[] = { id, sibling() };
	cl_context shared =
		opencl.clCreateContext(NULL, ids[1] == id ? 1 : 2, ids, NULL, NULL, NULL);
	struct gputopo_device *devices[2];

	for (size_t i = 0; i < 2; i++)
		OK(gputopo_device_open_opencl(rig.context, shared, ids[i], &devices[i]));
	check_route(devices[0], devices[1], GPUTOPO_ROUTE_DIRECT);
	check_route(rig.device, devices[1], GPUTOPO_ROUTE_STAGED);
}

/* AMD's extension, made up from the portable calls. */
static struct opencl_driver real;

static cl_int copy_p2p(cl_command_queue queue, cl_mem from, cl_mem to, size_t from_offset,
		       size_t to_offset, size_t size, cl_uint count, const cl_event *waits,
		       cl_event *event)
{
	AUTO_FREE char *bytes = malloc(size);
	cl_command_queue other;
	cl_context home;

	real.clFinish(queue);
	real.clGetMemObjectInfo(from, CL_MEM_CONTEXT, sizeof(cl_context), &home, NULL);
	other = real.clCreateCommandQueue(home, id, 0, NULL);
	real.clEnqueueReadBuffer(other, from, CL_TRUE, from_offset, size, bytes, 0, NULL, NULL);
	real.clReleaseCommandQueue(other);
	return real.clEnqueueWriteBuffer(queue, to, CL_TRUE, to_offset, size, bytes, 0, NULL, NULL);
}

static void *find_extension(cl_platform_id platform, const char *name)
{
	return strcmp(name, "clEnqueueCopyBufferP2PAMD") == 0 ? (void *)(uintptr_t)copy_p2p : NULL;
}

static cl_int get_info(cl_device_id device, cl_device_info name, size_t size, void *value,
		       size_t *written)
{
	if (name != 0x4089)
		return real.clGetDeviceInfo(device, name, size, value, written);
	memcpy(value, &id, sizeof(cl_device_id));
	return CL_SUCCESS;
}

START_TEST(amds_extension_joins_two_contexts)
{
	struct gputopo_device *other;

	real = opencl;
	opencl.clGetExtensionFunctionAddressForPlatform = find_extension;
	opencl.clGetDeviceInfo = get_info;
	OK(gputopo_device_open_opencl(rig.context, context, id, &other));
	check_route(rig.device, other, GPUTOPO_ROUTE_DIRECT);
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
		     devices_copy_direct_only_inside_one_context, amds_extension_joins_two_contexts,
		     a_queue_that_is_out_of_order_is_refused);
}
