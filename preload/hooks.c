/* SPDX-License-Identifier: MIT */
/*
 * Each call has two hooks. One is exported under the driver's name, for programs that link the
 * driver, and goes on to whatever defines that name next. The other is handed to programs that look
 * the call up, and goes on to the driver.
 */
#include "preload/hooks.h"

#include "preload/calls.h"
#include "preload/capture.h"
#include "preload/copy.h"
#include "preload/gpu.h"
#include "preload/linker.h"
#include "preload/pinned.h"
#include "preload/primary.h"
#include "preload/sleep/links.h"
#include "preload/sleep/routes.h"

#define CALL_ID(name, role, body, parameters) ID_##name,

enum call_id { CALLS(CALL_ID) CALL_COUNT };

/* Each is found at its first use. */
static _Atomic(uintptr_t) in_driver[CALL_COUNT], next_in_line[CALL_COUNT];

static uintptr_t find_in_driver(enum call_id id, const char *name)
{
	if (!in_driver[id])
		in_driver[id] = (uintptr_t)linker_find_in(driver->library, name);
	return in_driver[id];
}

/*
 * A driver that came with a plug-in is not in the global scope, and a lazy stub has yet to load it.
 */
static uintptr_t find_next(enum call_id id, const char *name)
{
	uintptr_t next, own;
	INSIDE();

	next = (uintptr_t)linker_find_next(name);
	if (!driver_find(!next))
		return next;
	own = find_in_driver(id, name);
	next_in_line[id] = next ? next : own;
	return next_in_line[id];
}

static CUresult count_interposed(size_t bytes, CUresult result)
{
	if (process.counts && !is_inside)
		count_add(&tally.outcomes[OUTCOME_INTERPOSED], bytes, 0);
	return result;
}

static CUresult swap_found(const char *name, void **function, CUresult result)
{
	if (result == CUDA_SUCCESS && name && function && !is_inside)
		*function = hooks_swap(name, *function);
	return result;
}

#define COPY(shape_of_call, on_stream, manner, arguments)                  \
	struct copy copy = { shape_of_call, on_stream, MANNER_##manner };  \
	if (is_interposed)                                                 \
		return count_interposed(copy.shape.bytes, real arguments); \
	if (!copy_is_of_interest(copy.shape.bytes))                        \
		return real arguments;                                     \
	return copy_conclude(&copy, copy_try(&copy) ? CUDA_SUCCESS : real arguments)

#define ALLOCATE(handler, size, ...)                                       \
	return is_interposed ? count_interposed(size, real(__VA_ARGS__)) : \
			       handler(real, __VA_ARGS__)

#define BEGIN_CAPTURE(...)    \
	capture_will_begin(); \
	return capture_did_begin(real(__VA_ARGS__))

/* Without any driver the call could not have been linked, but for a weak reference. */
#define DEFINE_HOOKS(name, role, body, parameters)                                               \
	typedef CUresult(*type_##name) parameters;                                               \
	static CUresult found_##name parameters                                                  \
	{                                                                                        \
		const type_##name real = (type_##name)in_driver[ID_##name];                      \
		const bool is_interposed __attribute__((unused)) = false;                        \
		body;                                                                            \
	}                                                                                        \
	EXPORT CUresult linked_##name parameters __asm__(#name);                                 \
	CUresult linked_##name parameters                                                        \
	{                                                                                        \
		const uintptr_t known = next_in_line[ID_##name];                                 \
		const uintptr_t next = known ? known : find_next(ID_##name, #name);              \
		const type_##name real = (type_##name)next;                                      \
		const bool is_interposed __attribute__((unused)) = next != in_driver[ID_##name]; \
		if (!next)                                                                       \
			return CUDA_ERROR_NOT_INITIALIZED;                                       \
		body;                                                                            \
	}

CALLS(DEFINE_HOOKS)

#define CALL_ENTRY(name, role, body, parameters) \
	{ #name, ROLE_##role, (void (*)(void))found_##name },

static const struct call {
	const char *name;
	enum role role;
	void (*hook)(void);
} calls[CALL_COUNT] = { CALLS(CALL_ENTRY) };

/* A newer driver may have more such calls than those that have hooks. */
static bool begins_capture(const char *name)
{
	return strstr(name, "Begin") && strcasestr(name, "capture");
}

static bool has_hook(const char *export)
{
	for (size_t id = 0; id < CALL_COUNT; id++)
		if (strcmp(calls[id].name, export) == 0)
			return true;
	return false;
}

bool hooks_cover(const char *export)
{
	return begins_capture(export) || has_hook(export) || process_may_sleep();
}

/* As cuMemcpy2D_v2_ptds is of cuMemcpy2D, and cuMemcpy2DAsync is not. */
static bool is_version_of(const char *export, const char *name)
{
	const size_t length = strlen(name);

	return strncmp(export, name, length) == 0 && (!export[length] || export[length] == '_');
}

static void *find_hook(const char *name, void *function)
{
	const struct call *relative = NULL;

	for (enum call_id id = 0; id < CALL_COUNT; id++) {
		if (!is_version_of(calls[id].name, name))
			continue;
		relative = &calls[id];
		if (find_in_driver(id, relative->name) == (uintptr_t)function)
			return (void *)(uintptr_t)relative->hook;
	}
	if (!relative && begins_capture(name))
		capture_may_go_unseen();
	tally.unknown_functions += relative || begins_capture(name);
	if (relative && relative->role == ROLE_ESSENTIAL)
		gpus_stand_down();
	return function;
}

void *hooks_swap(const char *name, void *function)
{
	void *hook;

	if (!function || !driver_find(false))
		return function;
	hook = find_hook(name, function);
	if (!process_may_sleep())
		return hook;
	return route_through_gate(name, function, hook, hook == function && begins_capture(name));
}

/*
 * A linked call goes where the dynamic linker would have sent it, which may be one of our exports.
 * But that is the program's own stub if the program has taken the function's address.
 */
static void *replace_linked(const char *export)
{
	void *found = driver_find(false) ? linker_find_in(driver->library, export) : NULL;
	void *bound = found ? linker_find_in(RTLD_DEFAULT, export) : NULL;

	if (!found)
		return NULL;
	if (bound && linker_is_in_program(bound))
		bound = has_hook(export) ? find_hook(export, found) : linker_find_next(export);
	return route_through_gate(export, found, bound ? bound : found,
				  begins_capture(export) && !has_hook(export));
}

__attribute__((constructor)) static void redirect_linked_calls(void)
{
	if (process_may_sleep())
		links_start(replace_linked);
}
