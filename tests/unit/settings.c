/* SPDX-License-Identifier: MIT */
#include "lib/base/settings.h"

#include "lib/context.h"
#include "tests/unit/suites.h"

START_TEST(case_and_spacing_do_not_matter)
{
	struct settings settings;

	settings_init(&settings);
	OK(settings_set_list(&settings, " Region-Budget = 2 g ,, PREFETCH=Off\r\nthreads=3,"));
	ck_assert_uint_eq(settings.region_budget, 2 * GIB);
	ck_assert_uint_eq(settings.prefetch, false);
	ck_assert_uint_eq(settings.threads, 3);
}

START_TEST(a_bad_setting_is_named_with_what_would_do)
{
	struct settings settings;

	settings_init(&settings);
	FAILS(settings_set_list(&settings, "thread=2"), -EINVAL, "\"thread\": use backend");
	FAILS(settings_set_list(&settings, "threads=0"), -EINVAL, "from 1 to 256");
	FAILS(settings_set_list(&settings, "staging-chunk=3M"), -EINVAL, "power of two");
	FAILS(settings_set_list(&settings, "prefetch"), -EINVAL, "key=value");
	ck_assert_uint_eq(settings.threads, 16);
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
		     the_environment_overrides_the_program,
		     a_fallback_is_a_warning_once_and_then_information);
}
