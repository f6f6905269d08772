/* SPDX-License-Identifier: MIT */
/*
 * The command that the plugin gives to gpu-topo run. It reports the state that it was started in.
 */
#include "slurm/report.h"

#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	struct report report = { sizeof(report) };
	FILE *plugin = fdopen(REPORT_FD, "w");

	if (!plugin)
		errx(EXIT_FAILURE, "this program is for the Slurm plugin of gpu-topo to run");
	if (sched_getaffinity(0, sizeof(report.cpus), (cpu_set_t *)&report.cpus) < 0)
		err(EXIT_FAILURE, "cannot read the CPU affinity");
	if (syscall(SYS_get_mempolicy, &report.memory_mode, report.memory_nodes, NUMA_NODE_MAX + 1,
		    NULL, 0) < 0)
		report.memory_mode = -1;
	for (char **variable = environ; *variable; variable++)
		report.size += strlen(*variable) + 1;
	fwrite(&report, sizeof(report), 1, plugin);
	for (char **variable = environ; *variable; variable++)
		fwrite(*variable, strlen(*variable) + 1, 1, plugin);
	return fclose(plugin) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
