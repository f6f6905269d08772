/* SPDX-License-Identifier: MIT */
/* gpu-topo run and accelerate, which become a program. The Slurm plugin goes through run too. */
#include "lib/map/binding/binding.h"
#include "lib/map/binding/plan-inputs.h"
#include "tools/accelerate.h"
#include "tools/job.h"
#include "tools/plan.h"
#include "tools/workers/hook.h"

static int execute(char *const *arguments)
{
	int r;

	execvp(arguments[0], arguments);
	if (errno == ENOENT && strchr(arguments[0], '/') && access(arguments[0], F_OK) == 0)
		return error_set(
			STATUS_NOT_FOUND,
			"cannot run %.200s: its interpreter is missing; check its first line, which must not end in CRLF",
			arguments[0]);
	r = errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE;
	return error_set(r, "cannot run %.200s: %s", arguments[0], strerror(errno));
}

/* Every program starts here. A launcher's worker has inherited what its launcher was given. */
static int start(const struct options *options, const struct job_view *job,
		 const struct gputopo_binding *binding)
{
	int r = getenv(WORKER_VARIABLE) ? 0 :
					  accelerate_prepare(&job->settings, &job->log, binding);

	if (r == 0)
		r = accelerate_allow_sleep(options);
	unsetenv(WORKER_VARIABLE);
	return r < 0 ? r : execute(options->arguments);
}

static bool is_set_by_job(const struct job_view *job, const char *key)
{
	return settings_origin(&job->settings, key) > ORIGIN_FILE;
}

static bool is_narrowed_by_default(const struct job_view *job,
				   const struct gputopo_binding *binding)
{
	return binding->mask_variables && !is_set_by_job(job, "keep-mask") &&
	       !is_set_by_job(job, "gpus-per-rank");
}

/* Python may turn out to start workers, or to pick its GPU by local rank. */
static int prepare_python(const struct options *options, const struct job_view *job,
			  struct program program, const struct gputopo_binding *binding)
{
	const bool is_alone = launch_may_be_launcher(&binding->launch);
	/* A launcher's name may be only an argument, as in Lightning's --strategy deepspeed. */
	const size_t masks =
		!is_alone && is_narrowed_by_default(job, binding) ? binding->mask_variables : 0;

	if (program.kind == PROGRAM_OTHER ||
	    (program.kind == PROGRAM_PYTHON && !is_alone && !masks))
		return 0;
	return hook_prepare(options, program, binding, masks, &job->log);
}

static int enter_rank(const struct options *options, struct job_view *job, struct program program,
		      struct gputopo_binding *binding)
{
	const char *name, *value;
	int r = binding_enter(job->topology, &job->settings, &job->log, binding);

	if (r == 0)
		plan_warn_of_variables(&job->log, binding);
	if (r == 0)
		r = prepare_python(options, job, program, binding);
	for (size_t i = 0; r == 0 && (name = gputopo_binding_get_variable(binding, i, &value)); i++)
		r = setenv(name, value, 1) < 0 ? error_no_memory() : 0;
	if (r == 0 && options->verbose)
		plan_print_line(job->log, binding);
	return r;
}

/* A job that would work without us still starts, unless what it asked for itself cannot be had. */
static bool may_start_unbound(const struct options *options, const struct job_view *job,
			      int failure)
{
	if (job->settings.strict)
		return false;
	if (!job->topology)
		return !options->hint && !is_set_by_job(job, "hint") &&
		       !is_set_by_job(job, "topology");
	if (failure == -ENODEV)
		return !job->settings.gpus_per_rank || !is_set_by_job(job, "gpus-per-rank");
	return failure != -ENOTSUP || !is_set_by_job(job, "bind-memory");
}

/* The plugin has us run its reporter, and gives the task's command as the reporter's arguments. */
static struct program classify(const struct options *options)
{
	return getenv(WORKER_VARIABLE) ?
		       (struct program){ PROGRAM_OTHER } :
		       hook_classify(options->arguments + !!getenv(SPANK_TASK_VARIABLE));
}

int command_run(const struct options *options)
{
	CLEANUP(job_clear) struct job_view job = { NULL };
	CLEANUP(binding_clear) struct gputopo_binding binding = { 0 };
	const struct program program = classify(options);
	struct launch launch;
	int r = job_read_settings(options, &job);

	if (r < 0)
		return r;
	/* That number is for each worker, and the launcher must see the GPUs of them all. */
	if (program.kind == PROGRAM_LAUNCHER && launch_read(process_variable, &launch) == 0 &&
	    launch_may_be_launcher(&launch))
		job.settings.gpus_per_rank = 0;
	r = job_load_topology(options, &job.settings, 0, &job.topology);
	if (r == 0)
		r = enter_rank(options, &job, program, &binding);
	if (r < 0 && !may_start_unbound(options, &job, r))
		return r;
	if (r < 0)
		log_warning(&job.log, "%s; the command starts unbound", error_message());
	return start(options, &job, r < 0 ? NULL : &binding);
}

int command_accelerate(const struct options *options)
{
	CLEANUP(job_clear) struct job_view job = { NULL };
	int r = job_read_settings(options, &job);

	if (r == 0)
		r = settings_set(&job.settings, ORIGIN_ENVIRONMENT, "accelerate", "on");
	return r < 0 ? r : start(options, &job, NULL);
}
