/* SPDX-License-Identifier: MIT */
/* gpu-topo watch: a line for each change, as it happens. */
#include <poll.h>

#include "tools/commands.h"
#include "tools/json.h"

static int print_change(const struct gputopo_change *change, bool as_json)
{
	static const char *const types[] = { "added", "removed", "bound", "unbound", "lost" };
	const char *kind = change->subject == GPUTOPO_SUBJECT_NIC ? "nic" : "gpu";
	bool is_lost = change->type == GPUTOPO_CHANGE_LOST;

	if (as_json) {
		json_t *line =
			json_pack("{ss ss? ss?}", "change", types[change->type], "type",
				  is_lost ? NULL : kind, "pci", is_lost ? NULL : change->address);

		if (!line)
			return error_no_memory();
		json_dumpf(line, stdout, 0);
		json_decref(line);
		putchar('\n');
	} else if (is_lost) {
		puts("lost some changes; gpu-topo show has what is there now");
	} else {
		printf("%s %s %s\n", types[change->type], kind, change->address);
	}
	return fflush(stdout) == 0 ?
		       0 :
		       error_set(-EIO, "cannot write the output: %s", strerror(errno));
}

int command_watch(const struct options *options)
{
	struct gputopo_monitor *monitor;
	struct gputopo_change change;
	int r = gputopo_monitor_new(&monitor);

	if (r < 0)
		return r;
	fputs("gpu-topo: watching for accelerators and NICs\n", stderr);
	for (size_t seen = 0; r >= 0 && (!options->count || seen < options->count);) {
		r = gputopo_monitor_read(monitor, &change, sizeof(change));
		seen += r > 0;
		if (r > 0)
			r = print_change(&change, options->json);
		else if (r == 0 &&
			 poll(&(struct pollfd){ gputopo_monitor_get_fd(monitor), POLLIN }, 1, -1) <
				 0 &&
			 errno != EINTR)
			r = error_set(-EIO, "cannot wait for events: %s", strerror(errno));
	}
	gputopo_monitor_free(monitor);
	return r < 0 ? r : 0;
}
