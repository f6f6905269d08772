/* SPDX-License-Identifier: MIT */
/* Starting, devices, contexts, and injected failures. */
#include <fcntl.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "tests/fake-cuda/fake.h"

#define STACK_MAX 16

atomic_long fake_objects;
_Thread_local bool fake_in_callback;

static struct CUctx_st gpus[FAKE_GPUS_MAX];
static int gpu_count;
static atomic_bool started;
static char refused_calls[512];

static _Thread_local CUcontext stack[STACK_MAX];
static _Thread_local size_t depth;
static _Thread_local CUstreamCaptureMode capture_mode;

static _Atomic(const char *) failing_function;
static atomic_long calls_to_failure, failures_after;

void fake_cuda_fail(const char *function, long nth)
{
	failing_function = function;
	calls_to_failure = nth;
}

void fake_cuda_fail_again(long times)
{
	failures_after = times;
}

void fake_cuda_refuse(const char *calls)
{
	snprintf(refused_calls, sizeof(refused_calls), "%s", calls);
}

void fake_cuda_break(int gpu, long nth)
{
	gpus[gpu].operations_to_fault = nth;
}

int fake_cuda_failure_is_pending(void)
{
	return calls_to_failure > 0;
}

int fake_cuda_is_started(void)
{
	return started;
}

long fake_cuda_objects(void)
{
	return fake_objects;
}

void *fake_object_new(size_t size)
{
	void *object = calloc(1, size);

	if (!object)
		abort();
	fake_objects++;
	return object;
}

void fake_object_free(void *object)
{
	fake_objects--;
	free(object);
}

CUcontext fake_current(void)
{
	return depth ? stack[depth - 1] : NULL;
}

CUcontext fake_gpu(int index)
{
	return index >= 0 && index < gpu_count ? &gpus[index] : NULL;
}

size_t fake_capacity(CUcontext context)
{
	const char *path = getenv("FAKE_CUDA_OTHERS");
	AUTO_CLOSE const int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	char text[32] = "";

	if (file < 0 || read(file, text, sizeof(text) - 1) < 0)
		return context->capacity;
	return context->capacity - min_size(strtoul(text, NULL, 10) * MIB, context->capacity);
}

bool fake_is_refused(const char *function)
{
	char name[64];

	if (!*refused_calls)
		return false;
	snprintf(name, sizeof(name), "%.*s", (int)strcspn(function, "_"), function);
	return text_lists(refused_calls, name);
}

static bool is_to_fail(const char *function, unsigned int rules)
{
	const char *named = failing_function;
	size_t length = strcspn(function, "_");

	if (named ? strlen(named) != length || strncmp(named, function, length) != 0 :
		    rules & CLEANS_UP)
		return false;
	if (atomic_fetch_sub(&calls_to_failure, 1) != 1)
		return false;
	if (atomic_fetch_sub(&failures_after, 1) > 0)
		calls_to_failure = 1;
	return true;
}

CUresult fake_enter(const char *function, unsigned int rules)
{
	fake_wait_for_unlock();
	REQUIRE(started, NOT_INITIALIZED);
	REQUIRE(!fake_in_callback, NOT_PERMITTED);
	REQUIRE(!(rules & NEEDS_CONTEXT) || (fake_current() && fake_current()->references),
		INVALID_CONTEXT);
	REQUIRE(!(rules & NEEDS_CONTEXT) || fake_current()->is_active, CONTEXT_IS_DESTROYED);
	REQUIRE((rules & (NEEDS_CONTEXT | CLEANS_UP)) != NEEDS_CONTEXT ||
			!fake_current()->is_broken,
		ILLEGAL_ADDRESS);
	if (rules & SPOILS_CAPTURE && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED)
		REQUIRE(!fake_spoil_captures(), STREAM_CAPTURE_UNSUPPORTED);
	REQUIRE(!fake_is_refused(function), NOT_SUPPORTED);
	REQUIRE(!is_to_fail(function, rules), UNKNOWN);
	return CUDA_SUCCESS;
}

/* Indices, and UUIDs by their first byte, which is the bus. */
static void apply_mask(const char *mask)
{
	pci_address all[FAKE_GPUS_MAX];
	const int count = gpu_count;

	for (int i = 0; i < count; i++)
		all[i] = gpus[i].address;
	for (gpu_count = 0; *mask && gpu_count < count; mask += strspn(mask, ",")) {
		char uuid[16];
		int index = 0;

		for (; index < count; index++) {
			snprintf(uuid, sizeof(uuid), "GPU-%02x",
				 (unsigned int)(all[index] >> 8 & 0xff));
			if (*mask == 'G' ? strncmp(mask, uuid, strlen(uuid)) == 0 :
					   strtol(mask, NULL, 10) == index)
				break;
		}
		if (index == count)
			return;
		gpus[gpu_count++].address = all[index];
		mask += strcspn(mask, ",");
	}
}

CUresult cuInit(unsigned int flags)
{
	const char *list = getenv("FAKE_CUDA_GPUS"), *mebibytes = getenv("FAKE_CUDA_MIB");
	const char *mask = getenv("CUDA_VISIBLE_DEVICES"), *refused = getenv("FAKE_CUDA_REFUSES");
	AUTO_FREE char *copy = strdup(list ? list : "fa4e:01:00.0");
	char *rest = copy;

	/* A test may start it anew with other variables, but not under a context that is in use. */
	for (int i = 0; i < FAKE_GPUS_MAX; i++)
		if (gpus[i].references)
			return CUDA_SUCCESS;
	for (gpu_count = 0; rest && *rest && gpu_count < FAKE_GPUS_MAX; gpu_count++) {
		CUcontext gpu = &gpus[gpu_count];

		gpu->index = gpu_count;
		gpu->capacity = (mebibytes ? strtoul(mebibytes, NULL, 10) : 512) * MIB;
		REQUIRE(pci_address_parse(strsep(&rest, ","), &gpu->address), INVALID_VALUE);
	}
	if (refused)
		fake_cuda_refuse(refused);
	if (mask)
		apply_mask(mask);
	REQUIRE(gpu_count, NO_DEVICE);
	started = true;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
	*text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused by the fake driver";
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	ENTER(0);
	*count = gpu_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int index)
{
	ENTER(0);
	REQUIRE(index >= 0 && index < gpu_count, INVALID_DEVICE);
	*device = index;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
	pci_address address = gpus[device].address;

	ENTER(0);
	if (attribute == CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)
		*value = (int)(address >> 16);
	else if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
		*value = (int)(address >> 8 & 0xff);
	else if (attribute == CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)
		*value = (int)(address >> 3 & 0x1f);
	else if (attribute == CU_DEVICE_ATTRIBUTE_INTEGRATED)
		*value = getenv("FAKE_CUDA_UNIFIED") != NULL;
	else if (attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES)
		*value = 0;
	else if (attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
		*value = FAKE_CUDA_UNITS;
	else if (attribute == CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE ||
		 attribute == CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE)
		*value = FAKE_L2_MOST;
	else if (attribute == CU_DEVICE_ATTRIBUTE_ECC_ENABLED ||
		 attribute == CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED ||
		 attribute == CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT ||
		 attribute == CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED)
		*value = 1;
	else
		return CUDA_ERROR_INVALID_VALUE;
	return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
	*version = 12080;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
	ENTER(0);
	snprintf(name, (size_t)size, "Fake GPU");
	return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
	ENTER(0);
	*bytes = gpus[device].capacity;
	return CUDA_SUCCESS;
}

/* Its bus, and the function that its address was given, which stands for a MIG instance. */
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
	ENTER(0);
	*uuid = (CUuuid){ { (char)(gpus[device].address >> 8), (char)(gpus[device].address & 7) } };
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
	ENTER(0);
	*context = &gpus[device];
	gpus[device].references++;
	gpus[device].is_active = true;
	fake_objects++;
	return CUDA_SUCCESS;
}

static void end_context(CUcontext context)
{
	fake_drain(context);
	fake_free_default_streams(context);
	fake_forget_peers(context);
	fake_drop_memory(context);
	context->is_active = false;
	context->id++;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
	ENTER(CLEANS_UP);
	REQUIRE(gpus[device].references, INVALID_CONTEXT);
	if (--gpus[device].references == 0)
		end_context(&gpus[device]);
	fake_objects--;
	return CUDA_SUCCESS;
}

/* It keeps its references, but is of no use until the next retain. */
CUresult cuDevicePrimaryCtxReset(CUdevice device)
{
	ENTER(CLEANS_UP);
	REQUIRE(device >= 0 && device < gpu_count, INVALID_DEVICE);
	end_context(&gpus[device]);
	gpus[device].is_broken = false;
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *is_active)
{
	ENTER(CLEANS_UP);
	*flags = 0;
	*is_active = gpus[device].is_active;
	return CUDA_SUCCESS;
}

CUresult fake_create_context(CUcontext *context, unsigned int flags, CUdevice device)
{
	ENTER(0);
	*context = fake_object_new(sizeof(**context));
	**context = (struct CUctx_st){ device, gpus[device].address, 1, gpus[device].capacity,
				       .is_active = true };
	return cuCtxPushCurrent(*context);
}

CUresult cuCtxDestroy(CUcontext context)
{
	ENTER(CLEANS_UP);
	REQUIRE(context && context != &gpus[context->index], INVALID_CONTEXT);
	fake_drain(context);
	fake_free_default_streams(context);
	fake_drop_memory(context);
	depth -= fake_current() == context;
	fake_object_free(context);
	return CUDA_SUCCESS;
}

CUresult fake_get_context_id(CUcontext context, unsigned long long *id)
{
	ENTER(CLEANS_UP);
	REQUIRE(context->is_active, CONTEXT_IS_DESTROYED);
	*id = context->id;
	return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	ENTER(NEEDS_CONTEXT | CLEANS_UP);
	*device = fake_current()->index;
	return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
	ENTER(NEEDS_CONTEXT);
	/* It waits for the captured stream too, which no capture mode allows. */
	REQUIRE(!fake_spoil_captures(), STREAM_CAPTURE_UNSUPPORTED);
	fake_drain(fake_current());
	REQUIRE(!fake_current()->is_broken, ILLEGAL_ADDRESS);
	return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
	ENTER(CLEANS_UP);
	*context = fake_current();
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
	ENTER(CLEANS_UP);
	REQUIRE(context && depth < STACK_MAX, INVALID_CONTEXT);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
	ENTER(CLEANS_UP);
	REQUIRE(depth, INVALID_CONTEXT);
	*context = stack[--depth];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
	ENTER(CLEANS_UP);
	depth -= depth > 0;
	if (context)
		stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode before = capture_mode;

	ENTER(CLEANS_UP);
	capture_mode = *mode;
	*mode = before;
	return CUDA_SUCCESS;
}
