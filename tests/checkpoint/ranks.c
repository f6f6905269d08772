/* SPDX-License-Identifier: MIT */
/*
 * Under mpirun, it saves two steps, and for the second rank 1 has no room on the disk. Then all
 * ranks save to one path as if they were alone. Each rank prints what it was told.
 */
#include <gputopo-checkpoint.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define SHARE 100000

static char bytes[SHARE];
static int rank, ranks;

static void must(int result)
{
	if (result >= 0)
		return;
	fprintf(stderr, "%s\n", gputopo_error_message());
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void tell(const char *what, int result)
{
	printf("%s %d: %s\n", what, rank, result < 0 ? gputopo_error_message() : "done");
}

static void save_line(struct gputopo *context, const char *folder, long step, long full_rank)
{
	const struct gputopo_array array = { .name = "line",
					     .element_size = 1,
					     .dimensions = 1,
					     .extent = { (size_t)ranks * SHARE },
					     .start = { (size_t)rank * SHARE },
					     .count = { SHARE },
					     .memory = gputopo_place_at(bytes) };
	struct gputopo_checkpoint *checkpoint;
	struct rlimit limit;

	getrlimit(RLIMIT_FSIZE, &limit);
	if (rank == full_rank)
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ SHARE / 2, limit.rlim_max });
	must(gputopo_checkpoint_begin(context, folder, step, rank, ranks, &checkpoint));
	must((int)gputopo_checkpoint_add(checkpoint, &array, 0));
	must(gputopo_checkpoint_start(checkpoint, NULL, 0, NULL));
	tell("wait", gputopo_checkpoint_wait(checkpoint));
	MPI_Barrier(MPI_COMM_WORLD);
	if (rank == 0) {
		tell("commit", gputopo_checkpoint_commit(checkpoint));
		printf("newest: %d\n",
		       (int)gputopo_checkpoint_find(context, folder, 99, GPUTOPO_READ));
	}
	gputopo_checkpoint_free(checkpoint);
	setrlimit(RLIMIT_FSIZE, &limit);
}

/* The ranks take turns, so that no lock can keep them apart. */
static void share_a_path(struct gputopo *context)
{
	struct gputopo_checkpoint *checkpoint;
	struct gputopo_region *region;

	must(gputopo_region_wrap(context, bytes, SHARE, 0, &region));
	for (int turn = 0; turn < ranks; turn++) {
		if (turn == rank) {
			int r = gputopo_region_checkpoint(region, "one-path", 0, &checkpoint);

			tell("region", r < 0 ? r : gputopo_checkpoint_free(checkpoint));
			r = gputopo_checkpoint_begin(context, "alone", 0, 0, 1, &checkpoint);
			if (r == 0 &&
			    (r = gputopo_checkpoint_start(checkpoint, NULL, 0, NULL)) == 0)
				r = gputopo_checkpoint_free(checkpoint);
			tell("alone", r);
		}
		MPI_Barrier(MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv)
{
	struct gputopo *context;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	setvbuf(stdout, NULL, _IOLBF, 0);
	memset(bytes, 'a' + rank, SHARE);
	must(gputopo_new(NULL, &context));
	save_line(context, "line", 1, -1);
	save_line(context, "line", 2, 1);
	share_a_path(context);
	gputopo_free(context);
	return MPI_Finalize();
}
