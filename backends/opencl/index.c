/* SPDX-License-Identifier: MIT */
#include "backends/opencl/index.h"

#include "backends/opencl/driver.h"
#include "lib/base/error.h"

int opencl_index_at(int64_t platform, int64_t index)
{
	for (size_t i = 0; i < opencl.device_count; i++)
		if ((int64_t)opencl.devices[i].platform_index == platform &&
		    (int64_t)opencl.devices[i].index == index)
			return (int)i;
	return error_set(-ENODEV, "OpenCL does not offer it");
}

int opencl_index_of(const void *id)
{
	for (size_t i = 0; i < opencl.device_count; i++)
		if (opencl.devices[i].id == id)
			return (int)i;
	return error_set(-ENODEV, "the cl_device_id is not one that clGetDeviceIDs() gives");
}

bool opencl_is_gpu(int index)
{
	return !(opencl_number(opencl.devices[index].id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU);
}
