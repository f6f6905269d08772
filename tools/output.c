/* SPDX-License-Identifier: MIT */
#include "tools/output.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lib/base/error.h"

static char final_name[PATH_MAX], draft_name[PATH_MAX + 16];

const char *node_name(void)
{
	static char name[HOST_NAME_MAX + 1];

	gethostname(name, sizeof(name) - 1);
	name[strcspn(name, "./")] = '\0';
	return name;
}

static int cannot_write(void)
{
	return error_set(-EIO, "cannot write %.200s: %s", *final_name ? final_name : "the output",
			 strerror(errno));
}

/* Beside the file that a link leads to, and with its mode. */
static int open_draft(const struct stat *before)
{
	AUTO_FREE char *real = before ? realpath(final_name, NULL) : NULL;
	mode_t mask = umask(0);
	int fd;

	umask(mask);
	if (real)
		snprintf(final_name, sizeof(final_name), "%s", real);
	snprintf(draft_name, sizeof(draft_name), "%s.XXXXXX", final_name);
	fd = mkstemp(draft_name);
	if (fd < 0)
		*draft_name = '\0';
	else
		fchmod(fd, before ? before->st_mode & 0777 : 0666 & ~mask);
	return fd;
}

int output_begin(const char *name)
{
	const char *mark = strstr(name, "%h");
	AUTO_CLOSE int fd = -1;
	struct stat before;
	bool exists;

	if (strcmp(name, "-") == 0)
		return 0;
	if (strlen(name) + HOST_NAME_MAX >= sizeof(final_name))
		return error_set(-EINVAL, "the name for --output is too long");
	snprintf(final_name, sizeof(final_name), "%.*s%s%s",
		 (int)(mark ? (size_t)(mark - name) : strlen(name)), name, mark ? node_name() : "",
		 mark ? mark + 2 : "");
	exists = stat(final_name, &before) == 0;
	/* So that a limit on a file's size is an error, after which the draft is removed. */
	signal(SIGXFSZ, SIG_IGN);
	fd = exists && !S_ISREG(before.st_mode) ? open(final_name, O_WRONLY | O_NOCTTY) :
						  open_draft(exists ? &before : NULL);
	return fd < 0 || dup2(fd, STDOUT_FILENO) < 0 ? cannot_write() : 0;
}

int output_end(bool keep)
{
	bool is_written = fflush(stdout) == 0 && !ferror(stdout);
	int r;

	if (*draft_name && keep)
		is_written = is_written && fsync(STDOUT_FILENO) == 0 &&
			     rename(draft_name, final_name) == 0;
	r = keep && !is_written ? cannot_write() : 0;
	if (*draft_name && (!keep || !is_written))
		unlink(draft_name);
	return r;
}
