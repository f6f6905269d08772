/* SPDX-License-Identifier: MIT */
/* arrays BACKEND: checkpoints of arrays on that back end. */
#include <limits.h>
#include <stdio.h>

#include "tests/checkpoint/suites.h"

void enter_new_folder(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/checkpoints-XXXXXX", getenv("TMPDIR"));
	ck_assert(mkdtemp(path) && chdir(path) == 0);
}

void set_up(void)
{
	enter_new_folder();
	rig_set_up();
}

struct gputopo_array line_at(const char *name, size_t extent, size_t start, size_t count,
			     struct gputopo_place memory)
{
	return (struct gputopo_array){ name,	  "uint8",	   1,
				       1,	  GPUTOPO_ORDER_C, { extent },
				       { start }, { count },	   .memory = memory };
}

struct gputopo_checkpoint *begin_with(int64_t step, int rank, int ranks, struct gputopo_array array,
				      unsigned int flags)
{
	struct gputopo_checkpoint *checkpoint;

	OK(gputopo_checkpoint_begin(rig.context, FOLDER, step, rank, ranks, &checkpoint));
	OK((int)gputopo_checkpoint_add(checkpoint, &array, flags));
	return checkpoint;
}

int restore_array(int64_t step, struct gputopo_array array)
{
	struct gputopo_restore *restore;
	int r = gputopo_restore_open(rig.context, FOLDER, step, &restore);

	if (r != 0)
		return r;
	r = gputopo_restore_read(restore, rig.queue, &array, 1, 0);
	gputopo_restore_free(restore);
	return r;
}

bool line_matches(int64_t step, size_t size, unsigned int seed)
{
	AUTO_FREE char *bytes = calloc(1, size);

	OK(restore_array(step, line_at("line", size, 0, size, gputopo_place_at(bytes))));
	return matches(bytes, 0, size, seed);
}

int main(int argc, char **argv)
{
	rig.backend = argc > 1 ? argv[1] : "host";
	return run_suites((Suite *[]){ box_suite(), snapshot_suite(), trust_suite(), NULL });
}
