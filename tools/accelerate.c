/* SPDX-License-Identifier: MIT */
#include "tools/accelerate.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <strings.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "preload/variables.h"
#include "tools/installed.h"
#include "tools/record/start.h"

#define LIST_VARIABLE "LD_PRELOAD"
#define SEPARATORS ": "

static int set(const char *name, const char *value)
{
	return setenv(name, value, 1) < 0 ? error_no_memory() : 0;
}

static bool is_preloaded(void)
{
	const size_t name_length = strlen(PRELOAD_NAME);

	for (const char *at = getenv(LIST_VARIABLE); at && *at; at += strspn(at, SEPARATORS)) {
		const char *start = at;

		at += strcspn(at, SEPARATORS);
		if ((size_t)(at - start) >= name_length &&
		    text_starts_with(at - name_length, PRELOAD_NAME))
			return true;
	}
	return false;
}

static int preload(void)
{
	AUTO_FREE char *library = installed_file(LIBDIR, "/lib", PRELOAD_NAME);

	if (!library)
		return error_set(
			-ENOTSUP,
			"there is no %s in %s; install a build that was configured --with-cuda",
			PRELOAD_NAME, LIBDIR);
	if (strpbrk(library, SEPARATORS))
		return error_set(
			-ENOTSUP,
			"%s cannot name %.200s; install it under a path without spaces and colons",
			LIST_VARIABLE, library);
	return prepend_to_variable(LIST_VARIABLE, library);
}

/* A file that cannot be written is better found now than when the job ends. */
static int set_report_file(const char *name)
{
	AUTO_FREE char *here = *name == '/' ? NULL : getcwd(NULL, 0);
	char path[2 * PATH_MAX], folder[2 * PATH_MAX];
	bool exists;

	snprintf(path, sizeof(path), "%s%s%s", here ? here : "", here ? "/" : "", name);
	memcpy(folder, path, sizeof(folder));
	dirname(folder);
	exists = access(path, F_OK) == 0;
	if (!strchr(folder, '%') && access(exists ? path : folder, W_OK) < 0)
		return error_set(-EINVAL,
				 "cannot write the report to %.200s: %s; name another file", name,
				 strerror(errno));
	return set(REPORT_FILE_VARIABLE, path);
}

int accelerate_prepare(const struct settings *settings, const struct log *log,
		       const struct gputopo_binding *binding)
{
	const bool reports = record_start(settings, log, binding) || settings->transfer_report ||
			     *settings->transfer_report_file;
	const bool was_preloaded = is_preloaded();
	int r = 0;

	/*
	 * What a container or an outer run has turned on stays on, unless the user says otherwise.
	 */
	if (!settings->accelerate && was_preloaded &&
	    settings_origin(settings, "accelerate") == ORIGIN_ENVIRONMENT)
		r = set(ACCELERATE_VARIABLE, "off");
	if (r < 0 || (!settings->accelerate && !reports))
		return r;
	if (settings->accelerate || !was_preloaded)
		r = set(ACCELERATE_VARIABLE, settings->accelerate ? "on" : "off");
	if (r == 0 && settings->transfer_report)
		r = set(REPORT_VARIABLE, "on");
	if (r == 0 && *settings->transfer_report_file)
		r = set_report_file(settings->transfer_report_file);
	/* The site's choice of a file must not fail a job. */
	if (r == -EINVAL && !settings->strict &&
	    settings_origin(settings, "transfer-report-file") == ORIGIN_FILE) {
		log_warning(log, "%s", error_message());
		r = 0;
	}
	if (r == 0 && !was_preloaded)
		r = preload();
	if (r != -ENOTSUP || settings->strict)
		return r;
	log_warning(log, "%s; the command runs without it", error_message());
	return 0;
}

static int set_number(const char *name, size_t number)
{
	char text[32];

	snprintf(text, sizeof(text), "%zu", number);
	return set(name, text);
}

static int set_sleep_after(const char *text)
{
	if (text_parse_milliseconds(text) <= 0)
		return error_set(USAGE_ERROR,
				 "--sleep-after takes a time such as 90s, 10m or 2h, not \"%.64s\"",
				 text);
	return set(SLEEP_AFTER_VARIABLE, text);
}

static int set_sleep_folder(const char *name)
{
	char path[PATH_MAX];
	AUTO_CLOSE const int folder = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0 || !realpath(name, path) || access(path, W_OK | X_OK) < 0)
		return error_set(-EINVAL, "cannot save to the folder %.200s: %s; name another",
				 name, strerror(errno));
	return set(SLEEP_FOLDER_VARIABLE, path);
}

int accelerate_allow_sleep(const struct options *options)
{
	int r;

	if (!options->allow_sleep && !options->sleep_after && !options->sleep_folder &&
	    !options->sleep_memory)
		return 0;
	r = set(ALLOW_SLEEP_VARIABLE, "on");
	if (r == 0 && options->sleep_after)
		r = set_sleep_after(options->sleep_after);
	if (r == 0 && options->sleep_folder)
		r = set_sleep_folder(options->sleep_folder);
	if (r == 0 && options->sleep_memory)
		r = set_number(SLEEP_MEMORY_VARIABLE, options->sleep_memory);
	if (r < 0 || is_preloaded())
		return r;
	r = set(ACCELERATE_VARIABLE, "off");
	return r < 0 ? r : preload();
}
