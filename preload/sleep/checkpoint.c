/* SPDX-License-Identifier: MIT */
#include "preload/sleep/checkpoint.h"

#include "preload/linker.h"
#include "preload/sleep/functions.h"
#include "preload/sleep/status.h"

#define LOCK_PATIENCE_MILLISECONDS 10000

/* These are newer than the oldest header. Their options are 64 bytes, which may be zeros. */
typedef CUresult (*step_fn)(int pid, void *options);
static step_fn lock, checkpoint, restore, unlock;

static atomic_bool has_shared;
static bool has_calls, is_checkpointed;

void checkpoint_note_sharing(void)
{
	has_shared = true;
}

void checkpoint_load(void)
{
	has_calls = linker_resolve(driver->library, "cuCheckpointProcessLock", &lock) &&
		    linker_resolve(driver->library, "cuCheckpointProcessCheckpoint", &checkpoint) &&
		    linker_resolve(driver->library, "cuCheckpointProcessRestore", &restore) &&
		    linker_resolve(driver->library, "cuCheckpointProcessUnlock", &unlock);
}

static const char *find_obstacle(void)
{
	if (!has_calls)
		return "the driver is older than 570";
	if (channel->bytes[STAY_MANAGED])
		return "it has managed memory";
	if (channel->bytes[STAY_RDMA])
		return "another device may be using its memory";
	if (has_shared || channel->bytes[STAY_EXPORTED])
		return "it has shared memory or events with other processes";
	return NULL;
}

static CUresult take(step_fn step)
{
	unsigned int options[16] = { step == lock ? LOCK_PATIENCE_MILLISECONDS : 0 };

	return step(getpid(), options);
}

/* While the process is locked, any other call of CUDA's or NVML's may wait for ever. */
bool checkpoint_release(void)
{
	CUresult result;

	if (find_obstacle())
		return refuse(CANNOT_RELEASE, find_obstacle());
	result = take(lock);
	if (result != CUDA_SUCCESS)
		return refuse("the driver would not lock it for a checkpoint: %s",
			      describe(result));
	channel->has_released_context = true;
	result = take(checkpoint);
	is_checkpointed = result == CUDA_SUCCESS;
	if (is_checkpointed)
		return true;
	channel->has_released_context = take(unlock) != CUDA_SUCCESS;
	return refuse("the driver would not release its context: CUDA error %d", result);
}

bool checkpoint_restore(void)
{
	CUresult result = is_checkpointed ? take(restore) : CUDA_SUCCESS;

	if (result == CUDA_SUCCESS) {
		is_checkpointed = false;
		result = take(unlock);
	}
	if (result != CUDA_SUCCESS)
		return refuse("the driver has not restored its context: CUDA error %d", result);
	channel->has_released_context = false;
	return true;
}
