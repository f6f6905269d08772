/* SPDX-License-Identifier: MIT */
#include "preload/process.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/clock.h"
#include "lib/base/fork.h"
#include "lib/base/units.h"
#include "preload/record.h"
#include "preload/variables.h"

struct process process;
_Thread_local bool is_inside;

static bool is_on(const char *variable, bool by_default)
{
	static const char *const words_for_off[] = { "off", "0", "no", "false" };
	const char *value = secure_getenv(variable);

	if (!value || !*value)
		return by_default;
	for (size_t i = 0; i < ARRAY_SIZE(words_for_off); i++)
		if (strcasecmp(value, words_for_off[i]) == 0)
			return false;
	return true;
}

/* The program may change its folder, and its environment, before it ends. */
static char *absolute_copy(const char *path)
{
	AUTO_FREE char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
	char *joined;

	if (!folder)
		return strdup(path);
	return asprintf(&joined, "%s/%s", folder, path) < 0 ? NULL : joined;
}

static void ignore(const char *variable, const char *wanted)
{
	dprintf(STDERR_FILENO, "gpu-topo: %s is ignored; set it to %s\n", variable, wanted);
}

static void read_sleep_variables(void)
{
	const char *after = secure_getenv(SLEEP_AFTER_VARIABLE);
	const char *memory = secure_getenv(SLEEP_MEMORY_VARIABLE);
	const char *folder = secure_getenv(SLEEP_FOLDER_VARIABLE);

	process.sleep_after = after ? (double)text_parse_milliseconds(after) / 1000 : 0;
	if (after && *after && process.sleep_after <= 0)
		ignore(SLEEP_AFTER_VARIABLE, "a time such as 90s or 10m");
	if (!memory || !text_parse_size(memory, &process.sleep_memory)) {
		process.sleep_memory = SIZE_MAX;
		if (memory && *memory)
			ignore(SLEEP_MEMORY_VARIABLE, "a size such as 20G");
	}
	process.sleep_folder = folder && *folder ? absolute_copy(folder) : NULL;
}

bool process_may_sleep(void)
{
	static atomic_int answer = -1;

	if (answer < 0) {
		const bool may_sleep = is_on(ALLOW_SLEEP_VARIABLE, false);

		if (may_sleep)
			read_sleep_variables();
		answer = may_sleep;
	}
	return answer;
}

__attribute__((constructor)) static void read_variables(void)
{
	const char *file = secure_getenv(REPORT_FILE_VARIABLE);
	static struct cpuset cpus;

	if (sched_getaffinity(0, sizeof(cpus), (cpu_set_t *)&cpus) == 0)
		process.cpus = &cpus;
	process.accelerates = is_on(ACCELERATE_VARIABLE, true);
	process.prints_report = is_on(REPORT_VARIABLE, false);
	process.report_file = file && *file ? absolute_copy(file) : NULL;
	process.counts = process.prints_report || process.report_file;
	process.counts |= record_read_variable(process.accelerates || process.counts);
	process.start = process.counts ? seconds_now() : 0;
}

bool process_start_thread(pthread_t *thread, const char *name, void *(*run)(void *))
{
	sigset_t all, before;
	bool has_started;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	has_started = pthread_create(thread, NULL, run, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (has_started)
		pthread_setname_np(*thread, name);
	if (has_started && process.cpus)
		pthread_setaffinity_np(*thread, sizeof(*process.cpus), (cpu_set_t *)process.cpus);
	return has_started;
}

IN_EACH_CHILD(restart_clock)
{
	process.start = process.counts ? seconds_now() : 0;
}

struct caller_state caller_save(void)
{
	struct caller_state state = { errno, .was_inside = is_inside };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancel_state);
	is_inside = true;
	return state;
}

void caller_restore(struct caller_state *state)
{
	is_inside = state->was_inside;
	pthread_setcancelstate(state->cancel_state, &state->cancel_state);
	errno = state->error_number;
}

/*
 * A program built with gcc's AddressSanitizer would refuse to start behind a preloaded library, in
 * case that replaces malloc(). This one does not.
 */
EXPORT const char *sanitizer_defaults(void) __asm__("__asan_default_options");

UNINSTRUMENTED const char *sanitizer_defaults(void)
{
	return "verify_asan_link_order=0";
}
