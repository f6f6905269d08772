/* SPDX-License-Identifier: MIT */
#include "lib/base/settings.h"

#include <stdio.h>
#include <strings.h>

#include "lib/base/cpuset.h"
#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define PRESETS 4

/* From SETTING_PATH on, they are kept as text. */
enum setting_type {
	SETTING_CHOICE,
	SETTING_COUNT,
	SETTING_SIZE,
	SETTING_TIME,
	SETTING_PATH,
	SETTING_NAMES,
	SETTING_CPUS
};

struct setting {
	const char *key;
	size_t offset;
	const char *presets[PRESETS]; /* NULL is the same as the first */
	enum setting_type type;
	const char *expected; /* for the error message */
	const char *choices[PRESETS + 1];
	size_t least, most;
	bool automatic; /* takes "auto", stored as 0 */
	bool power_of_two;
};

#define FIELD(name) offsetof(struct settings, name)
#define SWITCH SETTING_CHOICE, "on or off", .choices = { "off", "on" }
#define DISTANCE SETTING_COUNT, "a number from 1 to 64", .least = 1, .most = PREFETCH_DISTANCE_MAX
#define THRESHOLD SETTING_SIZE, "a size from 256 to 1G", .least = 256, .most = GIB

static const struct setting table[] = {
	{ "preset",
	  FIELD(preset),
	  { "default" },
	  SETTING_CHOICE,
	  "default, development, large-buffers or low-latency",
	  .choices = { "default", "development", "large-buffers", "low-latency" } },
	{ "backend",
	  FIELD(backend),
	  { "auto" },
	  SETTING_CHOICE,
	  "auto, host, cuda or opencl",
	  .choices = { "auto", "host", "cuda", "opencl" } },
	{ "log-level",
	  FIELD(log_level),
	  { "warning" },
	  SETTING_CHOICE,
	  "none, warning or info",
	  .choices = { "none", "warning", "info" } },
	{ "strict", FIELD(strict), { "off" }, SWITCH },
	{ "pooling", FIELD(pooling), { "on" }, SWITCH },
	{ "small-threshold", FIELD(thresholds[0]), { "4K", "4K", "16K", "2K" }, THRESHOLD },
	{ "medium-threshold", FIELD(thresholds[1]), { "64K", "32K", "256K", "32K" }, THRESHOLD },
	{ "large-threshold", FIELD(thresholds[2]), { "1M", "512K", "4M", "256K" }, THRESHOLD },
	{ "keep-oversize", FIELD(keep_oversize), { "on", "off" }, SWITCH },
	{ "pool-max",
	  FIELD(pool_max),
	  { "1G", "256M", "2G", "512M" },
	  SETTING_SIZE,
	  "a size from 1M up",
	  .least = MIB,
	  .most = SIZE_MAX },
	{ "alignment",
	  FIELD(alignment),
	  { "128", "64", "256", "128" },
	  SETTING_SIZE,
	  "a power of two from 16 to 1G",
	  .least = 16,
	  .most = GIB,
	  .power_of_two = true },
	{ "idle-timeout",
	  FIELD(idle_timeout),
	  { "10min", "2min", "30min", "15min" },
	  SETTING_TIME,
	  "a time above 0, such as 500ms, 90s, 10min or 2h",
	  .least = 1,
	  .most = SIZE_MAX / 2 },
	{ "pinned-memory", FIELD(pinned_memory), { "on", "off" }, SWITCH },
	{ "pinned-max",
	  FIELD(pinned_max),
	  { "auto" },
	  SETTING_SIZE,
	  "auto, or a size from 4K up, such as 64G",
	  .least = 4 * KIB,
	  .most = SIZE_MAX,
	  .automatic = true },
	{ "zero-copy", FIELD(zero_copy), { "on", "off", "off", "on" }, SWITCH },
	{ "peer-to-peer", FIELD(peer_to_peer), { "on", "off" }, SWITCH },
	{ "async-threshold",
	  FIELD(async_threshold),
	  { "64K", "32K", "256K", "16K" },
	  SETTING_SIZE,
	  "a size from 1 up",
	  .least = 1,
	  .most = SIZE_MAX },
	{ "statistics", FIELD(statistics), { "off", "on" }, SWITCH },
	{ "report", FIELD(report), { "off" }, SWITCH },
	{ "threads",
	  FIELD(threads),
	  { "24" },
	  SETTING_COUNT,
	  "a number from 1 to 256",
	  .least = 1,
	  .most = 256 },
	{ "staging-chunk",
	  FIELD(staging_chunk),
	  { "4M" },
	  SETTING_SIZE,
	  "a power of two from 64K to 64M",
	  .least = 64 * KIB,
	  .most = 64 * MIB,
	  .power_of_two = true },
	{ "region-budget",
	  FIELD(region_budget),
	  { "auto" },
	  SETTING_SIZE,
	  "auto, or a size from 64K up, such as 8G",
	  .least = 64 * KIB,
	  .most = SIZE_MAX,
	  .automatic = true },
	{ "region-host-budget",
	  FIELD(region_host_budget),
	  { "auto" },
	  SETTING_SIZE,
	  "auto, or a size from 64K up, such as 8G",
	  .least = 64 * KIB,
	  .most = SIZE_MAX,
	  .automatic = true },
	{ "region-chunk",
	  FIELD(region_chunk),
	  { "auto" },
	  SETTING_SIZE,
	  "auto, or a power of two from 64K to 1G",
	  .least = 64 * KIB,
	  .most = GIB,
	  .automatic = true,
	  .power_of_two = true },
	{ "prefetch",
	  FIELD(prefetch),
	  { "on" },
	  SETTING_CHOICE,
	  "on, off or fixed",
	  .choices = { "off", "on", "fixed" } },
	{ "prefetch-distance", FIELD(prefetch_distance), { "2" }, DISTANCE },
	{ "prefetch-min-distance", FIELD(prefetch_min_distance), { "1" }, DISTANCE },
	{ "prefetch-max-distance", FIELD(prefetch_max_distance), { "4" }, DISTANCE },
	{ "gpus-per-rank",
	  FIELD(gpus_per_rank),
	  { "auto" },
	  SETTING_COUNT,
	  "auto, or a number from 1 to 1024",
	  .least = 1,
	  .most = 1024,
	  .automatic = true },
	{ "keep-mask",
	  FIELD(keep_mask),
	  { "auto" },
	  SETTING_CHOICE,
	  "auto, on or off",
	  .choices = { "off", "on", "auto" } },
	{ "near-cores-only", FIELD(near_cores_only), { "off" }, SWITCH },
	{ "bind-memory", FIELD(bind_memory), { "off" }, SWITCH },
	{ "nic-variables", FIELD(nic_variables), { "off" }, SWITCH },
	{ "accelerate", FIELD(accelerate), { "off" }, SWITCH },
	{ "transfer-report", FIELD(transfer_report), { "off" }, SWITCH },
	{ "transfer-report-file",
	  FIELD(transfer_report_file),
	  { "" },
	  SETTING_PATH,
	  "a shorter path" },
	{ "record-folder", FIELD(record_folder), { "" }, SETTING_PATH, "a shorter path" },
	{ "record-transfers", FIELD(record_transfers), { "on" }, SWITCH },
	{ "reserved-cpus", FIELD(reserved_cpus), { "" }, SETTING_CPUS, "a list such as 0-3,64" },
	{ "excluded-nics", FIELD(excluded_nics), { "" }, SETTING_NAMES, "a shorter list" },
	{ "silenced-checks", FIELD(silenced_checks), { "" }, SETTING_NAMES, "a shorter list" },
	{ "expect", FIELD(expect), { "" }, SETTING_PATH, "a shorter path" },
	{ "topology", FIELD(topology), { "" }, SETTING_PATH, "a shorter path" },
	{ "hint", FIELD(hint), { "" }, SETTING_PATH, "a shorter path" },
};

_Static_assert(ARRAY_SIZE(table) <= SETTINGS_MAX, "there is an origin for each setting");

struct unit {
	const char *name;
	size_t worth;
};

/* Largest first, for writing. */
static const struct unit time_units[] = { { "h", 3600000 }, { "min", 60000 }, { "s", 1000 },
					  { "ms", 1 },	    { "m", 60000 },   { "", 1000 },
					  { NULL } };
static const struct unit size_units[] = {
	{ "G", GIB }, { "M", MIB }, { "K", KIB }, { "", 1 }, { NULL }
};

static bool parse_time(const char *value, size_t *milliseconds)
{
	size_t digits = strspn(value, "0123456789");
	const char *name = value + digits + strspn(value + digits, " \t");

	for (const struct unit *unit = time_units; unit->name && digits && digits < 20; unit++)
		if (strcasecmp(name, unit->name) == 0)
			return !__builtin_mul_overflow(strtoull(value, NULL, 10), unit->worth,
						       milliseconds);
	return false;
}

static bool parse_choice(const struct setting *setting, const char *value, size_t *number)
{
	static const char *const synonyms[][2] = { { "false", "off" }, { "no", "off" },
						   { "0", "off" },     { "true", "on" },
						   { "yes", "on" },    { "1", "on" } };

	for (size_t i = 0; i < ARRAY_SIZE(synonyms); i++)
		if (strcasecmp(value, synonyms[i][0]) == 0)
			value = synonyms[i][1];
	for (*number = 0; setting->choices[*number]; ++*number)
		if (strcasecmp(value, setting->choices[*number]) == 0)
			return true;
	return false;
}

static bool parse_number(const struct setting *setting, const char *value, size_t *number)
{
	static bool (*const parsers[])(const char *,
				       size_t *) = { [SETTING_COUNT] = text_parse_count,
						     [SETTING_SIZE] = text_parse_size,
						     [SETTING_TIME] = parse_time };

	if (setting->type == SETTING_CHOICE)
		return parse_choice(setting, value, number);
	if (setting->automatic && strcasecmp(value, "auto") == 0) {
		*number = 0;
		return true;
	}
	return parsers[setting->type](value, number) && *number >= setting->least &&
	       *number <= setting->most && !(setting->power_of_two && (*number & (*number - 1)));
}

static bool is_fit_text(const struct setting *setting, const char *value)
{
	return strlen(value) < PATH_MAX &&
	       (setting->type != SETTING_CPUS || cpuset_parse_list(value, &(struct cpuset){ 0 }));
}

/* A value that loses to a later origin is still checked. */
static int store(struct settings *settings, size_t index, enum origin origin, const char *value)
{
	const struct setting *setting = &table[index];
	char *field = (char *)settings + setting->offset;
	bool is_text = setting->type >= SETTING_PATH;
	size_t number = 0;

	if (is_text ? !is_fit_text(setting, value) : !parse_number(setting, value, &number))
		return error_set(-EINVAL, "setting %s cannot be \"%.64s\": use %s", setting->key,
				 value, setting->expected);
	if (origin < settings->origins[index])
		return 0;
	settings->origins[index] = origin;
	if (is_text)
		memcpy(field, value, strlen(value) + 1);
	else
		memcpy(field, &number, sizeof(number));
	return 0;
}

static void apply_preset(struct settings *settings)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		const char *value = table[i].presets[settings->preset];

		store(settings, i, ORIGIN_PRESET, value ? value : table[i].presets[0]);
	}
}

/* The keys are too many for one line, so it names the one that starts most like it. */
static int unknown_key(const char *key)
{
	size_t best = 0, most = 0;

	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		while (key[most] && strncasecmp(key, table[i].key, most + 1) == 0) {
			best = i;
			most++;
		}
	}
	return error_set(-EINVAL,
			 "there is no setting \"%.32s\"; gpu-topo config lists them, such as %s",
			 key, table[best].key);
}

void settings_init(struct settings *settings)
{
	memset(settings, 0, sizeof(*settings));
	apply_preset(settings);
}

/* The table's size if there is none. Spaces around the key do not matter, and _ is -. */
static size_t find_key(char *key)
{
	size_t index = 0;

	for (char *underscore = key; (underscore = strchr(underscore, '_'));)
		*underscore = '-';
	key = text_trim(key);
	while (index < ARRAY_SIZE(table) && strcasecmp(key, table[index].key) != 0)
		index++;
	return index;
}

static char *unquoted(char *value)
{
	size_t length = strlen(value);

	if (length < 2 || !strchr("\"'", *value) || value[length - 1] != *value)
		return value;
	value[length - 1] = '\0';
	return value + 1;
}

int settings_set(struct settings *settings, enum origin origin, const char *key, const char *value)
{
	AUTO_FREE char *key_copy = strdup(key);
	AUTO_FREE char *value_copy = strdup(value);
	size_t index;
	int r;

	if (!key_copy || !value_copy)
		return error_no_memory();
	index = find_key(key_copy);
	if (index == ARRAY_SIZE(table))
		return unknown_key(text_trim(key_copy));
	r = store(settings, index, origin, unquoted(text_trim(value_copy)));
	apply_preset(settings);
	return r;
}

/* Puts back the commas of a list, up to the next key. */
static void rejoin_list(char *key, char **rest)
{
	size_t index = find_key(key);

	while (index < ARRAY_SIZE(table) && table[index].type > SETTING_PATH && *rest &&
	       strcspn(*rest, ",\n") && strcspn(*rest, ",\n") == strcspn(*rest, ",\n=")) {
		(*rest)[-1] = ',';
		strsep(rest, ",\n");
	}
}

int settings_set_list(struct settings *settings, enum origin origin, const char *list)
{
	AUTO_FREE char *copy = strdup(list);
	char *rest = copy;
	int r = 0;

	if (!copy)
		return error_no_memory();
	while (rest && r == 0) {
		char *value = strsep(&rest, ",\n");
		char *key = text_trim(strsep(&value, "="));

		if (value)
			rejoin_list(key, &rest);
		if (value)
			r = settings_set(settings, origin, key, value);
		else if (*key)
			r = error_set(-EINVAL, "\"%.64s\" has no value: write key=value", key);
	}
	return r;
}

int settings_check(const struct settings *settings)
{
	static const char *const names[] = { "small-threshold", "medium-threshold",
					     "large-threshold" };
	const size_t *thresholds = settings->thresholds;

	for (size_t i = 1; i < ARRAY_SIZE(names); i++)
		if (thresholds[i] <= thresholds[i - 1])
			return error_set(-EINVAL, "setting %s (%s) must be above %s (%s)", names[i],
					 SIZE_TEXT(thresholds[i]), names[i - 1],
					 SIZE_TEXT(thresholds[i - 1]));
	if (settings->prefetch_min_distance > settings->prefetch_max_distance)
		return error_set(
			-EINVAL,
			"setting prefetch-min-distance (%zu) must not be above prefetch-max-distance (%zu)",
			settings->prefetch_min_distance, settings->prefetch_max_distance);
	return 0;
}

void settings_drop_checked_of_file(struct settings *settings)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (settings->origins[i] == ORIGIN_FILE &&
		    text_lists(
			    "small-threshold medium-threshold large-threshold prefetch-min-distance prefetch-max-distance",
			    table[i].key))
			settings->origins[i] = ORIGIN_PRESET;
	apply_preset(settings);
}

const char *settings_key(size_t index)
{
	return index < ARRAY_SIZE(table) ? table[index].key : NULL;
}

enum origin settings_origin(const struct settings *settings, const char *key)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (strcmp(table[i].key, key) == 0)
			return settings->origins[i];
	return ORIGIN_PRESET;
}

void settings_format(const struct settings *settings, size_t index, char *text, size_t size)
{
	const struct setting *setting = &table[index];
	const char *field = (const char *)settings + setting->offset;
	const struct unit *unit = setting->type == SETTING_TIME ? time_units : size_units;
	size_t number;

	memcpy(&number, field, sizeof(number));
	while (number % unit->worth || (setting->type == SETTING_COUNT && unit->worth > 1))
		unit++;
	if (setting->type >= SETTING_PATH)
		snprintf(text, size, "%s", field);
	else if (setting->type == SETTING_CHOICE || number == 0)
		snprintf(text, size, "%s", setting->automatic ? "auto" : setting->choices[number]);
	else
		snprintf(text, size, "%zu%s", number / unit->worth, unit->name);
}
