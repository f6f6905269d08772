/* SPDX-License-Identifier: MIT */
#include "preload/gpu.h"

#include <stdio.h>

#include "lib/base/clock.h"
#include "lib/base/fork.h"
#include "lib/base/printable.h"
#include "preload/stack.h"

#define GPUS_MAX 64
#define EXIT_PATIENCE_SECONDS 2

enum state { STOPPED, STARTING, RUNNING, BROKEN };

struct gpu {
	_Atomic(CUcontext) primary; /* once it has been seen, and found fit */

	/* Under the lock, which is never held across a call of the driver or the library. */
	enum state state;
	struct engine engine;
	unsigned long long context_id;
	unsigned int users, suspensions, references;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t user_left = PTHREAD_COND_INITIALIZER;
static struct gpu gpus[GPUS_MAX];
static bool is_exiting;
static atomic_bool stands_down;

/* The parent's engines have no threads here, and the driver refuses a child of its user. */
IN_EACH_CHILD(forget_engines)
{
	if (!driver->library)
		return;
	pthread_mutex_init(&lock, NULL);
	pthread_cond_init(&user_left, NULL);
	memset(gpus, 0, sizeof(gpus));
	is_exiting = false;
}

static struct gpu *gpu_of(CUdevice device)
{
	return device >= 0 && device < GPUS_MAX ? &gpus[device] : NULL;
}

CUcontext gpu_find_primary(CUdevice device)
{
	CUcontext primary = NULL;
	unsigned int flags;
	int is_active = 0;

	if (driver->cuDevicePrimaryCtxGetState(device, &flags, &is_active) || !is_active ||
	    driver->cuDevicePrimaryCtxRetain(&primary, device))
		return NULL;
	driver->cuDevicePrimaryCtxRelease(device);
	return primary;
}

static bool has(CUdevice device, CUdevice_attribute attribute)
{
	int value = 0;

	return driver->cuDeviceGetAttribute(&value, attribute, device) == CUDA_SUCCESS && value;
}

enum outcome gpu_find_current(struct current *current)
{
	struct gpu *gpu;

	if (stands_down || !driver->is_complete)
		return OUTCOME_VERSION;
	if (driver->cuCtxGetCurrent(&current->context) || !current->context ||
	    driver->cuCtxGetDevice(&current->device) || !(gpu = gpu_of(current->device)))
		return OUTCOME_CONTEXT;
	if (gpu->primary == current->context)
		return OUTCOME_ACCELERATED;
	if (gpu_find_primary(current->device) != current->context)
		return OUTCOME_CONTEXT;
	/*
	 * There the driver does not stage, and registering does not lock pages as allocating does.
	 */
	if (has(current->device, CU_DEVICE_ATTRIBUTE_INTEGRATED) ||
	    has(current->device, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES))
		return OUTCOME_COHERENT;
	gpu->primary = current->context;
	return OUTCOME_ACCELERATED;
}

enum outcome gpu_visit(CUdevice device, struct visit *visit)
{
	CUcontext primary = gpu_of(device) ? gpu_find_primary(device) : NULL;

	visit->has_pushed = primary && driver->cuCtxPushCurrent(primary) == CUDA_SUCCESS;
	return visit->has_pushed ? gpu_find_current(&visit->current) : OUTCOME_CONTEXT;
}

void gpu_end_visit(struct visit *visit)
{
	CUcontext left;

	if (visit->has_pushed)
		driver->cuCtxPopCurrent(&left);
}

/* Copies that other threads are in must not meet the driver's own exit handlers. */
static void wait_for_users(void)
{
	LOCKED(&lock);
	const struct timespec deadline = deadline_in(EXIT_PATIENCE_SECONDS);

	is_exiting = true;
	for (size_t i = 0; i < GPUS_MAX; i++)
		while (gpus[i].users && !is_inside &&
		       pthread_cond_timedwait(&user_left, &lock, &deadline) == 0)
			continue;
}

/* The driver and the runtime have started by now, so this handler runs before theirs. */
static void watch_exit(void)
{
	static atomic_flag is_watched = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&is_watched))
		atexit(wait_for_users);
}

static int home_node(const struct engine *engine)
{
	const struct gputopo_topology *topology = library->get_topology(engine->context);
	const struct gputopo_accel *accel = library->device_get_accel(engine->device);
	const int home = accel ? library->accel_get_numa_node(accel) : -1;
	const struct gputopo_node *node;

	for (size_t i = 0; (node = library->topology_get_node(topology, i)); i++)
		if ((library->node_get_id(node) == home && library->node_get_memory(node) > 0) ||
		    (i == 0 && !library->topology_get_node(topology, 1)))
			return library->node_get_id(node);
	return -1;
}

/* With pageable staging memory the driver would stage each piece again, and nothing be gained. */
static const char *check_pinning(const struct engine *engine)
{
	struct gputopo_pointer_info info;
	void *sample;

	/*
	 * It is kept, since giving it back to the driver would wait for the program's work. A
	 * failure shows nothing: the setting strict refuses far memory here, but not for staging.
	 */
	if (library->host_alloc(engine->device, 1, 0, &sample) < 0 ||
	    library->pointer_get_info(engine->device, sample, &info, sizeof(info)) < 0)
		return NULL;
	return info.kind == GPUTOPO_KIND_PINNED ?
		       NULL :
		       "no memory can be pinned for staging: the driver refuses, or the setting pinned-memory is off";
}

/* A faulty installation or setting would otherwise show only in a report, if one was asked for. */
static void tell_user(const char *problem)
{
	static atomic_flag has_told = ATOMIC_FLAG_INIT;
	char text[512];

	if (!process.accelerates || atomic_flag_test_and_set(&has_told))
		return;
	snprintf(text, sizeof(text), "%s", problem);
	make_printable(text);
	dprintf(STDERR_FILENO, "gpu-topo: this process is not accelerated: %s\n", text);
}

static bool start(CUdevice device, struct engine *engine)
{
	const char *problem = library_open();
	int r;

	*engine = (struct engine){ NULL };
	if (problem) {
		tally_failure(problem);
		tell_user(problem);
		return false;
	}
	r = library_new_context(&engine->context);
	if (r < 0)
		tell_user(library->error_message());
	if (r == 0)
		r = library->device_open_index(engine->context, "cuda", device, &engine->device);
	if (r == 0)
		r = library->queue_new(engine->device, 0, &engine->queue);
	if (r < 0)
		problem = library->error_message();
	else if (process.accelerates)
		problem = check_pinning(engine);
	if (!problem) {
		engine->node = home_node(engine);
		watch_exit();
	} else {
		tally_failure(problem);
		library->free(steal(&engine->context));
	}
	return !problem;
}

static enum outcome admit(struct gpu *gpu, unsigned long long context_id, bool *must_start)
{
	LOCKED(&lock);

	if (is_exiting || gpu->suspensions || gpu->state == STARTING)
		return OUTCOME_NOT_READY;
	/* It was reset by a way that has no hook. The engine's handles dangle, so it is left. */
	if (gpu->state != STOPPED && gpu->context_id != context_id) {
		if (gpu->users)
			return OUTCOME_NOT_READY;
		gpu->state = STOPPED;
	}
	if (gpu->state == BROKEN)
		return OUTCOME_FAILED;
	*must_start = gpu->state == STOPPED;
	if (*must_start)
		gpu->state = STARTING;
	gpu->context_id = context_id;
	gpu->users++;
	return OUTCOME_ACCELERATED;
}

static void leave(struct gpu *gpu)
{
	LOCKED(&lock);

	if (--gpu->users == 0)
		pthread_cond_broadcast(&user_left);
}

static enum outcome enter(const struct current *current, struct gpu *gpu)
{
	unsigned long long context_id = 0;
	bool must_start = false, has_started;
	enum outcome outcome;

	if (driver->cuCtxGetId && driver->cuCtxGetId(current->context, &context_id))
		return OUTCOME_CONTEXT;
	outcome = admit(gpu, context_id, &must_start);
	if (!must_start)
		return outcome;
	has_started = start(current->device, &gpu->engine);
	pthread_mutex_lock(&lock);
	gpu->state = has_started ? RUNNING : BROKEN;
	pthread_mutex_unlock(&lock);
	if (!has_started)
		leave(gpu);
	return has_started ? OUTCOME_ACCELERATED : OUTCOME_FAILED;
}

struct use {
	const struct current *current;
	engine_fn function;
	void *data;
	enum outcome outcome;
};

static void run_use(void *data)
{
	struct use *use = data;
	struct gpu *gpu = gpu_of(use->current->device);

	use->outcome = enter(use->current, gpu);
	if (use->outcome)
		return;
	use->outcome = use->function(&gpu->engine, use->data);
	leave(gpu);
}

enum outcome gpu_use(const struct current *current, engine_fn function, void *data)
{
	struct use use = { current, function, data, OUTCOME_FAILED };

	if (!stack_call(run_use, &use))
		tally_failure("there is no memory for a larger stack");
	return use.outcome;
}

/* The caller becomes the last user, so that a second suspension waits for the engine's end too. */
static struct gputopo *take_context(struct gpu *gpu)
{
	LOCKED(&lock);

	gpu->suspensions++;
	while (gpu->users && !is_exiting)
		pthread_cond_wait(&user_left, &lock);
	gpu->users++;
	gpu->primary = NULL;
	/* At exit the driver may be gone already. */
	if (is_exiting)
		return NULL;
	gpu->state = STOPPED;
	return steal(&gpu->engine.context);
}

static void free_context(void *context)
{
	library->free(context);
}

void gpu_suspend(CUdevice device)
{
	struct gpu *gpu = gpu_of(device);
	struct gputopo *context;
	INSIDE();

	if (!gpu)
		return;
	context = take_context(gpu);
	/* It has to end before the GPU's context does, on whatever stack there is. */
	if (context && !stack_call(free_context, context))
		free_context(context);
	leave(gpu);
}

void gpu_resume(CUdevice device)
{
	LOCKED(&lock);

	if (gpu_of(device))
		gpus[device].suspensions--;
}

void gpu_note_retain(CUdevice device)
{
	LOCKED(&lock);

	if (gpu_of(device))
		gpus[device].references++;
}

bool gpu_note_release(CUdevice device)
{
	LOCKED(&lock);

	return gpu_of(device) && (!gpus[device].references || --gpus[device].references == 0);
}

/* Whether a reset drops references depends on its version. Too few are counted, to be safe. */
void gpu_note_reset(CUdevice device)
{
	LOCKED(&lock);

	if (gpu_of(device))
		gpus[device].references = 0;
}

void gpus_stand_down(void)
{
	stands_down = true;
}
