/* SPDX-License-Identifier: MIT */
/* Inside one context the driver moves the data as it can. Between two, only AMD's has a way. */
#include "backends/opencl/peer.h"

#include "backends/opencl/driver.h"
#include "backends/opencl/index.h"
#include "lib/base/error.h"

#define PEER_DEVICES_AMD 0x4089

typedef __typeof__(opencl.clEnqueueCopyBuffer) copy_fn;

static copy_fn find_amd_copy(cl_device_id id)
{
	void *address = opencl.clGetExtensionFunctionAddressForPlatform(
		opencl.devices[opencl_index_of(id)].platform, "clEnqueueCopyBufferP2PAMD");
	copy_fn copy;

	memcpy(&copy, &address, sizeof(copy));
	return copy;
}

int opencl_peer_enable(void *device, void *peer, bool *is_new)
{
	const struct opencl_device *own = device, *other = peer;
	cl_device_id peers[OPENCL_DEVICES_MAX] = { NULL };

	*is_new = false;
	if (own->context == other->context)
		return 0;
	opencl.clGetDeviceInfo(own->id, PEER_DEVICES_AMD, sizeof(peers), peers, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		if (peers[i] == other->id && find_amd_copy(own->id))
			return 0;
	return error_set(-ENOTSUP, "they are in different OpenCL contexts; open both in one");
}

int opencl_stream_move(void *device, void *stream, const struct move *move)
{
	const struct opencl_device *to = move->to.device, *from = move->from.device;
	copy_fn copy =
		to->context == from->context ? opencl.clEnqueueCopyBuffer : find_amd_copy(to->id);
	int r = opencl_check(copy(stream, move->from.memory, move->to.memory, move->from.offset,
				  move->to.offset, move->size, 0, NULL, NULL),
			     "a copy between buffers");

	return r < 0 ? r : OPENCL(clFlush, stream);
}
