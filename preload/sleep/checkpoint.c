/* SPDX-License-Identifier: MIT */
#include "preload/sleep/checkpoint.h"

#include <stdio.h>

#include "preload/linker.h"
#include "preload/sleep/mappings.h"
#include "preload/sleep/saving.h"

#define LOCK_PATIENCE_MILLISECONDS 10000

/* These are newer than the oldest header. Their options are 64 bytes, which may be zeros. */
typedef CUresult (*step_fn)(int pid, void *options);
static step_fn lock, checkpoint, restore, unlock;

/* A released process cannot ask CUDA how much memory is free. */
static struct {
	int (*init)(void);
	int (*find)(const char *address, void **gpu);
	int (*get_memory)(void *gpu, unsigned long long total_free_used[3]);
} nvml;

static struct gpu {
	void *handle; /* NULL if it has no context */
	size_t needed; /* by the contexts */
} gpus[DEVICES_MAX];

static atomic_bool has_shared;
static bool is_checkpointed;

void checkpoint_note_sharing(void)
{
	has_shared = true;
}

static CUresult take(step_fn step)
{
	unsigned int options[16] = { step == lock ? LOCK_PATIENCE_MILLISECONDS : 0 };

	return step(getpid(), options);
}

static bool start_nvml(void)
{
	static bool has_started;
	void *library = has_started ? NULL : dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);

	if (library && linker_resolve(library, "nvmlInit_v2", &nvml.init) &&
	    linker_resolve(library, "nvmlDeviceGetHandleByPciBusId_v2", &nvml.find) &&
	    linker_resolve(library, "nvmlDeviceGetMemoryInfo", &nvml.get_memory))
		has_started = nvml.init() == 0;
	return has_started;
}

static bool read_room(const struct gpu *gpu, size_t *room)
{
	unsigned long long memory[3];

	if (nvml.get_memory(gpu->handle, memory) != 0)
		return false;
	*room = memory[1];
	return true;
}

static bool find_gpu(CUdevice device)
{
	char address[32];
	size_t room;

	snprintf(address, sizeof(address), "%08x:%02x:%02x.0",
		 (unsigned int)attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
		 (unsigned int)attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
		 (unsigned int)attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID));
	return start_nvml() && nvml.find(address, &gpus[device].handle) == 0 &&
	       read_room(&gpus[device], &room);
}

static bool refuse_release(const char *reason)
{
	return refuse("its context cannot be released safely, since %s; leave out --release-context",
		      reason);
}

bool checkpoint_prepare(uint64_t devices)
{
	if (!linker_resolve(driver->library, "cuCheckpointProcessLock", &lock) ||
	    !linker_resolve(driver->library, "cuCheckpointProcessCheckpoint", &checkpoint) ||
	    !linker_resolve(driver->library, "cuCheckpointProcessRestore", &restore) ||
	    !linker_resolve(driver->library, "cuCheckpointProcessUnlock", &unlock))
		return refuse_release("the driver is older than 570");
	if (channel->bytes[STAY_MANAGED])
		return refuse_release("it has managed memory");
	if (channel->bytes[STAY_RDMA])
		return refuse_release("another device may be using its memory");
	if (has_shared || channel->bytes[STAY_EXPORTED])
		return refuse_release("it has shared memory or events with other processes");
	memset(gpus, 0, sizeof(gpus));
	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (devices & device_bit(device) && !find_gpu(device))
			return refuse_release("NVML does not say how much memory is free, as with MIG");
	return true;
}

bool checkpoint_release(void)
{
	size_t before[DEVICES_MAX] = { 0 }, after;
	CUresult result = take(lock);

	if (result != CUDA_SUCCESS)
		return refuse("the driver would not lock it for a checkpoint: %s", describe(result));
	channel->has_released_context = true;
	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (gpus[device].handle)
			read_room(&gpus[device], &before[device]);
	result = take(checkpoint);
	if (result != CUDA_SUCCESS) {
		channel->has_released_context = take(unlock) != CUDA_SUCCESS;
		return refuse("the driver would not release its context: %s", describe(result));
	}
	for (CUdevice device = 0; device < DEVICES_MAX; device++)
		if (gpus[device].handle && read_room(&gpus[device], &after) && after > before[device])
			gpus[device].needed = after - before[device];
	return is_checkpointed = true;
}

bool checkpoint_restore(void)
{
	CUresult result;

	for (CUdevice device = 0; is_checkpointed && device < DEVICES_MAX; device++) {
		const size_t needed = gpus[device].needed + saving_bytes_on(device);
		size_t room;

		if (gpus[device].handle && read_room(&gpus[device], &room) && room < needed)
			return refuse_for_room(device, needed, room);
	}
	result = is_checkpointed ? take(restore) : CUDA_SUCCESS;
	if (result == CUDA_SUCCESS) {
		is_checkpointed = false;
		result = take(unlock);
	}
	if (result != CUDA_SUCCESS)
		return refuse("the driver has not restored its context: CUDA error %d", result);
	channel->has_released_context = false;
	return true;
}
