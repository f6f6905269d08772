/* SPDX-License-Identifier: MIT */
#include "sysfs-probe/headroom.h"

#include <fcntl.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "sysfs-probe/sysfs.h"

struct cgroup_files {
	const char *mount, *limit, *usage;
	const char *droppable[2]; /* keys of memory.stat that count page cache */
};

static const struct cgroup_files version_1 = {
	"sys/fs/cgroup/memory",
	"memory.limit_in_bytes",
	"memory.usage_in_bytes",
	{ "total_inactive_file", "total_active_file" },
};

static const struct cgroup_files version_2 = {
	"sys/fs/cgroup",
	"memory.max",
	"memory.current",
	{ "inactive_file", "active_file" },
};

static size_t room_in_group(int root, const struct cgroup_files *files, const char *group)
{
	int64_t limit = sysfs_number(root, "%s%s/%s", files->mount, group, files->limit), usage;
	char buffer[4096];
	const char *stat;
	size_t used;

	if (limit < 0)
		return SIZE_MAX;
	usage = sysfs_number(root, "%s%s/%s", files->mount, group, files->usage);
	used = usage < 0 ? 0 : (size_t)usage;
	stat = sysfs_text(root, buffer, sizeof(buffer), "%s%s/memory.stat", files->mount, group);
	for (size_t i = 0; stat && i < ARRAY_SIZE(files->droppable); i++) {
		const char *value = text_find_value(stat, files->droppable[i]);

		if (value)
			used -= min_size(used, strtoull(value, NULL, 10));
	}
	return (size_t)limit - min_size((size_t)limit, used);
}

/* Slurm puts the limit on the job, several levels above the task's own group. */
static size_t room_in_ancestors(int root, const struct cgroup_files *files, char *group)
{
	size_t room = room_in_group(root, files, group);

	for (char *slash; (slash = strrchr(group, '/'));) {
		*slash = '\0';
		room = min_size(room, room_in_group(root, files, group));
	}
	return room;
}

static size_t room_in_cgroups(int root)
{
	char buffer[2 * PATH_MAX];
	char *rest = sysfs_text(root, buffer, sizeof(buffer), "proc/self/cgroup");
	size_t room = SIZE_MAX;

	while (rest) {
		char *group = strsep(&rest, "\n");
		const char *controllers;

		strsep(&group, ":");
		controllers = strsep(&group, ":");
		if (group && !*controllers)
			room = min_size(room, room_in_ancestors(root, &version_2, group));
		else if (group && strstr(controllers, "memory"))
			room = min_size(room, room_in_ancestors(root, &version_1, group));
	}
	return room;
}

struct headroom headroom_read(int root)
{
	char buffer[512];
	int64_t available = sysfs_kilobytes(
		sysfs_text(root, buffer, sizeof(buffer), "proc/meminfo"), "MemAvailable");
	size_t in_cgroups = room_in_cgroups(root);

	if (available >= 0 && (size_t)available <= in_cgroups)
		return (struct headroom){ (size_t)available, "the machine" };
	return (struct headroom){ in_cgroups, "the job's memory cgroup" };
}

struct headroom headroom_now(void)
{
	AUTO_CLOSE int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);

	return headroom_read(root);
}

int headroom_check(size_t size)
{
	struct headroom room = headroom_now();

	if (size > room.bytes)
		return error_set(-ENOMEM, "cannot have %s of host memory: %s has %s left",
				 SIZE_TEXT(size), room.limit, SIZE_TEXT(room.bytes));
	return 0;
}
