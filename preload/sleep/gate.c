/* SPDX-License-Identifier: MIT */
/*
 * The gate has to see a call return too, whatever its signature. So a stub takes more arguments
 * than any of the driver's functions has, and passes them all on. Those that the caller did not
 * give are whatever its registers and its stack hold, and the function does not look at them.
 */
#include "preload/sleep/gate.h"

#include <linux/membarrier.h>
#include <stdalign.h>

#include "lib/base/fork.h"
#include "preload/capture.h"
#include "preload/linker.h"
#include "preload/sleep/status.h"

#define STUBS 2048

/* Only its own thread writes to it. It is never freed, but goes to a later thread. */
struct caller {
	alignas(128) _Atomic(uint64_t) turns; /* odd while the thread is inside */
	void (*next)(void);
	atomic_bool is_taken;
	struct caller *older;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct route routes[STUBS];
static char *names[STUBS];
static size_t route_count;
static struct caller *callers;
static pthread_key_t caller_key;

static atomic_bool is_closed, is_closed_for_good, is_exiting, closer_makes_barrier;
static atomic_uint waiters, changes;
static _Atomic(const char *) unknown_call;
static int (*python_is_finalizing)(void);

static _Thread_local struct caller *self __attribute__((tls_model("initial-exec")));
static _Thread_local size_t chosen __attribute__((tls_model("initial-exec")));

/* The driver refuses a child's calls. Nobody would open its gate, so that refuses them too. */
IN_EACH_CHILD(forget_threads)
{
	if (!route_count)
		return;
	pthread_mutex_init(&lock, NULL);
	is_closed_for_good = is_closed;
	closer_makes_barrier = false;
	waiters = 0;
	for (struct caller *caller = callers; caller; caller = caller->older)
		if (caller != self)
			caller->turns = 0;
}

/* A thread that was cancelled may end inside the driver. */
static void retire(void *data)
{
	struct caller *caller = data;

	caller->turns += caller->turns % 2;
	caller->is_taken = false;
	self = NULL;
}

static struct caller *enlist(void)
{
	struct caller *caller;
	INSIDE();
	LOCKED(&lock);

	for (caller = callers; caller && caller->is_taken;)
		caller = caller->older;
	if (!caller) {
		caller = aligned_alloc(alignof(struct caller), sizeof(*caller));
		if (!caller)
			return NULL;
		*caller = (struct caller){ .older = callers };
		callers = caller;
	}
	caller->is_taken = true;
	pthread_setspecific(caller_key, caller);
	return self = caller;
}

bool gate_process_is_ending(void)
{
	return is_exiting || (python_is_finalizing && python_is_finalizing());
}

/* With the lock held. */
static void announce_change(void)
{
	changes++;
	futex_wake(&changes, INT_MAX);
}

/*
 * A signal handler may call exit() during this long wait. The exit handlers' calls are then the
 * program's, and must come to the gate. A condition variable would wait for the interrupted thread.
 */
static void await_change(void)
{
	const unsigned int seen = changes;

	pthread_mutex_unlock(&lock);
	is_inside = false;
	futex_wait(&changes, seen);
	is_inside = true;
	pthread_mutex_lock(&lock);
}

void gate_note_exit(void)
{
	LOCKED(&lock);

	is_exiting = true;
	announce_change();
}

/* Returns false, with the call's result, if the driver is not to be called. */
static bool wait_at_gate(const struct route *route, CUresult *result)
{
	INSIDE();
	LOCKED(&lock);

	self->turns++;
	*result = CUDA_ERROR_NOT_INITIALIZED;
	if (is_closed_for_good)
		return false;
	while (is_closed && !capture_is_active()) {
		if (route->at_exit && channel->state >= SLEEP_ASLEEP && gate_process_is_ending()) {
			if (route->at_exit == AT_EXIT_ANSWERED && !channel->has_released_context)
				break;
			*result = route->at_exit == AT_EXIT_SKIPPED ? CUDA_SUCCESS :
								      CUDA_ERROR_DEINITIALIZED;
			return false;
		}
		waiters++;
		channel_ring(channel);
		await_change();
		waiters--;
	}
	self->turns++;
	return true;
}

/* clang-format off */
#define WORDS(X) \
	X a0, X a1, X a2, X a3, X a4, X a5, X a6, X a7, X a8, X a9, \
	X a10, X a11, X a12, X a13, X a14, X a15, X a16, X a17, X a18, X a19
#define PARAMETERS WORDS(uintptr_t), double f0, double f1
#define ARGUMENTS WORDS(), f0, f1
/* clang-format on */

typedef CUresult (*any_fn)(PARAMETERS);

__attribute__((noinline, no_sanitize("undefined"))) static CUresult pass(PARAMETERS)
{
	const struct route *route = &routes[chosen];
	struct caller *caller = self ? self : enlist();
	void (*function)(void);
	CUresult result;
	uint64_t turns;

	if (!caller)
		return CUDA_ERROR_OUT_OF_MEMORY;
	turns = atomic_load_explicit(&caller->turns, memory_order_relaxed);
	if (turns % 2 || is_inside)
		return ((any_fn)route->function)(ARGUMENTS);
	/* Either this thread sees the gate closed, or the one that closes it sees this store. */
	if (atomic_load_explicit(&closer_makes_barrier, memory_order_relaxed))
		atomic_store_explicit(&caller->turns, turns + 1, memory_order_relaxed);
	else
		caller->turns = turns + 1;
	atomic_signal_fence(memory_order_seq_cst);
	if (is_closed && !wait_at_gate(route, &result))
		return result;
	if (route->is_unknown)
		unknown_call = names[route - routes];
	caller->next = route->function;
	function = route->hook && route->prepare() ? route->hook : route->function;
	result = ((any_fn)function)(ARGUMENTS);
	turns = atomic_load_explicit(&caller->turns, memory_order_relaxed);
	atomic_store_explicit(&caller->turns, turns + 1, memory_order_release);
	return result;
}

/* clang-format off */
#define TIMES_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define TIMES_64(X, n) \
	TIMES_8(X, n##0) TIMES_8(X, n##1) TIMES_8(X, n##2) TIMES_8(X, n##3) \
	TIMES_8(X, n##4) TIMES_8(X, n##5) TIMES_8(X, n##6) TIMES_8(X, n##7)
#define TIMES_512(X, n) \
	TIMES_64(X, n##0) TIMES_64(X, n##1) TIMES_64(X, n##2) TIMES_64(X, n##3) \
	TIMES_64(X, n##4) TIMES_64(X, n##5) TIMES_64(X, n##6) TIMES_64(X, n##7)

/* They are numbered in octal. */
#define EACH_STUB(X) TIMES_512(X, 00) TIMES_512(X, 01) TIMES_512(X, 02) TIMES_512(X, 03)

#define DEFINE_STUB(number) \
	UNINSTRUMENTED static CUresult stub_##number(PARAMETERS) \
	{ \
		chosen = number; \
		return pass(ARGUMENTS); \
	}
#define LIST_STUB(number) case number: return (void *)(uintptr_t)stub_##number;

EACH_STUB(DEFINE_STUB)

/* A table of them would be relocated in every process that has this library. */
/* NOLINTNEXTLINE(readability-function-size): it is that table */
static void *stub_of(size_t index)
{
	switch (index) {
	EACH_STUB(LIST_STUB)
	default: return NULL;
	}
}
/* clang-format on */

void *gate_add(const char *name, const struct route *route)
{
	size_t index = 0;
	LOCKED(&lock);

	while (index < route_count && routes[index].function != route->function)
		index++;
	if (index < route_count)
		return stub_of(index);
	if (index == STUBS || (!index && pthread_key_create(&caller_key, retire) != 0) ||
	    !(names[index] = strdup(name))) {
		unknown_call = "a function";
		return (void *)(uintptr_t)route->function;
	}
	routes[route_count++] = *route;
	return stub_of(index);
}

void (*gate_next(void))(void)
{
	return self->next;
}

const char *gate_unknown_call(void)
{
	return unknown_call;
}

__attribute__((constructor)) static void find_python(void)
{
	if (process_may_sleep() &&
	    !linker_resolve(RTLD_DEFAULT, "Py_IsFinalizing", &python_is_finalizing))
		linker_resolve(RTLD_DEFAULT, "_Py_IsFinalizing", &python_is_finalizing);
}

void gate_prepare(void)
{
	closer_makes_barrier =
		syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void gate_close(void)
{
	/* Those that waited last time get through first, however busy the CPUs are. */
	while (waiters)
		usleep(100);
	is_closed = true;
	if (closer_makes_barrier)
		syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0);
}

static uint64_t activity_locked(void)
{
	uint64_t sum = 1;

	for (const struct caller *caller = callers; caller; caller = caller->older) {
		const uint64_t turns = caller->turns;

		if (turns % 2)
			return 0;
		sum += turns;
	}
	return sum;
}

uint64_t gate_activity(void)
{
	LOCKED(&lock);

	return activity_locked();
}

bool gate_is_quiet(void)
{
	LOCKED(&lock);
	const bool is_empty = activity_locked();

	if (!capture_is_active())
		return is_empty && is_closed;
	/* A call that had passed began it, and it may need the threads that are waiting. */
	announce_change();
	return false;
}

void gate_open(void)
{
	LOCKED(&lock);

	is_closed = false;
	announce_change();
}

bool gate_has_waiters(void)
{
	return waiters;
}
