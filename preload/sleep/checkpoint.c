/* SPDX-License-Identifier: MIT */
#include "preload/sleep/checkpoint.h"

#include <stdio.h>

#include "preload/linker.h"
#include "preload/sleep/mappings.h"
#include "preload/sleep/saving.h"

#define LOCK_PATIENCE_MILLISECONDS 10000
#define PROCESSES_MAX 256

/* A restore that runs out of memory cannot be repeated, so it waits for this much to spare. */
#define MARGIN GIB

/* These are newer than the oldest header. Their options are 64 bytes, which may be zeros. */
typedef CUresult (*step_fn)(int pid, void *options);
static step_fn lock, checkpoint, restore, unlock;

struct nvml_process {
	unsigned int pid;
	unsigned long long bytes;
	unsigned int instances[2];
};

/* A released process cannot ask CUDA how much memory is free. */
static struct {
	int (*init)(void);
	int (*find)(const char *address, void **gpu);
	int (*get_memory)(void *gpu, unsigned long long total_free_used[3]);
	int (*list)(void *gpu, unsigned int *count, struct nvml_process *processes);
} nvml;

static struct gpu {
	void *handle; /* NULL if it has no context */
	size_t needed; /* by the contexts */
	size_t room_before; /* they were released */
} gpus[DEVICES_MAX];

static atomic_bool has_shared;
static bool has_calls, has_nvml, is_checkpointed;

void checkpoint_note_sharing(void)
{
	has_shared = true;
}

static CUresult take(step_fn step)
{
	unsigned int options[16] = { step == lock ? LOCK_PATIENCE_MILLISECONDS : 0 };

	return step(getpid(), options);
}

void checkpoint_load(void)
{
	void *library = has_nvml ? NULL : dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);

	has_calls = linker_resolve(driver->library, "cuCheckpointProcessLock", &lock) &&
		    linker_resolve(driver->library, "cuCheckpointProcessCheckpoint", &checkpoint) &&
		    linker_resolve(driver->library, "cuCheckpointProcessRestore", &restore) &&
		    linker_resolve(driver->library, "cuCheckpointProcessUnlock", &unlock);
	if (library && linker_resolve(library, "nvmlInit_v2", &nvml.init) &&
	    linker_resolve(library, "nvmlDeviceGetHandleByPciBusId_v2", &nvml.find) &&
	    linker_resolve(library, "nvmlDeviceGetMemoryInfo", &nvml.get_memory) &&
	    linker_resolve(library, "nvmlDeviceGetComputeRunningProcesses_v3", &nvml.list))
		has_nvml = nvml.init() == 0;
}

/* 0 if NVML does not list this process, as where it has the host's pids in a container. */
static size_t read_own_use(const struct gpu *gpu)
{
	struct nvml_process processes[PROCESSES_MAX];
	unsigned int count = PROCESSES_MAX;

	if (nvml.list(gpu->handle, &count, processes) == 0)
		for (unsigned int i = 0; i < count; i++)
			if (processes[i].pid == (unsigned int)getpid() &&
			    processes[i].bytes != ULLONG_MAX)
				return processes[i].bytes;
	return 0;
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
	return has_nvml && nvml.find(address, &gpus[device].handle) == 0 &&
	       read_room(&gpus[device], &room);
}

static bool refuse_release(const char *reason)
{
	return refuse(
		"its context cannot be released safely, since %s; leave out --release-context",
		reason);
}

bool checkpoint_prepare(uint64_t devices)
{
	if (!has_calls)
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
			return refuse_release(
				"NVML does not say how much memory is free, as with MIG");
	return true;
}

bool checkpoint_release(void)
{
	CUresult result = take(lock);
	size_t room;

	if (result != CUDA_SUCCESS)
		return refuse("the driver would not lock it for a checkpoint: %s",
			      describe(result));
	channel->has_released_context = true;
	for (struct gpu *gpu = gpus; gpu < gpus + DEVICES_MAX; gpu++)
		if (gpu->handle && read_room(gpu, &gpu->room_before))
			gpu->needed = read_own_use(gpu);
	result = take(checkpoint);
	if (result != CUDA_SUCCESS) {
		channel->has_released_context = take(unlock) != CUDA_SUCCESS;
		return refuse("the driver would not release its context: %s", describe(result));
	}
	for (struct gpu *gpu = gpus; gpu < gpus + DEVICES_MAX; gpu++)
		if (gpu->handle && !gpu->needed && read_room(gpu, &room))
			gpu->needed = room - min_size(room, gpu->room_before);
	return is_checkpointed = true;
}

bool checkpoint_restore(void)
{
	CUresult result;

	for (CUdevice device = 0; is_checkpointed && device < DEVICES_MAX; device++) {
		const struct gpu *gpu = &gpus[device];
		const size_t needed = gpu->needed + max_size(saving_bytes_on(device),
							     min_size(MARGIN, gpu->room_before));
		size_t room = 0;

		if (gpu->handle && (!read_room(gpu, &room) || room < needed))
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
