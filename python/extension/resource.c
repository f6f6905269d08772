/* SPDX-License-Identifier: MIT */
#include "python/extension/resource.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static unsigned int forks;
static bool may_capture;
static struct resource *waiting;

static void note_fork(void)
{
	forks++;
	may_capture = false;
	waiting = NULL;
}

void resources_init(void)
{
	pthread_atfork(NULL, NULL, note_fork);
}

struct resource *resource_new(struct resource made, PyObject *needs)
{
	struct resource *resource = malloc(sizeof(*resource));

	if (!resource) {
		PyErr_NoMemory();
		return NULL;
	}
	*resource = made;
	resource->forks = forks;
	resource->needs = needs;
	Py_XINCREF(needs);
	may_capture |= made.kind == RESOURCE_DEVICE &&
		       gputopo_device_can(made.device, GPUTOPO_CAN_CAPTURE);
	return resource;
}

bool resource_is_inherited(const struct resource *resource)
{
	return resource->forks != forks;
}

void resource_lend(struct resource *resource)
{
	resource->is_lent = gputopo_device_can(resource->device, GPUTOPO_CAN_FINISH);
}

int resource_wait_for_borrowers(const struct resource *resource)
{
	return resource->is_lent ? gputopo_device_finish(resource->device) : 0;
}

int resource_free_pointer(const struct resource *resource)
{
	int r = resource_wait_for_borrowers(resource);

	if (r < 0)
		return r;
	switch (resource->kind) {
	case RESOURCE_CONTEXT:
		gputopo_free(resource->pointer);
		break;
	case RESOURCE_DEVICE:
		break;
	case RESOURCE_QUEUE:
		return gputopo_queue_free(resource->pointer);
	case RESOURCE_BUFFER:
		return gputopo_buffer_free(resource->pointer, NULL);
	case RESOURCE_PAGES:
		return gputopo_host_unmap(resource->pointer, resource->size);
	case RESOURCE_PINNING:
		return gputopo_host_unpin(resource->device, resource->pointer, NULL);
	case RESOURCE_POOLED:
		return gputopo_host_free(resource->device, resource->pointer, NULL);
	case RESOURCE_FORK_COPY:
		munmap(resource->pointer, resource->size);
		break;
	case RESOURCE_FILE:
		gputopo_file_free(resource->pointer);
		break;
	case RESOURCE_COMMIT:
		gputopo_commit_free(resource->pointer);
		break;
	case RESOURCE_GROUP:
		gputopo_group_free(resource->pointer);
		break;
	case RESOURCE_REGION:
		return gputopo_region_free(resource->pointer);
	case RESOURCE_VIEW:
		return gputopo_view_release(resource->pointer);
	case RESOURCE_CHECKPOINT:
		return gputopo_checkpoint_free(resource->pointer);
	}
	return 0;
}

/* Calls a function of a module, if the program has imported that. */
static PyObject *ask(const char *module_name, const char *function)
{
	PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);

	return module ? PyObject_CallMethod(module, function, NULL) : NULL;
}

static bool is_yes(PyObject *answer)
{
	const bool result = answer == Py_True;

	Py_XDECREF(answer);
	PyErr_Clear();
	return result;
}

/*
 * The driver cannot be asked whether any stream is capturing, so this asks the frameworks about
 * their current ones. It calls only compiled functions, since Python code could swallow a Ctrl-C.
 */
bool thread_is_capturing(void)
{
	AUTO_OBJECT PyObject *stream = NULL;

	/* The question would start CUDA, after which a process cannot fork. */
	if (!may_capture)
		return false;
	if (is_yes(ask("torch._C", "_cuda_isCurrentStreamCapturing")))
		return true;
	stream = ask("cupy.cuda", "get_current_stream");
	return is_yes(stream ? PyObject_CallMethod(stream, "is_capturing", NULL) : NULL);
}

static void keep_waiting(struct resource *resource)
{
	resource->next_waiting = waiting;
	waiting = resource;
}

static void forget(struct resource *resource)
{
	Py_XDECREF(resource->needs);
	free(resource);
}

/* After a failure the library still has the object, so what that needs must stay too. */
static void free_now(struct resource *resource)
{
	const int r = WITHOUT_GIL(resource_free_pointer(resource));

	/* The library refuses to wait while it knows of a capture. */
	if (r == -ENOTSUP && resource->kind != RESOURCE_CHECKPOINT) {
		keep_waiting(resource);
		return;
	}
	if (r < 0 && !resource->has_told_failure) {
		resource->has_told_failure = true;
		raise_failure(r);
		PyErr_WriteUnraisable(NULL);
	}
	if (r == 0 || resource->kind == RESOURCE_CHECKPOINT)
		forget(resource);
	else if (resource->kind == RESOURCE_VIEW)
		keep_waiting(resource);
}

/* Only the thread that was capturing can tell that it has finished, unless it has ended. */
static bool awaits_another_thread(const struct resource *resource)
{
	const long thread = resource->capturing_thread;

	return thread && thread != syscall(SYS_gettid) &&
	       syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

static void free_waiting(bool only_views)
{
	struct resource *next;

	if (!waiting || thread_is_capturing())
		return;
	next = waiting;
	waiting = NULL;
	while (next) {
		struct resource *resource = next;

		next = resource->next_waiting;
		if (awaits_another_thread(resource) ||
		    (only_views && resource->kind != RESOURCE_VIEW))
			keep_waiting(resource);
		else
			free_now(resource);
	}
}

void resources_free_waiting(void)
{
	free_waiting(false);
}

void resources_free_waiting_views(void)
{
	free_waiting(true);
}

static int free_waiting_on_main_thread(void *unused)
{
	resources_free_waiting();
	return 0;
}

/* While Python shuts down, only what has writes to deliver is worth its time. */
static void finish_at_exit(struct resource *resource)
{
	if (resource->kind == RESOURCE_VIEW && resource_free_pointer(resource) == 0)
		forget(resource);
	else if (resource->kind == RESOURCE_REGION && resource->size)
		gputopo_region_flush(resource->pointer);
}

void resource_drop(struct resource *resource)
{
	if (!resource->pointer || resource_is_inherited(resource)) {
		forget(resource);
	} else if (!Py_IsInitialized()) {
		finish_at_exit(resource);
	} else if (thread_is_capturing()) {
		resource->capturing_thread = syscall(SYS_gettid);
		keep_waiting(resource);
	} else if (resource->is_lent && syscall(SYS_gettid) != getpid()) {
		/* Waiting for the device would break a capture on the main thread too. */
		keep_waiting(resource);
		Py_AddPendingCall(free_waiting_on_main_thread, NULL);
	} else {
		free_now(resource);
	}
}
