/* SPDX-License-Identifier: MIT */
#include "backends/cuda/hints.h"

#include "backends/cuda/driver.h"
#include "lib/base/error.h"
#include "lib/base/text.h"

#define WINDOW CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW
#define SET_ASIDE CU_LIMIT_PERSISTING_L2_CACHE_SIZE

/* Half more than the data, which does not spread evenly over the cache. Gives what there is. */
static int set_aside(struct cuda_device *device, size_t size, size_t *room)
{
	int most = 0, widest = 0;
	int r = CUDA(cuDeviceGetAttribute, &most, CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE,
		     device->handle);

	if (r == 0)
		r = CUDA(cuDeviceGetAttribute, &widest,
			 CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE, device->handle);
	if (r == 0 && (!most || size > (size_t)widest))
		return error_set(-ENOTSUP, "the GPU can hold at most %s in L2",
				 SIZE_TEXT((size_t)most));
	if (r == 0)
		r = CUDA(cuCtxGetLimit, room, SET_ASIDE);
	if (r < 0)
		return r;
	if (!device->windows)
		device->set_aside_before = *room;
	size = min_size(size + size / 2, (size_t)most);
	if (size <= *room)
		return 0;
	r = CUDA(cuCtxSetLimit, SET_ASIDE, size);
	return r < 0 ? r : CUDA(cuCtxGetLimit, room, SET_ASIDE);
}

/* The window is what the stream had before. */
int cuda_l2_hold(void *device, void *stream, const char *address, size_t size, void **window)
{
	struct cuda_device *own = device;
	AUTO_FREE CUstreamAttrValue *before = calloc(1, sizeof(*before));
	CUstreamAttrValue value = { .accessPolicyWindow = { (void *)(uintptr_t)address, size, 1,
							    CU_ACCESS_PROPERTY_PERSISTING,
							    CU_ACCESS_PROPERTY_STREAMING } };
	CUDA_SCOPE(device);
	size_t room = 0;
	int r = before ? CUDA_IN_SCOPE(cuStreamGetAttribute, stream, WINDOW, before) :
			 error_no_memory();

	if (r == 0)
		r = set_aside(own, size, &room);
	if (r < 0)
		return r;
	if (!*window) {
		*window = steal(&before);
		own->windows++;
	}
	if (room < size)
		value.accessPolicyWindow.hitRatio = (float)room / (float)size;
	return CUDA(cuStreamSetAttribute, stream, WINDOW, &value);
}

int cuda_l2_release(void *device, void *stream, void *window)
{
	struct cuda_device *own = device;
	CUDA_SCOPE(device);
	int r = CUDA_IN_SCOPE(cuStreamSetAttribute, stream, WINDOW, window);

	free(window);
	if (--own->windows || r < 0)
		return r;
	r = cuda_check(cuda.cuCtxResetPersistingL2Cache(), "cuCtxResetPersistingL2Cache");
	return r < 0 ? r : CUDA(cuCtxSetLimit, SET_ASIDE, own->set_aside_before);
}

int cuda_managed_prefetch(void *device, void *stream, const char *address, size_t size)
{
	CUDA_SCOPE(device);
	int r = CUDA_IN_SCOPE(cuMemPrefetchAsync, device_address(address), size,
			      ((struct cuda_device *)device)->handle, stream);

	return r < 0 ? error_set(r, "%s; the memory must be managed", error_message()) : 0;
}

int cuda_managed_advise(void *device, const char *address, size_t size, bool read_mostly,
			bool stays)
{
	CUdevice handle = ((struct cuda_device *)device)->handle;
	CUDA_SCOPE(device);
	int r = CUDA_IN_SCOPE(cuMemAdvise, device_address(address), size,
			      read_mostly ? CU_MEM_ADVISE_SET_READ_MOSTLY :
					    CU_MEM_ADVISE_UNSET_READ_MOSTLY,
			      handle);

	return r < 0 ? r :
		       CUDA(cuMemAdvise, device_address(address), size,
			    stays ? CU_MEM_ADVISE_SET_PREFERRED_LOCATION :
				    CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
			    handle);
}
