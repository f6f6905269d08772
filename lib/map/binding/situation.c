/* SPDX-License-Identifier: MIT */
#include "lib/map/binding/situation.h"

#include <fcntl.h>
#include <stdio.h>

#include "lib/base/text.h"
#include "lib/map/discovery/access.h"
#include "lib/map/discovery/sources.h"
#include "lib/map/topology/cores.h"
#include "sysfs-probe/headroom.h"
#include "sysfs-probe/sysfs.h"

#define ANCESTORS_MAX 32
#define ENVIRONMENT_MAX (4 * MIB)

const char *process_variable(const char *name)
{
	return getenv(name);
}

static bool has_variable(int processes, pid_t process, const char *name)
{
	AUTO_FREE char *text = NULL;
	AUTO_CLOSE int fd = -1;
	char path[32];
	size_t size = 0;

	snprintf(path, sizeof(path), "%d/environ", (int)process);
	fd = openat(processes, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || text_read(fd, ENVIRONMENT_MAX, &text, &size) != 0)
		return false;
	for (const char *entry = text; entry < text + size; entry += strlen(entry) + 1)
		if (text_starts_with(entry, name) && entry[strlen(name)] == '=')
			return true;
	return false;
}

/* The launcher is the nearest ancestor without the rank's variable. 0 if a container hides it. */
static pid_t find_launcher(enum launcher launcher)
{
	AUTO_CLOSE int processes = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	pid_t process = getppid();
	char buffer[1024];

	for (int depth = 0;
	     process > 0 && has_variable(processes, process, launcher_rank_variable(launcher));
	     depth++)
		process = depth == ANCESTORS_MAX ?
				  0 :
				  (pid_t)sysfs_value(sysfs_text(processes, buffer, sizeof(buffer),
								"%d/status", (int)process),
						     "PPid");
	return process > 0 ? process : 0;
}

/* Slurm's default is often the whole allocation for every task. */
static bool slurm_gave_all_the_same(void)
{
	const char *masks = getenv("SLURM_CPU_BIND_LIST");
	size_t length = masks ? strcspn(masks, ",") : 0;

	for (const char *mask = masks; length && (mask = strchr(mask, ','));)
		if (strcspn(++mask, ",") != length || strncmp(mask, masks, length) != 0)
			return false;
	return length && text_starts_with(masks, "0x");
}

/* A set narrower than the launcher's own is one that it has chosen for this rank. */
static void judge_cpus(struct situation *situation)
{
	const struct launch *launch = &situation->launch;
	struct cpuset launchers = situation->topology->cpus;
	pid_t launcher;

	if (!launch->launcher || (launch->launcher == LAUNCHER_SLURM && slurm_gave_all_the_same()))
		return;
	launcher = find_launcher(launch->launcher);
	if (launcher && cpuset_of_task(launcher, &launchers) == 0)
		situation->cpus_are_own = !cpuset_contains(&situation->cpus, &launchers);
	else
		situation->cpus_are_own = cpuset_count(&situation->cpus) * launch->ranks <=
						  cpuset_count(&launchers) &&
					  launch->ranks > 1;
	situation->launchers_cores = cores_count(situation->topology, &launchers);
}

static int take_sight(struct situation *situation)
{
	const struct gputopo_topology *topology = situation->topology;
	/* There is always the CPU, by way of which the topology can be locked. */
	struct gputopo_topology *own =
		((struct gputopo_accel *)topology->accels.items[0])->topology;

	if (situation->settings->backend != BACKEND_HOST)
		sources_start_for_sight(own, situation->get(CUDA_MASK) ||
						     situation_keeps_mask(situation));
	{
		FORK_SAFE_LOCKED(&own->lock);

		return sight_take(topology, situation->get,
				  topology->may_start ? access_forbid : NULL, &situation->sight);
	}
}

static int fill(struct situation *situation, bool is_live)
{
	int r = 0;

	situation->get = is_live ? process_variable : sight_variable;
	situation->cpus = situation->topology->cpus;
	memset(&situation->memory_nodes, 0xff, sizeof(situation->memory_nodes));
	if (is_live) {
		situation->memory_nodes = headroom_allowed_nodes();
		r = cpuset_of_process(&situation->cpus);
	}
	return r < 0 ? r : take_sight(situation);
}

int situation_of_process(const struct gputopo_topology *topology, const struct settings *settings,
			 struct situation *situation)
{
	int r;

	*situation = (struct situation){ topology, settings };
	r = launch_read(process_variable, &situation->launch);
	if (r == 0)
		r = fill(situation, true);
	if (r == 0)
		judge_cpus(situation);
	return r;
}

int situation_of_job(const struct gputopo_topology *topology, const struct settings *settings,
		     size_t ranks, bool is_live, struct situation *situation)
{
	*situation = (struct situation){ topology, settings,
					 .launch = { LAUNCHER_NONE, SIZE_MAX, ranks } };
	return fill(situation, is_live);
}

void situation_clear(struct situation *situation)
{
	sight_clear(&situation->sight);
}
