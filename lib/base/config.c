/* SPDX-License-Identifier: MIT */
/* The config object, and the other sources of settings. */
#include <fcntl.h>

#include "lib/base/error.h"
#include "lib/base/settings.h"
#include "lib/base/text.h"

#define FILE_MAX (64 * KIB)

int gputopo_config_new(struct gputopo_config **config)
{
	struct gputopo_config *made;

	if (!config)
		return error_null_argument();
	made = calloc(1, sizeof(*made));
	if (!made)
		return error_no_memory();
	settings_init(&made->settings);
	*config = made;
	return 0;
}

void gputopo_config_free(struct gputopo_config *config)
{
	free(config);
}

int gputopo_config_set(struct gputopo_config *config, const char *key, const char *value)
{
	if (!config || !key || !value)
		return error_null_argument();
	return settings_set(&config->settings, ORIGIN_PROGRAM, key, value);
}

int gputopo_config_set_log(struct gputopo_config *config, gputopo_log_fn hook, void *data)
{
	if (!config)
		return error_null_argument();
	config->log_hook = hook;
	config->log_data = data;
	return 0;
}

const char *config_file(void)
{
	const char *named = secure_getenv(SETTINGS_FILE_VARIABLE);

	return named && *named ? named : SYSCONFDIR "/gputopo.conf";
}

/* An old editor ends lines in a lone CR, and text from a web page has no-break spaces. */
static void make_plain(char *text)
{
	for (; *text; text++) {
		if (text[0] == '\r' && text[1] != '\n')
			text[0] = '\n';
		else if (text[0] == '\xc2' && text[1] == '\xa0')
			text[0] = text[1] = ' ';
	}
}

/* One key=value to a line. A # at the start of a line, or after a space, begins a comment. */
static int apply_lines(struct settings *settings, char *rest)
{
	for (size_t number = 1; rest; number++) {
		char *value = strsep(&rest, "\n"), *mark = strchr(value, '#'), *key;
		int r = 0;

		while (mark && mark > value && mark[-1] != ' ' && mark[-1] != '\t')
			mark = strchr(mark + 1, '#');
		if (mark)
			*mark = '\0';
		key = text_trim(strsep(&value, "="));
		if (value)
			r = settings_set(settings, ORIGIN_FILE, key, value);
		else if (*key)
			r = error_set(-EINVAL, "\"%.64s\" has no value: write key=value", key);
		if (r < 0)
			return error_set(r, "line %zu: %s", number, error_message());
	}
	return 0;
}

static int apply_file(struct settings *settings)
{
	AUTO_CLOSE int fd = open(config_file(), O_RDONLY | O_CLOEXEC | O_NOCTTY);
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	int r;

	/* Only a file that was asked for by name has to exist. */
	if (fd < 0 && errno == ENOENT && config_file() != secure_getenv(SETTINGS_FILE_VARIABLE))
		return 0;
	r = fd < 0 ? error_set(-EINVAL, "%s", strerror(errno)) :
		     text_read(fd, FILE_MAX, &text, &size);
	if (r == 0 && strlen(text) != size)
		r = error_set(-EINVAL, "it is not plain text; save it as UTF-8");
	if (r == 0) {
		make_plain(text);
		r = apply_lines(settings, text);
	}
	return r < 0 ? error_set(r, "%.100s: %s", config_file(), error_message()) : 0;
}

int config_resolve(const struct gputopo_config *config, struct settings *settings)
{
	const char *overrides = secure_getenv(SETTINGS_VARIABLE);
	int r;

	if (config)
		*settings = config->settings;
	else
		settings_init(settings);
	r = apply_file(settings);
	if (r == 0 && overrides && settings_set_list(settings, ORIGIN_ENVIRONMENT, overrides) < 0)
		r = error_set(-EINVAL, SETTINGS_VARIABLE ": %s", error_message());
	return r < 0 ? r : settings_check(settings);
}
