/* SPDX-License-Identifier: MIT */
#include "tools/live/room.h"

#include <dlfcn.h>
#include <stdio.h>

#include "lib/base/util.h"

#define PROCESSES_MAX 256

/* A restore waits for this much beyond the contexts, if the GPU had that before. */
#define MARGIN GIB

/* A build that has CUDA's header may lack NVML's. */
struct nvml_process {
	unsigned int pid;
	unsigned long long bytes;
	unsigned int instances[2];
};

struct nvml_memory {
	unsigned long long total, free, used;
};

static struct {
	int (*init)(void);
	int (*find)(const char *address, void **gpu);
	int (*get_memory)(void *gpu, struct nvml_memory *memory);
	int (*list)(void *gpu, unsigned int *count, struct nvml_process *processes);
} nvml;

static bool resolve(void *library, const char *name, void *field)
{
	void *function = dlsym(library, name);

	memcpy(field, &function, sizeof(function));
	return function;
}

/* NULL if NVML does not say how much memory is free, as with MIG. */
static void *ask(const struct channel_gpu *gpu, struct nvml_memory *memory)
{
	static bool has_started;
	void *library = has_started ? NULL : dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
	char address[32];
	void *handle;

	if (library && resolve(library, "nvmlInit_v2", &nvml.init) &&
	    resolve(library, "nvmlDeviceGetHandleByPciBusId_v2", &nvml.find) &&
	    resolve(library, "nvmlDeviceGetMemoryInfo", &nvml.get_memory) &&
	    resolve(library, "nvmlDeviceGetComputeRunningProcesses_v3", &nvml.list))
		has_started = nvml.init() == 0;
	snprintf(address, sizeof(address), "%08x:%02x:%02x.0", gpu->address >> 16,
		 gpu->address >> 8 & 0xff, gpu->address & 0xff);
	return has_started && !nvml.find(address, &handle) && !nvml.get_memory(handle, memory) ?
		       handle :
		       NULL;
}

/* 0 if NVML does not list the process, as where it has the host's pids in a container. */
static size_t use_of(void *handle, pid_t pid)
{
	struct nvml_process processes[PROCESSES_MAX];
	unsigned int count = PROCESSES_MAX;

	if (nvml.list(handle, &count, processes) == 0)
		for (unsigned int i = 0; i < count; i++)
			if (processes[i].pid == (unsigned int)pid &&
			    processes[i].bytes != ULLONG_MAX)
				return processes[i].bytes;
	return 0;
}

int room_note_before_release(struct sleeper *sleeper)
{
	struct channel *channel = sleeper->channel;

	for (size_t i = 0; i < channel_count_gpus(channel) && !channel->has_released_context; i++) {
		struct nvml_memory memory;
		void *handle = ask(&channel->gpus[i], &memory);

		if (!handle)
			return error_set(-ENOTSUP, "process %d cannot sleep: " CANNOT_RELEASE,
					 (int)sleeper->pid,
					 "NVML does not say how much memory is free, as with MIG");
		channel->gpus[i].room_before = memory.free;
		channel->gpus[i].context_bytes = use_of(handle, sleeper->pid);
	}
	return 0;
}

void room_note_after_release(struct sleeper *sleeper)
{
	for (size_t i = 0; i < channel_count_gpus(sleeper->channel); i++) {
		struct channel_gpu *gpu = &sleeper->channel->gpus[i];
		struct nvml_memory memory;

		if (!gpu->context_bytes && ask(gpu, &memory))
			gpu->context_bytes = memory.free - min_size(memory.free, gpu->room_before);
	}
}

bool room_is_there(const struct sleeper *sleeper, struct sleeper_reason *why)
{
	for (size_t i = 0; i < channel_count_gpus(sleeper->channel); i++) {
		const struct channel_gpu *gpu = &sleeper->channel->gpus[i];
		const size_t needed =
			gpu->context_bytes +
			max_size(gpu->bytes_asleep, min_size(MARGIN, gpu->room_before));
		struct nvml_memory memory;

		if (!ask(gpu, &memory))
			snprintf(why->text, sizeof(why->text),
				 "NVML does not say how much memory is free");
		else if (memory.free < needed)
			snprintf(why->text, sizeof(why->text), LACKS_ROOM, divide_up(needed, MIB),
				 gpu->device, (size_t)memory.free / MIB);
		else
			continue;
		return false;
	}
	return true;
}
