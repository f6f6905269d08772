/* SPDX-License-Identifier: MIT */
/* CUDA's devices, streams and copies. */
#include "backends/cuda/driver.h"
#include "backends/cuda/events.h"
#include "backends/cuda/hints.h"
#include "backends/cuda/launch.h"
#include "backends/cuda/memory.h"
#include "backends/cuda/packing.h"
#include "lib/base/error.h"
#include "lib/base/registration.h"

#define ALIGNMENT 256 /* what cuMemAlloc() promises, and libraries count on */
#define POLLS_MAX 64

static int count(int *devices)
{
	int r = cuda_driver_start();

	return r < 0 ? r : CUDA(cuDeviceGetCount, devices);
}

static int locate(int index, pci_address *address)
{
	static const CUdevice_attribute names[] = { CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
						    CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
						    CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID };
	int parts[ARRAY_SIZE(names)] = { 0 };
	CUdevice handle;
	int r = CUDA(cuDeviceGet, &handle, index);

	for (size_t i = 0; i < ARRAY_SIZE(names) && r == 0; i++)
		r = CUDA(cuDeviceGetAttribute, &parts[i], names[i], handle);
	*address = pci_address_of((uint32_t)parts[0], (uint8_t)parts[1], (uint8_t)parts[2], 0);
	return r;
}

static int open_device(int index, int node, void **device)
{
	AUTO_FREE struct cuda_device *opened = calloc(1, sizeof(*opened));
	int r = opened ? CUDA(cuDeviceGet, &opened->handle, index) : error_no_memory();

	if (r == 0)
		r = CUDA(cuDevicePrimaryCtxRetain, &opened->context, opened->handle);
	if (r < 0)
		return r;
	opened->index = index;
	pthread_mutex_init(&opened->lock, NULL);
	pthread_mutex_init(&opened->events_lock, NULL);
	*device = steal(&opened);
	return 0;
}

static void close_device(void *device)
{
	struct cuda_device *opened = device;

	cuda_events_close(device);
	if (opened->idle || opened->module || opened->packing_module) {
		CUDA_SCOPE(opened);

		if (opened->idle)
			cuda.cuStreamDestroy(opened->idle);
		if (opened->module)
			cuda.cuModuleUnload(opened->module);
		if (opened->packing_module)
			cuda.cuModuleUnload(opened->packing_module);
	}
	cuda.cuDevicePrimaryCtxRelease(opened->handle);
	free(opened);
}

static int get_traits(void *device, struct traits *traits)
{
	int integrated = 0;
	int r = CUDA(cuDeviceGetAttribute, &integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED,
		     ((struct cuda_device *)device)->handle);

	*traits = (struct traits){ ALIGNMENT, SIZE_MAX, integrated, .maps_host = true,
				   .largest_pinning = REGISTRATION_MAX };
	return r;
}

static int stream_new(void *device, void **stream)
{
	CUDA_SCOPE(device);
	CUstream made = NULL;
	int r = CUDA_IN_SCOPE(cuStreamCreate, &made, CU_STREAM_NON_BLOCKING);

	*stream = made;
	return r;
}

static int stream_adopt(void *device, void *stream)
{
	const struct cuda_device *own = device;
	CUDA_SCOPE(device);
	CUcontext context;
	int r;

	if (stream == CU_STREAM_PER_THREAD)
		return scope.result < 0 ? scope.result : 1;
	r = CUDA_IN_SCOPE(cuStreamGetCtx, stream, &context);
	if (r == 0 && context != own->context)
		return error_set(-EINVAL,
				 "the stream is not in the primary context of CUDA device %d; "
				 "open the device that it was created on",
				 own->index);
	return r;
}

static int finish_all(void *device)
{
	CUDA_SCOPE(device);

	return scope.result < 0 ? scope.result :
				  cuda_check(cuda.cuCtxSynchronize(), "cuCtxSynchronize");
}

static void stream_free(void *device, void *stream, bool adopted)
{
	CUDA_SCOPE(device);

	if (!adopted)
		cuda.cuStreamDestroy(stream);
}

static int stream_idle(void *device, void *stream)
{
	CUDA_SCOPE(device);

	return scope.result < 0 ? scope.result :
				  cuda_is_done(cuda.cuStreamQuery(stream), "cuStreamQuery");
}

static int stream_capturing(void *device, void *stream)
{
	CUDA_SCOPE(device);
	CUstreamCaptureStatus status;
	int r = CUDA_IN_SCOPE(cuStreamIsCapturing, stream, &status);

	return r < 0 ? r : status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static int stream_finish(void *device, void *stream)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuStreamSynchronize, stream);
}

static int stream_wait(void *device, void *stream, void *event)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuStreamWaitEvent, stream, event, 0);
}

static int stream_call(void *device, void *stream, void (*function)(void *), void *data)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuLaunchHostFunc, stream, function, data);
}

static int start_copy(void *stream, const struct copy *copy)
{
	CUdeviceptr address = device_address(copy->memory) + copy->offset;

	if (copy->direction == UPLOAD)
		return CUDA(cuMemcpyHtoDAsync, address, copy->host, copy->size, stream);
	return CUDA(cuMemcpyDtoHAsync, copy->host, address, copy->size, stream);
}

static int stream_copy(void *device, void *stream, const struct copy *copy)
{
	CUDA_SCOPE(device);

	return scope.result < 0 ? scope.result : start_copy(stream, copy);
}

/* A query would spoil a capture, so that is asked about first. */
static bool is_idle_in_scope(void *stream)
{
	CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_ACTIVE;

	return cuda.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
	       status == CU_STREAM_CAPTURE_STATUS_NONE &&
	       cuda.cuStreamQuery(stream) == CUDA_SUCCESS;
}

/* In one scope, and polled, since a twentieth of its time is 400 ns. */
static int stream_copy_if_idle(void *device, void *stream, const struct copy *copy,
			       bool is_known_idle)
{
	CUDA_SCOPE(device);

	if (scope.result < 0 || !(is_known_idle || is_idle_in_scope(stream)) ||
	    start_copy(stream, copy) < 0)
		return 0;
	for (int i = 0; i < POLLS_MAX; i++)
		if (cuda.cuStreamQuery(stream) == CUDA_SUCCESS)
			return 1;
	return CUDA(cuStreamSynchronize, stream) < 0 ? -EIO : 1;
}

static int stream_move(void *device, void *stream, const struct move *move)
{
	const struct cuda_device *to = move->to.device, *from = move->from.device;
	CUdeviceptr to_address = device_address(move->to.memory) + move->to.offset;
	CUdeviceptr from_address = device_address(move->from.memory) + move->from.offset;
	CUDA_SCOPE(device);

	if (to == from)
		return CUDA_IN_SCOPE(cuMemcpyDtoDAsync, to_address, from_address, move->size,
				     stream);
	return CUDA_IN_SCOPE(cuMemcpyPeerAsync, to_address, to->context, from_address,
			     from->context, move->size, stream);
}

static int stream_zero(void *device, void *stream, void *address, size_t size)
{
	CUDA_SCOPE(device);

	return CUDA_IN_SCOPE(cuMemsetD8Async, device_address(address), 0, size, stream);
}

static CUDA_MEMCPY3D describe_planes(const struct move *starts, const struct strided *block,
				     size_t first, size_t count)
{
	char *to = (char *)starts->to.memory + starts->to.offset + first * block->to.plane;
	char *from = (char *)starts->from.memory + starts->from.offset + first * block->from.plane;

	return (CUDA_MEMCPY3D){
		.srcMemoryType = starts->from.device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
		.srcHost = from,
		.srcDevice = device_address(from),
		.srcPitch = block->from.row,
		.srcHeight = count > 1 ? block->from.plane / block->from.row : block->height,
		.dstMemoryType = starts->to.device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
		.dstHost = to,
		.dstDevice = device_address(to),
		.dstPitch = block->to.row,
		.dstHeight = count > 1 ? block->to.plane / block->to.row : block->height,
		.WidthInBytes = block->width,
		.Height = block->height,
		.Depth = count
	};
}

/* CUDA wants a plane to be a whole number of rows, so any other goes a plane at a time. */
static int stream_rectangle(void *device, void *stream, const struct move *starts,
			    const struct strided *block)
{
	const size_t planes =
		block->to.plane % block->to.row || block->from.plane % block->from.row ?
			1 :
			block->depth;
	CUDA_SCOPE(device);
	int r = scope.result;

	if (max_size(block->to.row, block->from.row) > INT32_MAX)
		return error_set(-ENOTSUP, "a copy engine takes rows up to 2 GiB apart");
	for (size_t first = 0; first < block->depth && r == 0; first += planes) {
		const CUDA_MEMCPY3D copy = describe_planes(starts, block, first, planes);

		r = CUDA(cuMemcpy3DAsync, &copy, stream);
	}
	return r;
}

/* Without access the driver would stage a peer copy itself, in silence. */
static int peer_enable(void *device, void *peer, bool *is_new)
{
	const struct cuda_device *own = device, *other = peer;
	CUDA_SCOPE(device);
	CUresult result;
	int can = 0, r = CUDA_IN_SCOPE(cuDeviceCanAccessPeer, &can, own->handle, other->handle);

	if (r < 0)
		return r;
	if (!can)
		return error_set(-EPERM, "the driver offers no peer access between them");
	result = cuda.cuCtxEnablePeerAccess(other->context, 0);
	*is_new = result == CUDA_SUCCESS;
	return result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED ?
		       0 :
		       cuda_check(result, "cuCtxEnablePeerAccess");
}

static void peer_disable(void *device, void *peer)
{
	CUDA_SCOPE(device);

	cuda.cuCtxDisablePeerAccess(((struct cuda_device *)peer)->context);
}

static int health(void *device)
{
	struct cuda_device *own = device;
	void *stream = own->idle, *other = NULL;

	if (!stream) {
		int r = stream_new(device, &stream);

		if (r < 0)
			return r;
		if (!atomic_compare_exchange_strong(&own->idle, &other, stream))
			stream_free(device, stream, false);
	}
	return stream_finish(device, own->idle);
}

const struct backend cuda_backend = {
	.name = "cuda",
	.api = API_CUDA,
	.knows_addresses = true,
	.finishes_all = true,
	.captures = true,
	.knows_when_idle = true,
	.copies_if_idle = true,
	.has_kernels = true,
	.copies_rectangles = true,
	.closes_memory = true,
	.hides_failures = true,
	.pins = true,
	.knows_pointers = true,
	.allocates_pinned = true,
	.has_spaces = true,
	.may_refuse_spaces = true,
	.moves_spans = true,
	.controls_l2 = true,
	.has_managed_memory = true,
	.spans_devices = true,
	.pins_files = true,
	.frees_when_idle = true,
	.count = count,
	.locate = locate,
	.open = open_device,
	.close = close_device,
	.traits = get_traits,
	.free_memory = cuda_free_memory,
	.stream_new = stream_new,
	.stream_adopt = stream_adopt,
	.finish_all = finish_all,
	.stream_free = stream_free,
	.stream_capturing = stream_capturing,
	.stream_idle = stream_idle,
	.stream_finish = stream_finish,
	.stream_wait = stream_wait,
	.stream_call = stream_call,
	.stream_copy = stream_copy,
	.stream_copy_if_idle = stream_copy_if_idle,
	.stream_move = stream_move,
	.stream_zero = stream_zero,
	.stream_pieces = cuda_stream_pieces,
	.stream_strided = cuda_stream_strided,
	.stream_rectangle = stream_rectangle,
	.packs = true,
	.packing_load = cuda_packing_load,
	.stream_pack = cuda_stream_pack,
	.stream_unpack = cuda_stream_unpack,
	.stream_hash = cuda_stream_hash,
	.peer_enable = peer_enable,
	.peer_disable = peer_disable,
	.peer_reaches = cuda_peer_reaches,
	.health = health,
	.event_record = cuda_event_record,
	.event_poll = cuda_event_poll,
	.event_wait = cuda_event_wait,
	.event_free = cuda_event_free,
	.stamp_record = cuda_stamp_record,
	.stamp_elapsed = cuda_stamp_elapsed,
	.stamp_free = cuda_stamp_free,
	.memory_new = cuda_memory_new,
	.memory_check = cuda_memory_check,
	.memory_free = cuda_memory_free,
	.pin = cuda_pin,
	.unpin = cuda_unpin,
	.classify = cuda_classify,
	.host_new = cuda_host_new,
	.host_free = cuda_host_free,
	.space_granule = cuda_space_granule,
	.space_probe = cuda_space_probe,
	.space_reserve = cuda_space_reserve,
	.space_free = cuda_space_free,
	.span_commit = cuda_span_commit,
	.span_decommit = cuda_span_decommit,
	.span_move = cuda_span_move,
	.span_share = cuda_span_share,
	.l2_load = cuda_l2_load,
	.l2_hold = cuda_l2_hold,
	.l2_release = cuda_l2_release,
	.managed_prefetch = cuda_managed_prefetch,
	.managed_advise = cuda_managed_advise,
};
