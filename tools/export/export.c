/* SPDX-License-Identifier: MIT */
#include "tools/export/export.h"

#include <strings.h>

#include "lib/base/error.h"
#include "lib/map/discovery/sources.h"
#include "tools/commands.h"
#include "tools/output.h"

int command_export(const struct options *options, const struct gputopo_topology *topology)
{
	static const char name_letters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.,[]";
	const char *format = options->arguments[0], *node = options->node;
	const struct gputopo_accel *accel;

	if (node && strcmp(node, "%h") == 0)
		node = node_name();
	if (node && (!*node || node[strspn(node, name_letters)] || strcasecmp(format, "gres") != 0))
		return error_set(USAGE_ERROR,
				 "--node is for export gres, and takes names such as n[01-16]");
	/* For the links. */
	vector_foreach (accel, &topology->accels)
		source_ask(accel, SOURCE_NVML);
	if (strcasecmp(format, "gres") == 0)
		return export_gres(topology, node);
	if (strcasecmp(format, "nccl") == 0)
		return export_nccl(topology);
	return error_set(USAGE_ERROR, "export writes gres or nccl, not \"%.32s\"", format);
}
