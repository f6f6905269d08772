/* SPDX-License-Identifier: MIT */
#include "tools/job.h"

#include <stdio.h>

#include "lib/map/binding/plan-inputs.h"
#include "lib/map/discovery/load.h"
#include "tools/snapshot/read.h"

static void print_message(void *data, enum gputopo_log_level level, const char *message)
{
	fprintf(stderr, "gpu-topo: %s%s\n", level == GPUTOPO_LOG_WARNING ? "warning: " : "",
		message);
}

/* The command line's checks to silence are in addition to the site's. */
static int set(struct settings *settings, const struct option_setting *option)
{
	bool adds = strcmp(option->key, "silenced-checks") == 0;
	AUTO_FREE char *value = NULL;

	if (asprintf(&value, "%s %s", adds ? settings->silenced_checks : "", option->value) < 0) {
		value = NULL;
		return error_no_memory();
	}
	return settings_set(settings, ORIGIN_ENVIRONMENT, option->key, value) < 0 ? USAGE_ERROR : 0;
}

int job_settings(const struct options *options, struct settings *settings)
{
	int r = config_resolve(NULL, settings);

	for (size_t i = 0; i < options->setting_count && r == 0; i++)
		r = set(settings, &options->settings[i]);
	return r;
}

int job_load_topology(const struct options *options, const struct settings *settings,
		      unsigned int flags, struct gputopo_topology **topology)
{
	struct load load = { options->input, options->hint, flags, true, snapshot_read };
	int r;

	if (!options->input && !load.hint && *settings->hint)
		load.hint = settings->hint;
	if (!options->input && *settings->topology)
		load.input = settings->topology;
	r = load_topology(&load, topology);
	if (r == 0 && (*topology)->input_warning)
		print_message(NULL, GPUTOPO_LOG_WARNING, (*topology)->input_warning);
	return r;
}

int job_load(const struct options *options, unsigned int flags, struct job_view *job)
{
	int r = job_settings(options, &job->settings);

	if (r < 0)
		return r;
	job->log = (struct log){ print_message, NULL,
				 (enum gputopo_log_level)job->settings.log_level };
	return job_load_topology(options, &job->settings, flags, &job->topology);
}

int job_read_inputs(const struct options *options, struct job_view *job)
{
	struct cpuset *cpus = &job->inputs.cpus;
	int r = plan_inputs_of_job(job->topology, &job->settings, 1, !options->input, &job->inputs);

	if (r < 0 || !options->cpus)
		return r;
	if (!cpuset_parse_list(options->cpus, cpus) || !cpuset_count(cpus))
		return error_set(USAGE_ERROR, "--cpus takes a list such as 0-3,8, not \"%.64s\"",
				 options->cpus);
	if (cpuset_first_shared(cpus, &job->topology->cpus) < 0)
		return error_set(
			-EINVAL,
			"the machine is not known to have any of the CPUs %.64s; gpu-topo show lists its own",
			options->cpus);
	return 0;
}

void job_clear(struct job_view *job)
{
	plan_inputs_clear(&job->inputs);
	gputopo_topology_free(job->topology);
}
