/* SPDX-License-Identifier: MIT */
#include "backends/opencl/memory.h"

#include "backends/opencl/driver.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define GLOBAL_FREE_MEMORY_AMD 0x4039

/* Only AMD's driver says. For the others it is the total less what this device was asked for. */
int opencl_free_memory(void *device, size_t *bytes)
{
	const struct opencl_device *own = device;
	size_t kilobytes[2], total = (size_t)opencl_number(own->id, CL_DEVICE_GLOBAL_MEM_SIZE);

	if (opencl.clGetDeviceInfo(own->id, GLOBAL_FREE_MEMORY_AMD, sizeof(kilobytes), kilobytes,
				   NULL) == CL_SUCCESS)
		*bytes = kilobytes[0] * KIB;
	else
		*bytes = total - min_size(total, own->allocated);
	return 0;
}

static int create(const struct opencl_device *own, size_t size, void *host, cl_mem *memory)
{
	cl_int result;

	*memory = opencl.clCreateBuffer(own->context,
					CL_MEM_READ_WRITE | (host ? CL_MEM_USE_HOST_PTR : 0), size,
					host, &result);
	return opencl_check(result, "clCreateBuffer");
}

int opencl_memory_new(void *device, size_t size, void **memory)
{
	struct opencl_device *own = device;
	size_t free_bytes = 0;
	cl_mem made;
	int r = opencl_free_memory(device, &free_bytes);

	/* Some drivers never refuse, and fail at a later use. */
	if (r == 0 && size > free_bytes)
		r = error_set(-ENOMEM, "the device has %s left", SIZE_TEXT(free_bytes));
	if (r == 0)
		r = create(own, size, NULL, &made);
	if (r != 0)
		return r;
	r = OPENCL(clEnqueueMigrateMemObjects, own->chores, 1, &made,
		   CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
	if (r == 0)
		r = OPENCL(clFinish, own->chores);
	if (r < 0) {
		opencl.clReleaseMemObject(made);
		return r;
	}
	own->allocated += size;
	*memory = made;
	return 0;
}

int opencl_memory_check(void *device, void *memory, size_t size)
{
	const struct opencl_device *own = device;
	cl_context context = NULL;
	size_t whole = 0;

	opencl.clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL);
	opencl.clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof(whole), &whole, NULL);
	if (context != own->context)
		return error_set(
			-EINVAL,
			"the cl_mem is not in the device's context; open that with gputopo_device_open_opencl()");
	return size > whole ? error_set(-ERANGE, "the cl_mem ends after %s", SIZE_TEXT(whole)) : 0;
}

int opencl_memory_free(void *device, void *memory, size_t size)
{
	((struct opencl_device *)device)->allocated -= size;
	return OPENCL(clReleaseMemObject, memory);
}

int opencl_part_new(void *device, void *memory, size_t offset, size_t size, void **part)
{
	cl_int result;

	*part = opencl.clCreateSubBuffer(memory, 0, CL_BUFFER_CREATE_TYPE_REGION,
					 &(cl_buffer_region){ offset, size }, &result);
	return opencl_check(result, "clCreateSubBuffer");
}

void opencl_part_free(void *device, void *part)
{
	opencl.clReleaseMemObject(part);
}

/* OpenCL has no call to pin. A buffer over the pages, kept mapped, has that effect. */
int opencl_pin(void *device, void *address, size_t size, enum pinning pinning, void **memory)
{
	const struct opencl_device *own = device;
	cl_int result = CL_SUCCESS;
	cl_mem made;
	/* A driver may write a buffer's pages back at any time, even those of a read-only one. */
	int r = pinning == PIN_READ_ONLY ?
			error_set(-ENOTSUP, "OpenCL cannot pin read-only memory") :
			create(own, size, address, &made);

	if (r != 0)
		return r;
	if (pinning != PIN_IN_PLACE)
		opencl.clEnqueueMapBuffer(own->chores, made, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
					  size, 0, NULL, NULL, &result);
	if (result == CL_SUCCESS)
		*memory = made;
	else
		opencl.clReleaseMemObject(made);
	return opencl_check(result, "clEnqueueMapBuffer");
}

int opencl_unpin(void *device, void *address, void *memory, bool in_place)
{
	const struct opencl_device *own = device;
	int r = in_place ? 0 :
			   OPENCL(clEnqueueUnmapMemObject, own->chores, memory, address, 0, NULL,
				  NULL);

	if (r == 0)
		r = OPENCL(clFinish, own->chores);
	return r < 0 ? r : OPENCL(clReleaseMemObject, memory);
}

int opencl_space_granule(void *device, size_t *granule)
{
	*granule = page_size();
	return 0;
}

int opencl_span_commit(void *device, struct span *span)
{
	void *memory;
	int r = opencl_memory_new(device, span->size, &memory);

	if (r == 0)
		span->address = memory;
	return r;
}

int opencl_span_decommit(void *device, const struct span *span)
{
	return opencl_memory_free(device, span->address, span->size);
}

int opencl_span_move(void *device, const struct span *from, struct span *to)
{
	to->address = from->address;
	return 0;
}
