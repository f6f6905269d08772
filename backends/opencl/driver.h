/* SPDX-License-Identifier: MIT */
/* The ICD loader's functions, and the back end's device. */
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <stdatomic.h>

#include "lib/base/library.h"

#define OPENCL_FUNCTIONS(X)                                \
	X(clGetPlatformIDs, false)                         \
	X(clGetPlatformInfo, false)                        \
	X(clGetDeviceIDs, false)                           \
	X(clGetDeviceInfo, false)                          \
	X(clCreateContext, false)                          \
	X(clGetContextInfo, false)                         \
	X(clRetainContext, false)                          \
	X(clReleaseContext, false)                         \
	X(clCreateCommandQueue, false)                     \
	X(clGetCommandQueueInfo, false)                    \
	X(clRetainCommandQueue, false)                     \
	X(clReleaseCommandQueue, false)                    \
	X(clFlush, false)                                  \
	X(clFinish, false)                                 \
	X(clEnqueueMarkerWithWaitList, false)              \
	X(clEnqueueBarrierWithWaitList, false)             \
	X(clEnqueueWriteBuffer, false)                     \
	X(clEnqueueReadBuffer, false)                      \
	X(clEnqueueCopyBuffer, false)                      \
	X(clEnqueueWriteBufferRect, false)                 \
	X(clEnqueueReadBufferRect, false)                  \
	X(clEnqueueCopyBufferRect, false)                  \
	X(clGetExtensionFunctionAddressForPlatform, false) \
	X(clEnqueueMapBuffer, false)                       \
	X(clEnqueueUnmapMemObject, false)                  \
	X(clEnqueueMigrateMemObjects, false)               \
	X(clCreateUserEvent, false)                        \
	X(clSetUserEventStatus, false)                     \
	X(clGetEventInfo, false)                           \
	X(clGetEventProfilingInfo, false)                  \
	X(clWaitForEvents, false)                          \
	X(clReleaseEvent, false)                           \
	X(clCreateBuffer, false)                           \
	X(clCreateSubBuffer, false)                        \
	X(clGetMemObjectInfo, false)                       \
	X(clReleaseMemObject, false)

#define OPENCL_DEVICES_MAX 256

/* Filled by opencl_start(), and constant from then on. */
struct opencl_driver {
	OPENCL_FUNCTIONS(LIBRARY_FIELD)
	struct listed_device {
		cl_platform_id platform;
		cl_device_id id;
		size_t platform_index, index;
	} devices[OPENCL_DEVICES_MAX];
	size_t device_count;
};

extern struct opencl_driver opencl;

int opencl_start(void);

/* 0 for success; else sets the error, naming the call. */
int opencl_check(cl_int result, const char *call);
#define OPENCL(name, ...) opencl_check(opencl.name(__VA_ARGS__), #name)

/* A number of 32 or 64 bits, or -ENODATA. */
int64_t opencl_number(cl_device_id device, cl_device_info name);

struct opencl_device {
	cl_device_id id;
	cl_context context;
	cl_command_queue chores; /* for mapping and allocating, which nothing holds up */
	atomic_size_t allocated, calls_running;
};
