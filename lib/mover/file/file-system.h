/* SPDX-License-Identifier: MIT */
/* What differs among file systems. Each call takes a descriptor of something on one. */
#pragma once

#include <stdbool.h>

enum file_system_kind {
	FILE_SYSTEM_DISK,
	FILE_SYSTEM_MEMORY, /* no page is ever cold */
	FILE_SYSTEM_SERVED /* O_DIRECT goes to a server, or around a cache of its own, each time */
};

enum file_system_kind file_system_kind_of(int fd);

/* Returns whether a lock that another node holds would go unseen. */
bool file_system_has_local_locks(int fd);

/* Returns whether this errno says that the mount does not do such a call at all. */
bool file_system_refuses(int code);

/* Returns -1 and sets errno if the folder's names are known not to have reached the disk. */
int file_system_sync_folder(int folder);
