/* SPDX-License-Identifier: MIT */
#include "tools/live/sleeper.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/base/printable.h"
#include "sysfs-probe/sysfs.h"

#define LINK "/memfd:" CHANNEL_NAME " (deleted)"

static const struct {
	const char *key, *why;
} stays[STAYS] = {
	[STAY_EXPORTED] = { "shared", "other processes may be using it" },
	[STAY_RDMA] = { "rdma", "a NIC or a disk may be using it" },
	[STAY_MANAGED] = { "managed",
			   "it is managed memory, which the driver moves out by itself" },
	[STAY_POOL] = { "pool", "it is in a pool of cudaMallocAsync(), or is a graph's own" },
	[STAY_UNMAPPABLE] = { "unmappable", "the driver's virtual memory calls did not give it" },
	[STAY_MAPPING] = { "mapping", "the program has not mapped it whole and writable" },
};

/* Returns the descriptor's number in that process, or -1. */
static int find_channel(pid_t pid)
{
	AUTO_CLOSEDIR DIR *files = sysfs_folder(AT_FDCWD, "/proc/%d/fd", (int)pid);

	for (const char *name; (name = sysfs_next(files, ""));) {
		char link[sizeof(LINK) + 1] = "";

		if (readlinkat(dirfd(files), name, link, sizeof(LINK)) > 0 && !strcmp(link, LINK))
			return (int)strtol(name, NULL, 10);
	}
	return -1;
}

/* The process may have put another file there by now, which root must not open or write to. */
static int open_channel(pid_t pid, int its_file)
{
	AUTO_CLOSE int handle = -1;
	struct stat status;
	char path[64];
	int file;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)pid, its_file);
	handle = open(path, O_PATH | O_CLOEXEC);
	if (handle < 0 || fstat(handle, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink)
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
	file = open(path, O_RDWR | O_CLOEXEC);
	if (file >= 0 && fcntl(file, F_GET_SEALS) >= 0 &&
	    (fcntl(file, F_GET_SEALS) & CHANNEL_SEALS) == CHANNEL_SEALS &&
	    fstat(file, &status) == 0 && (size_t)status.st_size >= sizeof(struct channel))
		return file;
	close_at(&file);
	return -1;
}

/* Returns what getpid() gives in that process, which may be in a container. */
static long own_pid(pid_t pid)
{
	char status[16384], line[512];
	const char *pids = sysfs_line(
		sysfs_text(AT_FDCWD, status, sizeof(status), "/proc/%d/status", (int)pid), "NSpid",
		line, sizeof(line));
	const char *last = pids ? strrchr(pids, '\t') : NULL;

	return last ? strtol(last, NULL, 10) : pid;
}

static void sleeper_free(void *item)
{
	struct sleeper *sleeper = item;

	if (sleeper->channel != MAP_FAILED)
		munmap(sleeper->channel, sizeof(struct channel));
	close(sleeper->file);
	free(sleeper);
}

int sleepers_add(struct vector *sleepers, pid_t pid)
{
	const int its_file = find_channel(pid);
	const int file = its_file < 0 ? -1 : open_channel(pid, its_file);
	struct sleeper *sleeper = file < 0 ? NULL : vector_push_new(sleepers, sizeof(*sleeper));

	if (!sleeper) {
		close_at(&file);
		return file < 0 ? 0 : -ENOMEM;
	}
	*sleeper = (struct sleeper){ pid, its_file, file,
				     mmap(NULL, sizeof(struct channel), PROT_READ | PROT_WRITE,
					  MAP_SHARED, file, 0) };
	/* Another command, or a child that has just been forked, may have the file too. */
	if (sleeper->channel == MAP_FAILED || sleeper->channel->version != CHANNEL_VERSION ||
	    sleeper->channel->pid != own_pid(pid))
		sleeper_free(sleepers->items[--sleepers->count]);
	return 0;
}

void sleepers_clear(struct vector *sleepers)
{
	vector_clear(sleepers, sleeper_free);
}

bool sleeper_is_there(const struct sleeper *sleeper)
{
	struct stat ours, its;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", (int)sleeper->pid, sleeper->its_file);
	return stat(path, &its) == 0 && fstat(sleeper->file, &ours) == 0 &&
	       its.st_ino == ours.st_ino && its.st_dev == ours.st_dev;
}

struct sleeper_reason sleeper_reason(const struct sleeper *sleeper)
{
	struct sleeper_reason reason = { "" };

	memcpy(reason.text, sleeper->channel->reason, sizeof(reason.text) - 1);
	make_printable(reason.text);
	return reason;
}

static json_t *bytes_json(uint64_t bytes)
{
	return json_count_or_null((int64_t)bytes);
}

/* What the program had not mapped is known only by what is missing from the sleep. */
static json_t *stays_json(const struct channel *channel, uint64_t unsaved)
{
	json_t *json = json_array();

	for (enum stay stay = STAY_NONE + 1; stay < STAYS && !channel->has_released_context;
	     stay++) {
		const uint64_t bytes = channel->bytes[stay] + (stay == STAY_MAPPING ? unsaved : 0);

		if (bytes)
			json_push(&json, json_pack("{ss so ss}", "kind", stays[stay].key, "bytes",
						   bytes_json(bytes), "reason", stays[stay].why));
	}
	return json;
}

json_t *sleeper_json(const struct sleeper *sleeper)
{
	const struct channel *channel = sleeper->channel;
	const unsigned int state = channel->state;
	const bool is_asleep = state == SLEEP_ASLEEP || state == SLEEP_WAKING;
	const uint64_t able = channel->bytes[STAY_NONE];
	const uint64_t bytes = is_asleep ? channel->bytes_asleep : able;

	return json_pack(
		"{ss so so so sb so so}", "state",
		state == SLEEP_WAKING ? "waking" :
		is_asleep	      ? "asleep" :
					"awake",
		"bytes", bytes_json(bytes), "host_bytes", bytes_json(channel->host_bytes),
		"file_bytes", bytes_json(channel->file_bytes), "context_released",
		channel->has_released_context != 0, "stays",
		stays_json(channel, able > bytes ? able - bytes : 0), "waits_because",
		json_text_or_null(state == SLEEP_WAKING ? sleeper_reason(sleeper).text : NULL));
}
