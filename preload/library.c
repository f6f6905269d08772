/* SPDX-License-Identifier: MIT */
#include "preload/library.h"

#include <sched.h>
#include <stdio.h>

#include "preload/linker.h"
#include "preload/process.h"

#define SONAME "libgputopo.so.0"
#define OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL)

_Atomic(const struct library *) library;

static void *open_beside_us(void)
{
	const char *own = linker_own_file(), *slash = own ? strrchr(own, '/') : NULL;
	char *path;
	void *handle;

	if (!slash || asprintf(&path, "%.*s/" SONAME, (int)(slash - own), own) < 0)
		return NULL;
	handle = access(path, F_OK) == 0 ? dlopen(path, OPEN_FLAGS) : dlopen(SONAME, OPEN_FLAGS);
	free(path);
	return handle;
}

/*
 * The library notes the CPUs as it is loaded. An OpenMP runtime may have narrowed this thread's by
 * now, so for that moment the thread has those that the process started with.
 */
static void *open_with_first_cpus(void)
{
	struct cpuset own;
	const bool has_moved = process.cpus &&
			       sched_getaffinity(0, sizeof(own), (cpu_set_t *)&own) == 0 &&
			       sched_setaffinity(0, sizeof(own), (cpu_set_t *)process.cpus) == 0;
	void *handle = open_beside_us();

	if (has_moved)
		sched_setaffinity(0, sizeof(own), (cpu_set_t *)&own);
	return handle;
}

const char *library_open(void)
{
	const struct library *none = NULL;
	AUTO_FREE struct library *found = NULL;
	bool is_complete = true;
	void *handle;

	if (library)
		return NULL;
	found = calloc(1, sizeof(*found));
	if (!found)
		return "out of memory";
	/* A second copy beside the program's own would call into that one. */
	handle = dlopen(SONAME, OPEN_FLAGS | RTLD_NOLOAD);
	if (!handle)
		handle = open_with_first_cpus();
	if (!handle) {
		const char *reason = dlerror();

		return reason ? reason : "out of memory";
	}
#define RESOLVE(name) is_complete &= linker_resolve(handle, "gputopo_" #name, &found->name);
	LIBRARY_FUNCTIONS(RESOLVE)
	if (!is_complete)
		return "the " SONAME " that was found is too old; use the one of this release";
	if (atomic_compare_exchange_strong(&library, &none, found))
		steal(&found);
	return NULL;
}

/* The program's output stays its own. */
static void drop_message(void *data, enum gputopo_log_level level, const char *message)
{
}

int library_new_context(struct gputopo **context)
{
	struct gputopo_config *config = NULL;
	int r = library->config_new(&config);

	if (r == 0)
		r = library->config_set_log(config, drop_message, NULL);
	if (r == 0)
		r = library->new (config, context);
	library->config_free(config);
	return r;
}

bool library_is_file(const char *path)
{
	const char *slash = path ? strrchr(path, '/') : NULL;

	return slash && strncmp(slash + 1, SONAME, strlen(SONAME)) == 0;
}
