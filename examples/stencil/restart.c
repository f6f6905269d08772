/* SPDX-License-Identifier: MIT */
#include "restart.h"

#include <errno.h>
#include <gputopo-checkpoint.h>
#include <limits.h>
#include <mpi.h>

#define CHECKPOINTS_KEPT 2

/* Returns planes of the region, as those of the whole field from the given one on. */
static struct gputopo_array planes_at(const struct field *field, int local, int count, int global)
{
	const size_t n = (size_t)field->n;

	return (struct gputopo_array){ .name = "heat",
				       .type = "float64",
				       .element_size = sizeof(double),
				       .dimensions = 3,
				       .extent = { (size_t)field->depth, n, n },
				       .start = { (size_t)((global + field->depth) %
							   field->depth) },
				       .count = { (size_t)count, n, n },
				       .region = field->now,
				       .local_start = { (size_t)local } };
}

int restart_load(struct restart *restart, struct gputopo *context, struct field *field)
{
	/* The ghosts were not saved, but they are just two more boxes of the field. */
	const struct gputopo_array boxes[] = {
		planes_at(field, 0, 1, field->first - 1),
		planes_at(field, 1, field->planes, field->first),
		planes_at(field, field->planes + 1, 1, field->first + field->planes),
	};
	struct gputopo_restore *restore;
	int step = 0;

	restart->context = context;
	if (field->rank == 0) {
		step = (int)gputopo_checkpoint_find(context, restart->folder, INT_MAX,
						    GPUTOPO_READ);
		check(step = step == -ENOENT ? 0 : step);
	}
	MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
	if (!step)
		return 0;
	check(gputopo_restore_open(context, restart->folder, step, &restore));
	check(gputopo_restore_read(restore, NULL, boxes, 3, 0));
	gputopo_restore_free(restore);
	return step;
}

void restart_save(struct restart *restart, const struct field *field, int step)
{
	const struct gputopo_array own = planes_at(field, 1, field->planes, field->first);

	restart_commit(restart, field, true);
	restart->step = step;
	check(gputopo_checkpoint_begin(restart->context, restart->folder, step, field->rank,
				       field->ranks, &restart->running));
	check((int)gputopo_checkpoint_add(restart->running, &own, 0));
	check(gputopo_checkpoint_start(restart->running, field->kernels, 0, NULL));
}

void restart_commit(struct restart *restart, const struct field *field, bool waits)
{
	int finished = 1;

	if (!restart->running)
		return;
	if (waits)
		check(gputopo_checkpoint_wait(restart->running));
	else
		check(finished = gputopo_checkpoint_poll(restart->running));
	/* This is the barrier that the commit needs. */
	MPI_Allreduce(MPI_IN_PLACE, &finished, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
	if (!finished)
		return;
	if (field->rank == 0) {
		check(gputopo_checkpoint_commit(restart->running));
		check(gputopo_checkpoint_prune(restart->context, restart->folder, restart->step,
					       CHECKPOINTS_KEPT));
	}
	check(gputopo_checkpoint_free(restart->running));
	restart->running = NULL;
}
