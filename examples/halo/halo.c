/* SPDX-License-Identifier: MIT */
/*
 * A wind blows a field east over a ring of ranks, one column a step: mpirun gpu-topo run ./halo
 *
 * Each rank keeps its columns on its GPU. The last of them is strided there, and goes to pinned
 * memory as one operation, from where any MPI can send it.
 */
#include <gputopo.h>
#include <mpi.h>
#include <stdio.h>

#define ROWS 512
#define COLUMNS 64
#define STEPS 100
#define CELL sizeof(double)
#define ROW (COLUMNS * CELL)

static struct gputopo_queue *queue;
static int rank, ranks;

static void check(int result)
{
	if (result < 0) {
		fprintf(stderr, "halo: %s\n", gputopo_error_message());
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

static double at_start(int row, int column)
{
	const int around = ranks * COLUMNS;

	return row * around + (column % around + around) % around;
}

static void step(struct gputopo_buffer *to, struct gputopo_buffer *from, double *leaving,
		 double *arriving)
{
	const struct gputopo_block pack = { CELL, ROWS, 1, .to_row_stride = CELL,
					    .from_row_stride = ROW };
	const struct gputopo_block unpack = { CELL, ROWS, 1, .to_row_stride = ROW,
					      .from_row_stride = CELL };
	const struct gputopo_block inner = { ROW - CELL, ROWS, 1, .to_row_stride = ROW,
					     .from_row_stride = ROW };
	struct gputopo_event *packed = NULL;

	check(gputopo_copy_block(queue, gputopo_place_at(leaving),
				 gputopo_place_in(from, ROW - CELL), &pack, 0, &packed));
	/* A real code's kernel would work on the inner cells here, while the halo travels. */
	check(gputopo_copy_block(queue, gputopo_place_in(to, CELL), gputopo_place_in(from, 0),
				 &inner, 0, NULL));
	check(gputopo_event_wait(packed));
	gputopo_event_free(packed);
	MPI_Sendrecv(leaving, ROWS, MPI_DOUBLE, (rank + 1) % ranks, 0, arriving, ROWS, MPI_DOUBLE,
		     (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	check(gputopo_copy_block(queue, gputopo_place_in(to, 0), gputopo_place_at(arriving),
				 &unpack, 0, NULL));
}

int main(int argc, char **argv)
{
	static double field[ROWS][COLUMNS];
	struct gputopo_buffer *buffers[2];
	struct gputopo_device *device;
	struct gputopo *context;
	void *halos;
	int wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	check(gputopo_new(NULL, &context));
	check(gputopo_bind_rank(context, 0, &device));
	check(gputopo_queue_new(device, 0, &queue));
	check(gputopo_host_alloc(device, 2 * CELL * ROWS, 0, &halos));
	for (int i = 0; i < 2; i++)
		check(gputopo_buffer_new(queue, sizeof(field), 0, &buffers[i]));

	for (int cell = 0; cell < ROWS * COLUMNS; cell++)
		field[cell / COLUMNS][cell % COLUMNS] =
			at_start(cell / COLUMNS, rank * COLUMNS + cell % COLUMNS);
	check(gputopo_upload(queue, buffers[0], 0, field, sizeof(field), 0, NULL));
	for (int i = 0; i < STEPS; i++)
		step(buffers[(i + 1) % 2], buffers[i % 2], halos, (double *)halos + ROWS);
	check(gputopo_download(queue, field, buffers[STEPS % 2], 0, sizeof(field), 0, NULL));
	check(gputopo_queue_finish(queue));

	for (int cell = 0; cell < ROWS * COLUMNS; cell++)
		wrong += field[cell / COLUMNS][cell % COLUMNS] !=
			 at_start(cell / COLUMNS, rank * COLUMNS + cell % COLUMNS - STEPS);
	printf("rank %d on %s, CPUs %s: %d wrong cells\n", rank, gputopo_device_get_id(device),
	       gputopo_binding_get_cpus(gputopo_get_binding(context)), wrong);
	gputopo_free(context);
	MPI_Finalize();
	return wrong > 0;
}
