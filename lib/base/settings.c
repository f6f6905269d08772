/* SPDX-License-Identifier: MIT */
#include "lib/base/settings.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/error.h"
#include "lib/base/text.h"

enum setting_type { SETTING_CHOICE, SETTING_COUNT, SETTING_SIZE, SETTING_PATH };

struct setting {
	const char *key;
	enum setting_type type;
	size_t offset;
	const char *initial;
	const char *expected; /* for the error message */
	const char *choices[4];
	size_t least, most;
	bool automatic; /* takes "auto", stored as 0 */
	bool power_of_two;
};

#define FIELD(name) offsetof(struct settings, name)

static const struct setting table[] = {
	{ "backend", SETTING_CHOICE, FIELD(backend), "auto", "auto, host or cuda",
	  .choices = { "auto", "host", "cuda" } },
	{ "log-level", SETTING_CHOICE, FIELD(log_level), "warning", "none, warning or info",
	  .choices = { "none", "warning", "info" } },
	{ "threads", SETTING_COUNT, FIELD(threads), "16", "a number from 1 to 256", .least = 1,
	  .most = 256 },
	{ "staging-chunk", SETTING_SIZE, FIELD(staging_chunk), "4M",
	  "a power of two from 64K to 64M", .least = 64 * KIB, .most = 64 * MIB,
	  .power_of_two = true },
	{ "region-budget", SETTING_SIZE, FIELD(region_budget), "auto",
	  "auto, or a size from 64K up, such as 8G", .least = 64 * KIB, .most = SIZE_MAX,
	  .automatic = true },
	{ "region-chunk", SETTING_SIZE, FIELD(region_chunk), "auto",
	  "auto, or a power of two from 64K to 1G", .least = 64 * KIB, .most = GIB,
	  .automatic = true, .power_of_two = true },
	{ "prefetch", SETTING_CHOICE, FIELD(prefetch), "on", "on or off",
	  .choices = { "off", "on" } },
	{ "prefetch-distance", SETTING_COUNT, FIELD(prefetch_distance), "2",
	  "a number from 1 to 64", .least = 1, .most = 64 },
	{ "topology", SETTING_PATH, FIELD(topology), "", .expected = "a shorter path" },
	{ "hint", SETTING_PATH, FIELD(hint), "", .expected = "a shorter path" },
};

static bool parse_number(const struct setting *setting, const char *value, size_t *number)
{
	if (setting->type == SETTING_CHOICE) {
		for (*number = 0; setting->choices[*number]; ++*number)
			if (strcasecmp(value, setting->choices[*number]) == 0)
				return true;
		return false;
	}
	if (setting->automatic && strcasecmp(value, "auto") == 0) {
		*number = 0;
		return true;
	}
	if (!(setting->type == SETTING_COUNT ? text_parse_count : text_parse_size)(value, number))
		return false;
	return *number >= setting->least && *number <= setting->most &&
	       !(setting->power_of_two && (*number & (*number - 1)));
}

static int store(struct settings *settings, const struct setting *setting, const char *value)
{
	char *field = (char *)settings + setting->offset;
	size_t number;

	if (setting->type == SETTING_PATH && strlen(value) < PATH_MAX)
		memcpy(field, value, strlen(value) + 1);
	else if (setting->type != SETTING_PATH && parse_number(setting, value, &number))
		memcpy(field, &number, sizeof(number));
	else
		return error_set(-EINVAL, "setting %s cannot be \"%.64s\": use %s", setting->key,
				 value, setting->expected);
	return 0;
}

static int unknown_key(const char *key)
{
	char keys[ERROR_MAX];
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(table) && used < sizeof(keys); i++)
		used += (size_t)snprintf(keys + used, sizeof(keys) - used, "%s%s", i ? ", " : "",
					 table[i].key);
	return error_set(-EINVAL, "there is no setting \"%.64s\": use %s", key, keys);
}

void settings_init(struct settings *settings)
{
	memset(settings, 0, sizeof(*settings));
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		store(settings, &table[i], table[i].initial);
}

int settings_set(struct settings *settings, const char *key, const char *value)
{
	AUTO_FREE char *key_copy = strdup(key);
	AUTO_FREE char *value_copy = strdup(value);

	if (!key_copy || !value_copy)
		return error_no_memory();
	key = text_trim(key_copy);
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (strcasecmp(key, table[i].key) == 0)
			return store(settings, &table[i], text_trim(value_copy));
	return unknown_key(key);
}

int settings_set_list(struct settings *settings, const char *list)
{
	AUTO_FREE char *copy = strdup(list);
	char *rest = copy;
	int r = 0;

	if (!copy)
		return error_no_memory();
	while (rest && r == 0) {
		char *value = text_trim(strsep(&rest, ",\n"));
		char *key = strsep(&value, "=");

		if (value)
			r = settings_set(settings, key, value);
		else if (*key)
			r = error_set(-EINVAL, "\"%.64s\" has no value: write key=value", key);
	}
	return r;
}
