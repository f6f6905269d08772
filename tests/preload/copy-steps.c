/* SPDX-License-Identifier: MIT */
/* The generator's copies. */
#include "tests/preload/world.h"

enum form { DIRECTED, GENERIC, PLANE, UNALIGNED_PLANE, VOLUME, FORMS };

struct layout {
	size_t x, y, z, pitch, height;
};

struct request {
	enum form form;
	bool is_upload, is_async, is_unified;
	bool zero_is_per_thread, names_stream; /* which export, and whether it is given stream 0 */
	int stream;
	char *host_buffer, *host;
	CUdeviceptr device_buffer, device;
	size_t device_room;
	size_t width, rows, planes;
	struct layout on_host, on_device;
	unsigned int level;
};

static size_t choose_size(struct world *world)
{
	static const size_t sizes[] = { 1,	 70 * KIB, 2 * MIB - 1, 2 * MIB, 3 * MIB,
					4 * MIB, 6 * MIB,  8 * MIB,	8 * MIB };
	const size_t size = sizes[choose(world, ARRAY_SIZE(sizes))];

	return size + (choose(world, 2) ? choose(world, 5000) : 0);
}

/* It fits in a buffer, but for the mapped one, which is shorter. */
static struct layout choose_layout(struct world *world, const struct request *request)
{
	struct layout layout = { .pitch = request->width, .height = request->rows };

	if (request->form < PLANE || !choose(world, 4))
		return layout;
	layout.x = choose(world, request->width / 32 + 1);
	layout.y = choose(world, request->rows / 32 + 1);
	layout.z = request->planes >= 32 ? choose(world, 2) : 0;
	layout.pitch += layout.x + choose(world, request->width / 32 + 1);
	layout.height += layout.y + choose(world, request->rows / 32 + 1);
	return layout;
}

static void choose_memory(struct world *world, struct request *request)
{
	char *const hosts[] = { world->pinned, world->half_pinned };
	const CUdeviceptr devices[] = { world->mapped, world->pooled, world->managed };
	const size_t host = choose(world, 10), device = choose(world, 9);

	request->host_buffer = host < ARRAY_SIZE(hosts) ? hosts[host] : world->pageable;
	request->device_buffer =
		device < ARRAY_SIZE(devices) && devices[device] ? devices[device] : world->plain;
	request->device_room = request->device_buffer == world->mapped ? 2 * MAPPING : ROOM;
	request->host = request->host_buffer + choose(world, 4100);
	request->device = request->device_buffer + choose(world, 4100);
}

static struct request choose_request(struct world *world)
{
	const size_t size = choose_size(world);
	struct request request = { .width = size, .rows = 1, .planes = 1 };

	request.form = (enum form)choose(world, FORMS);
	request.is_upload = choose(world, 2);
	request.is_async = request.form != UNALIGNED_PLANE && choose(world, 2);
	request.is_unified =
		request.form == GENERIC || (request.form > GENERIC && choose(world, 2));
	request.zero_is_per_thread = choose(world, 2);
	request.names_stream = request.is_async && choose(world, 4);
	request.stream = request.zero_is_per_thread ? PER_THREAD : LEGACY;
	if (request.names_stream)
		request.stream = (int)choose(world, STREAMS);
	if (request.form >= PLANE && size > 64 * KIB) {
		request.width = ((size_t)64 << choose(world, 8)) + choose(world, 3);
		request.planes = request.form == VOLUME && size > MIB ? 1 + choose(world, 40) : 1;
		request.rows = max_size(size / request.width / request.planes, 1);
	}
	request.on_host = choose_layout(world, &request);
	request.on_device = choose_layout(world, &request);
	choose_memory(world, &request);
	return request;
}

/* Only in ways that the driver answers with a code, and not with a crash. */
static int spoil(struct world *world, struct request *request)
{
	const int way = (int)choose(world, 7);

	if (way == 0 && !request->is_unified)
		request->host = NULL;
	else if (way == 1)
		request->device = request->device_buffer + request->device_room - MIB;
	else if (way == 2)
		request->on_device.pitch = request->width - 1;
	else if (way == 3)
		request->on_host.x = request->on_host.pitch - request->width + 1;
	else if (way == 4)
		request->level = 1;
	else if (way == 5)
		request->width = 0;
	else if (way == 6)
		MUST(cuCtxSetCurrent(NULL));
	return way;
}

#define SET_SIDE(copy, side, is_host, request)                                                   \
	do {                                                                                     \
		const struct layout *layout = is_host ? &request->on_host : &request->on_device; \
		copy.side##MemoryType = request->is_unified ? CU_MEMORYTYPE_UNIFIED :            \
					is_host		    ? CU_MEMORYTYPE_HOST :               \
							      CU_MEMORYTYPE_DEVICE;                          \
		copy.side##Host = is_host && !request->is_unified ? request->host : NULL;        \
		copy.side##Device = is_host ? (uintptr_t)request->host : request->device;        \
		copy.side##XInBytes = layout->x;                                                 \
		copy.side##Y = layout->y;                                                        \
		copy.side##Pitch = layout->pitch;                                                \
	} while (0)

#define SET_SIDES(copy, request)                                   \
	do {                                                       \
		SET_SIDE(copy, src, request->is_upload, request);  \
		SET_SIDE(copy, dst, !request->is_upload, request); \
	} while (0)

#define SYNC(name, v, version, ...)                                             \
	((__typeof__(name) *)reach(world, (uintptr_t)name, #name,               \
				   request->zero_is_per_thread ? v "_ptds" : v, \
				   version))(__VA_ARGS__)

#define ASYNC(name, v, version, ...)                                                       \
	((__typeof__(name) *)reach(world, (uintptr_t)name, #name,                          \
				   request->zero_is_per_thread ? v "_ptsz" : v, version))( \
		__VA_ARGS__, request->names_stream ? world->streams[request->stream] : NULL)

static CUresult call_1d(struct world *world, const struct request *request)
{
	const CUdeviceptr device = request->device, host = (uintptr_t)request->host;
	const CUdeviceptr to = request->is_upload ? device : host,
			  from = request->is_upload ? host : device;
	const size_t size = request->width;

	if (request->form == GENERIC)
		return request->is_async ? ASYNC(cuMemcpyAsync, "", 4000, to, from, size) :
					   SYNC(cuMemcpy, "", 4000, to, from, size);
	if (request->is_upload)
		return request->is_async ?
			       ASYNC(cuMemcpyHtoDAsync, "_v2", 3020, to, request->host, size) :
			       SYNC(cuMemcpyHtoD, "_v2", 3020, to, request->host, size);
	return request->is_async ?
		       ASYNC(cuMemcpyDtoHAsync, "_v2", 3020, request->host, from, size) :
		       SYNC(cuMemcpyDtoH, "_v2", 3020, request->host, from, size);
}

static CUresult call_2d(struct world *world, const struct request *request)
{
	CUDA_MEMCPY2D copy = { .WidthInBytes = request->width, .Height = request->rows };

	SET_SIDES(copy, request);
	if (request->form == UNALIGNED_PLANE)
		return SYNC(cuMemcpy2DUnaligned, "_v2", 3020, &copy);
	return request->is_async ? ASYNC(cuMemcpy2DAsync, "_v2", 3020, &copy) :
				   SYNC(cuMemcpy2D, "_v2", 3020, &copy);
}

static CUresult call_3d(struct world *world, const struct request *request)
{
	const struct layout *from = request->is_upload ? &request->on_host : &request->on_device;
	const struct layout *to = request->is_upload ? &request->on_device : &request->on_host;
	CUDA_MEMCPY3D copy = { .srcZ = from->z,
			       .srcLOD = request->level,
			       .srcHeight = from->height,
			       .dstZ = to->z,
			       .dstHeight = to->height,
			       .WidthInBytes = request->width,
			       .Height = request->rows,
			       .Depth = request->planes };

	SET_SIDES(copy, request);
	return request->is_async ? ASYNC(cuMemcpy3DAsync, "_v2", 3020, &copy) :
				   SYNC(cuMemcpy3D, "_v2", 3020, &copy);
}

static CUresult call(struct world *world, const struct request *request)
{
	const CUresult result = request->form < PLANE  ? call_1d(world, request) :
				request->form < VOLUME ? call_2d(world, request) :
							 call_3d(world, request);

	fprintf(world->log, "form %d upload %d async %d stream %d %zux%zux%zu: %d", request->form,
		request->is_upload, request->is_async, request->stream, request->width,
		request->rows, request->planes, result);
	return result;
}

static void overwrite(struct world *world, const struct request *request, CUstream stream)
{
	MUST(cuMemsetD8Async(request->device_buffer, (unsigned char)choose(world, 256),
			     request->device_room, stream));
}

/* Slow work on the copy's device memory, which the copy must follow for one reason or another. */
static void queue_earlier_work(struct world *world, const struct request *request)
{
	const size_t way = choose(world, 4);
	int stream = request->stream;

	if (way == 0)
		return;
	if (way == 1 && stream != NON_BLOCKING)
		stream = stream == LEGACY ? (choose(world, 2) ? BLOCKING : PER_THREAD) : LEGACY;
	if (way == 2)
		stream = stream == NON_BLOCKING ? OTHER_BLOCKING : NON_BLOCKING;
	dawdle(world, world->streams[stream]);
	overwrite(world, request, world->streams[stream]);
	if (way == 2) {
		MUST(cuEventRecord(world->event, world->streams[stream]));
		MUST(cuStreamWaitEvent(world->streams[request->stream], world->event, 0));
	}
}

static void log_buffers(struct world *world, const struct request *request)
{
	MUST(cuCtxSynchronize());
	MUST(cuMemcpyDtoH(world->readback, request->device_buffer, request->device_room));
	fprintf(world->log, ", host %zx, device %zx", (size_t)checksum(request->host_buffer, ROOM),
		(size_t)checksum(world->readback, request->device_room));
}

void step_copy(struct world *world)
{
	struct request request = choose_request(world);

	fill_with_noise(request.host_buffer, ROOM, choose(world, RAND_MAX));
	queue_earlier_work(world, &request);
	if (!choose(world, 6))
		fprintf(world->log, "spoilt %d ", spoil(world, &request));
	call(world, &request);
	MUST(cuCtxSetCurrent(world->context));
	/* Pageable memory is the program's again as soon as the call returns. */
	if (request.host_buffer == world->pageable && request.device_buffer != world->managed) {
		fprintf(world->log, ", at once %zx", (size_t)checksum(world->pageable, ROOM));
		memset(world->pageable, 0, ROOM);
	}
	log_buffers(world, &request);
}

/* A captured copy moves nothing until its graph is launched, and then the bytes of that time. */
void step_capture(struct world *world)
{
	struct request request = choose_request(world);
	CUstream stream = world->streams[NON_BLOCKING];
	CUgraphExec executable;
	CUgraph graph = NULL;
	CUresult result;

	request.is_async = request.names_stream = true;
	request.form = request.form == UNALIGNED_PLANE ? PLANE : request.form;
	request.stream = NON_BLOCKING;
	fill_with_noise(request.host_buffer, ROOM, choose(world, RAND_MAX));
	MUST(REACH(world, cuStreamBeginCapture, "_v2", 10010)(stream,
							      CU_STREAM_CAPTURE_MODE_GLOBAL));
	call(world, &request);
	result = REACH(world, cuStreamEndCapture, "", 10000)(stream, &graph);
	fprintf(world->log, ", captured %d", result);
	log_buffers(world, &request);
	if (result != CUDA_SUCCESS)
		return;
	fill_with_noise(request.host_buffer, ROOM, choose(world, RAND_MAX));
	result = cuGraphInstantiateWithFlags(&executable, graph, 0);
	fprintf(world->log, ", instantiated %d", result);
	if (result == CUDA_SUCCESS) {
		MUST(cuGraphLaunch(executable, stream));
		log_buffers(world, &request);
		MUST(cuGraphExecDestroy(executable));
	}
	MUST(cuGraphDestroy(graph));
}

void step_other_context(struct world *world)
{
	CUresult (*create)(CUcontext *, unsigned int, CUdevice) =
		FIND(world->library, *create, "cuCtxCreate_v2");
	CUdeviceptr memory;
	CUcontext context;
	void *pinned;

	MUST(create(&context, 0, world->device));
	MUST(cuMemAlloc(&memory, ROOM));
	MUST(cuMemAllocHost(&pinned, ROOM));
	fill_with_noise(world->pageable, ROOM, choose(world, RAND_MAX));
	fprintf(world->log, "other context: %d", cuMemcpyHtoD(memory, world->pageable, ROOM));
	fprintf(world->log, " %d", cuMemcpyDtoH(pinned, memory, ROOM));
	fprintf(world->log, " %zx", (size_t)checksum(pinned, ROOM));
	MUST(cuCtxDestroy(context));
	MUST(cuCtxSetCurrent(world->context));
}
