/* SPDX-License-Identifier: MIT */
#include "lib/base/error.h"
#include "lib/base/settings.h"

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
	return settings_set(&config->settings, key, value);
}

int gputopo_config_set_log(struct gputopo_config *config, gputopo_log_fn hook, void *data)
{
	if (!config)
		return error_null_argument();
	config->log_hook = hook;
	config->log_data = data;
	return 0;
}
