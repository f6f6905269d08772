/* SPDX-License-Identifier: MIT */
/* Chooses the sources of a topology. */
#include <fcntl.h>

#include "lib/base/error.h"
#include "lib/topology/builder.h"
#include "sysfs-probe/probe.h"
#include "udev/live.h"

static int fill(struct gputopo_topology *topology, const char *folder, bool live)
{
	AUTO_CLOSE int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int r;

	if (root < 0)
		return error_set(-EINVAL, "%s; name a folder that holds sys/", strerror(errno));
	if (!live && faccessat(root, "sys", F_OK, 0) < 0)
		return error_set(-EINVAL, "it has no sys/ in it; name the folder above sys/");

	r = probe_cpus(root, topology);
	if (r == 0)
		r = probe_pci(root, topology);
	if (r == 0 && live)
		r = live_add_udev(topology);
	if (r == 0 && live)
		r = live_add_drm(topology);
	return r < 0 ? r : builder_finish(topology);
}

int gputopo_topology_load(const char *input, struct gputopo_topology **topology)
{
	struct gputopo_topology *loaded;
	int r;

	if (!topology)
		return error_null_argument();
	r = builder_new(&loaded);
	if (r < 0)
		return r;
	r = fill(loaded, input ? input : "/", !input);
	if (r < 0) {
		gputopo_topology_free(loaded);
		return error_set(r, "%.256s: %s", input ? input : "this machine", error_message());
	}
	*topology = loaded;
	return 0;
}
