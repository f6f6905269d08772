/* SPDX-License-Identifier: MIT */
/* gpu-topo doctor: what is wrong, what it costs, and the fix. */
#include <strings.h>

#include "lib/base/text.h"
#include "tools/doctor/exam.h"
#include "tools/doctor/findings.h"
#include "tools/doctor/watchdog.h"

#define DEFAULT_TIMEOUT 20

/* SEVERITIES for a word that is none. */
static enum severity severity_of(const char *word)
{
	enum severity severity = 0;

	while (severity < SEVERITIES && strcasecmp(word, severity_words[severity]) != 0)
		severity++;
	return severity;
}

/* A wrong name is a usage error only where it was typed on the command line. */
static int check_silenced(const struct options *options, const struct settings *settings)
{
	for (size_t i = 0; i < options->setting_count; i++)
		if (strcmp(options->settings[i].key, "silenced-checks") == 0 &&
		    exam_check_names(options->settings[i].value) < 0)
			return USAGE_ERROR;
	return exam_check_names(settings->silenced_checks);
}

static int examine(const struct options *options, json_t **findings)
{
	const size_t seconds = options->timeout ? options->timeout : DEFAULT_TIMEOUT;
	const char *trouble = NULL;
	struct settings settings;
	struct exam exam = { .check = CHECK_DRIVER_HANG };
	int r = job_settings(options, &settings);

	if (r != 0)
		return r;
	r = check_silenced(options, &settings);
	if (r < 0)
		return r;
	if (options->input)
		return exam_run(options, false, findings);
	r = watchdog_run(options, seconds, findings, &trouble);
	if (r < 0 || !trouble || text_lists(settings.silenced_checks, exam.check))
		return r;
	exam.findings = *findings;
	exam_find(
		&exam, SEVERITY_ERROR, NULL,
		"look for an Xid or a reset in dmesg, and reboot; if the driver is only slow to start, run nvidia-persistenced or raise --timeout",
		"a driver %s within the %zu s that the checks had, so jobs are likely to as well",
		trouble, seconds);
	*findings = exam.findings;
	return *findings ? 0 : error_no_memory();
}

static void print_finding(const json_t *finding)
{
	const json_t *devices = json_object_get(finding, "devices");

	printf("%s: %s: %s\n", json_text_at(finding, "severity"), json_text_at(finding, "check"),
	       json_text_at(finding, "message"));
	for (size_t i = 0; i < json_array_size(devices); i++)
		printf("%s%s%s",
		       i ? " " : "    at: ", json_string_value(json_array_get(devices, i)),
		       i + 1 == json_array_size(devices) ? "\n" : "");
	printf("    fix: %s\n", json_text_at(finding, "fix"));
}

int command_doctor(const struct options *options)
{
	const enum severity line =
		options->fail_on ? severity_of(options->fail_on) : SEVERITY_WARNING;
	json_t *findings = NULL, *sorted;
	bool fails = false;
	int r;

	if (line == SEVERITIES && strcasecmp(options->fail_on, "never") != 0)
		return error_set(USAGE_ERROR,
				 "--fail-on takes note, warning, error or never, not \"%.32s\"",
				 options->fail_on);
	r = examine(options, &findings);
	sorted = r < 0 ? NULL : json_array();
	for (enum severity severity = SEVERITIES; r == 0 && severity-- > 0;) {
		for (size_t i = 0; i < json_array_size(findings); i++) {
			json_t *finding = json_array_get(findings, i);

			if (severity_of(json_text_at(finding, "severity")) != severity)
				continue;
			fails |= severity >= line;
			json_push(&sorted, json_incref(finding));
			if (!options->json)
				print_finding(finding);
		}
	}
	if (r == 0 && options->json)
		r = json_print(json_pack("{sO}", "findings", sorted));
	else if (r == 0 && !json_array_size(findings))
		puts("Nothing is wrong.");
	json_decref(findings);
	json_decref(sorted);
	return r == 0 && fails ? STATUS_FOUND : r;
}
