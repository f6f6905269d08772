/* SPDX-License-Identifier: MIT */
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/support/support.h"

static char root[64];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static void remove_tree(void)
{
	if (*root)
		nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void add_file(const char *line)
{
	AUTO_FREE char *path = NULL;
	char *content;
	FILE *file;

	ck_assert_int_gt(asprintf(&path, "%s/%s", root, line), 0);
	content = strchr(path + strlen(root), '=');
	*content++ = '\0';
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700);
	}
	file = fopen(path, "w");
	ck_assert(file && fprintf(file, "%s\n", content) > 0 && fclose(file) == 0);
}

const char *make_tree(const char *const lines[])
{
	if (!*root)
		atexit(remove_tree);
	remove_tree();
	snprintf(root, sizeof(root), "/tmp/gputopo-test-XXXXXX");
	ck_assert_ptr_nonnull(mkdtemp(root));
	for (; *lines; lines++)
		add_file(*lines);
	return root;
}
