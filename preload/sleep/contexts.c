/* SPDX-License-Identifier: MIT */
#include "preload/sleep/contexts.h"

#include "lib/base/fork.h"
#include "preload/gpu.h"
#include "preload/sleep/allocations.h"
#include "preload/sleep/gate.h"
#include "preload/sleep/saving.h"

/* A context or a pool that the program has made. Its entry is used again once it has ended. */
struct made {
	_Atomic(void *) object;
	struct made *older;
};

static _Atomic(struct made *) contexts, pools;

/* A drain holds it, so that no context ends under that. */
static pthread_mutex_t ending_lock = PTHREAD_MUTEX_INITIALIZER;

IN_EACH_CHILD(forget_contexts)
{
	if (!driver->library)
		return;
	pthread_mutex_init(&ending_lock, NULL);
	contexts = pools = NULL;
}

static bool replace(_Atomic(struct made *) *list, void *before, void *after)
{
	for (struct made *made = *list; made; made = made->older)
		if (atomic_compare_exchange_strong(&made->object, &(void *){ before }, after))
			return true;
	return false;
}

static bool add(_Atomic(struct made *) *list, void *object)
{
	struct made *made;

	if (replace(list, NULL, object))
		return true;
	made = malloc(sizeof(*made));
	if (!made)
		return false;
	*made = (struct made){ object, *list };
	while (!atomic_compare_exchange_weak(list, &made->older, made))
		continue;
	return true;
}

CUresult context_create(CUcontext *context, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)
{
	TRY(NEXT(context_create)(context, a, b, c, d));
	if (add(&contexts, *context))
		return CUDA_SUCCESS;
	cuda.cuCtxDestroy(*context);
	return CUDA_ERROR_OUT_OF_MEMORY;
}

/* The context's kernels may use its memory until it has ended. */
CUresult context_destroy(CUcontext context)
{
	LOCKED(&ending_lock);

	TRY(NEXT(context_destroy)(context));
	replace(&contexts, context, NULL);
	allocations_drop(context);
	return CUDA_SUCCESS;
}

CUresult context_end_primary(CUdevice device)
{
	CUcontext context;

	saving_stop();
	LOCKED(&ending_lock);

	context = gpu_find_primary(device);
	TRY(NEXT(context_end_primary)(device));
	if (context && !gpu_find_primary(device))
		allocations_drop(context);
	return CUDA_SUCCESS;
}

CUresult context_create_pool(CUmemoryPool *pool, const CUmemPoolProps *kind)
{
	TRY(NEXT(context_create_pool)(pool, kind));
	if (kind->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
		add(&pools, *pool);
	return CUDA_SUCCESS;
}

CUresult context_destroy_pool(CUmemoryPool pool)
{
	replace(&pools, pool, NULL);
	return NEXT(context_destroy_pool)(pool);
}

static CUresult visit(CUcontext context, CUresult (*function)(void *data), void *data)
{
	if (!context)
		return CUDA_SUCCESS;
	TRY_IN_CONTEXT(context);
	return function(data);
}

static CUresult visit_all(CUresult (*function)(void *data), void *data)
{
	int devices;

	/* cuInit() has failed, or found no GPU. */
	if (cuda.cuDeviceGetCount(&devices) != CUDA_SUCCESS)
		return CUDA_SUCCESS;
	for (CUdevice device = 0; device < devices; device++)
		TRY(visit(gpu_find_primary(device), function, data));
	for (const struct made *made = contexts; made; made = made->older)
		TRY(visit(made->object, function, data));
	return CUDA_SUCCESS;
}

/* The gate may have opened during the wait for the context before. */
static CUresult synchronize(void *unused)
{
	return gate_is_quiet() ? cuda.cuCtxSynchronize() : CUDA_ERROR_NOT_READY;
}

CUresult contexts_drain(void)
{
	LOCKED(&ending_lock);

	return visit_all(synchronize, NULL);
}

static CUresult add_device(void *devices)
{
	CUdevice device;

	TRY(driver->cuCtxGetDevice(&device));
	*(uint64_t *)devices |= device_bit(device);
	return CUDA_SUCCESS;
}

uint64_t contexts_devices(void)
{
	uint64_t devices = 0;

	visit_all(add_device, &devices);
	return devices;
}

static size_t trim(CUmemoryPool pool)
{
	cuuint64_t bytes = 0;

	if (pool && cuda.cuMemPoolTrimTo(pool, 0) == CUDA_SUCCESS)
		cuda.cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
	return bytes;
}

size_t contexts_trim_pools(void)
{
	const uint64_t devices = cuda.cuDeviceGetGraphMemAttribute ? contexts_devices() : 0;
	size_t bytes = 0;

	for (CUdevice device = 0; device < DEVICES_MAX; device++) {
		cuuint64_t of_graphs = 0;
		CUmemoryPool pool;

		if (!(devices & device_bit(device)) ||
		    cuda.cuDeviceGetDefaultMemPool(&pool, device))
			continue;
		cuda.cuDeviceGetGraphMemAttribute(device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
						  &of_graphs);
		bytes += trim(pool) + of_graphs;
	}
	for (const struct made *made = pools; made; made = made->older)
		bytes += trim(made->object);
	return bytes;
}
