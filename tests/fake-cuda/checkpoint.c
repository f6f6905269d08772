/* SPDX-License-Identifier: MIT */
/* The checkpoint calls, for the calling process, and the four of NVML that go with them. */
#include "tests/fake-cuda/fake.h"

#define EXPORT __attribute__((visibility("default")))
#define STEP(name, export) EXPORT CUresult name(int pid, void *options) __asm__(#export)

STEP(lock_process, cuCheckpointProcessLock);
STEP(checkpoint_process, cuCheckpointProcessCheckpoint);
STEP(restore_process, cuCheckpointProcessRestore);
STEP(unlock_process, cuCheckpointProcessUnlock);

EXPORT int nvmlInit_v2(void);
EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *address, CUcontext *gpu);
EXPORT int nvmlDeviceGetMemoryInfo(CUcontext gpu, unsigned long long memory[3]);

EXPORT int nvmlDeviceGetComputeRunningProcesses_v3(CUcontext gpu, unsigned int *count,
						   void *processes);

enum state { RUNNING, LOCKED, CHECKPOINTED };

static _Atomic(enum state) state;

void fake_wait_for_unlock(void)
{
	while (state != RUNNING)
		usleep(1000);
}

static CUresult step(const char *name, int pid, enum state from, enum state to)
{
	REQUIRE(pid == getpid(), INVALID_VALUE);
	REQUIRE(!fake_is_refused(name), NOT_SUPPORTED);
	REQUIRE(atomic_compare_exchange_strong(&state, &from, to), ILLEGAL_STATE);
	return CUDA_SUCCESS;
}

CUresult lock_process(int pid, void *options)
{
	return step("cuCheckpointProcessLock", pid, RUNNING, LOCKED);
}

CUresult checkpoint_process(int pid, void *options)
{
	return step("cuCheckpointProcessCheckpoint", pid, LOCKED, CHECKPOINTED);
}

/* The real driver may lose the process if it has no room. */
CUresult restore_process(int pid, void *options)
{
	for (int i = 0; fake_gpu(i); i++)
		if (fake_gpu(i)->used > fake_capacity(fake_gpu(i)))
			abort();
	return step("cuCheckpointProcessRestore", pid, CHECKPOINTED, LOCKED);
}

CUresult unlock_process(int pid, void *options)
{
	return step("cuCheckpointProcessUnlock", pid, LOCKED, RUNNING);
}

int nvmlInit_v2(void)
{
	return cuInit(0) != CUDA_SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, CUcontext *gpu)
{
	const unsigned long bus = strtoul(strchr(address, ':') + 1, NULL, 16);

	for (int i = 0; (*gpu = fake_gpu(i)); i++)
		if (((*gpu)->address >> 8 & 0xff) == bus)
			return 0;
	return 1;
}

int nvmlDeviceGetMemoryInfo(CUcontext gpu, unsigned long long memory[3])
{
	const size_t capacity = fake_capacity(gpu);

	fake_wait_for_unlock();
	memory[0] = gpu->capacity;
	memory[1] = capacity - min_size(gpu->used, capacity);
	memory[2] = memory[0] - memory[1];
	return 0;
}

/* As in a container whose pids the driver does not know. */
int nvmlDeviceGetComputeRunningProcesses_v3(CUcontext gpu, unsigned int *count, void *processes)
{
	*count = 0;
	return 0;
}
