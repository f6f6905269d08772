/* SPDX-License-Identifier: MIT */
#include "lib/base/settings.h"

#include <stdio.h>

#include "lib/context/context.h"
#include "tests/unit/suites.h"

START_TEST(case_and_spacing_do_not_matter)
{
	struct settings settings;

	settings_init(&settings);
	OK(settings_set_list(&settings, ORIGIN_PROGRAM,
			     " Region-Budget = 2 g ,, PREFETCH=Off\r\nthreads=3,"));
	ck_assert_uint_eq(settings.region_budget, 2 * GIB);
	ck_assert_uint_eq(settings.prefetch, false);
	ck_assert_uint_eq(settings.threads, 3);
}

START_TEST(a_bad_setting_is_named_with_what_would_do)
{
	struct settings settings;

	settings_init(&settings);
	FAILS(settings_set_list(&settings, ORIGIN_PROGRAM, "thread=2"), -EINVAL, "such as threads");
	FAILS(settings_set_list(&settings, ORIGIN_PROGRAM, "threads=0"), -EINVAL, "from 1 to 256");
	FAILS(settings_set_list(&settings, ORIGIN_PROGRAM, "staging-chunk=3M"), -EINVAL,
	      "power of two");
	FAILS(settings_set_list(&settings, ORIGIN_PROGRAM, "prefetch"), -EINVAL, "key=value");
	ck_assert_uint_eq(settings.threads, 24);
}

START_TEST(the_environment_overrides_the_program)
{
	struct gputopo_config *config;
	struct gputopo *context;

	OK(gputopo_config_new(&config));
	OK(gputopo_config_set(config, "threads", "2"));
	OK(gputopo_config_set(config, "prefetch-distance", "5"));
	setenv(SETTINGS_VARIABLE, "threads=7", 1);
	OK(gputopo_new(config, &context));
	ck_assert_uint_eq(context->environment.settings.threads, 7);
	ck_assert_uint_eq(context->environment.settings.prefetch_distance, 5);
	gputopo_free(context);
	setenv(SETTINGS_VARIABLE, "threads=many", 1);
	FAILS(gputopo_new(config, &context), -EINVAL, SETTINGS_VARIABLE ": setting threads");
	gputopo_config_free(config);
}

static struct settings resolved(const char *list)
{
	struct settings settings;

	setenv(SETTINGS_VARIABLE, list, 1);
	OK(config_resolve(NULL, &settings));
	return settings;
}

START_TEST(the_presets_have_their_values)
{
	static const char *const presets[][2] = {
		{ "preset=default", "on 4K 64K 1M on 1G 128 10min on auto on on 64K off " },
		{ "preset=Development",
		  "on 4K 32K 512K off 256M 64 2min off auto off off 32K on " },
		{ "preset=large-buffers",
		  "on 16K 256K 4M on 2G 256 30min on auto off on 256K off " },
		{ "preset=low-latency", "on 2K 32K 256K on 512M 128 15min on auto on on 16K off " },
	};

	for (size_t i = 0; i < ARRAY_SIZE(presets); i++) {
		struct settings settings = resolved(presets[i][0]);
		char values[256] = "", value[16];
		size_t index = 0, used = 0;

		while (strcmp(settings_key(index), "pooling") != 0)
			index++;
		for (; strcmp(settings_key(index), "report") != 0; index++) {
			settings_format(&settings, index, value, sizeof(value));
			used += (size_t)snprintf(values + used, sizeof(values) - used, "%s ",
						 value);
		}
		ck_assert_str_eq(values, presets[i][1]);
	}
	ck_assert_uint_eq(resolved("pool-max=3M,preset=development").pool_max, 3 * MIB);
}

START_TEST(settings_are_checked_as_a_whole)
{
	static const char *const bad[][2] = {
		{ "small-threshold=128", "small-threshold" },
		{ "small-threshold=64K", "medium-threshold" },
		{ "large-threshold=8K", "large-threshold" },
		{ "pool-max=1023K", "pool-max" },
		{ "alignment=48", "alignment" },
		{ "alignment=8", "alignment" },
		{ "idle-timeout=0", "idle-timeout" },
		{ "async-threshold=0", "async-threshold" },
	};
	struct settings settings;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		setenv(SETTINGS_VARIABLE, bad[i][0], 1);
		FAILS(config_resolve(NULL, &settings), -EINVAL, bad[i][1]);
	}
	ck_assert_uint_eq(
		resolved("small-threshold=2M,medium-threshold=3M,large-threshold=4M").thresholds[0],
		2 * MIB);
}

static void count_message(void *count, enum gputopo_log_level level, const char *message)
{
	++*(int *)count;
}

START_TEST(a_fallback_is_a_warning_once_and_then_information)
{
	int count = 0;
	struct log log = { count_message, &count, GPUTOPO_LOG_WARNING };
	atomic_bool warned = false;

	log_fallback(&log, &warned, "first");
	log_fallback(&log, &warned, "second");
	ck_assert_int_eq(count, 1);
	log.level = GPUTOPO_LOG_INFO;
	log_fallback(&log, &warned, "third");
	ck_assert_int_eq(count, 2);
}

Suite *settings_suite(void)
{
	return SUITE("settings", NULL, case_and_spacing_do_not_matter,
		     a_bad_setting_is_named_with_what_would_do,
		     the_environment_overrides_the_program, the_presets_have_their_values,
		     settings_are_checked_as_a_whole,
		     a_fallback_is_a_warning_once_and_then_information);
}
