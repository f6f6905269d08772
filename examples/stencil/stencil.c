/* SPDX-License-Identifier: MIT */
/*
 * Heat spreads through a periodic box, which is cut among the ranks: mpirun gpu-topo run ./stencil
 *
 * It starts as a wave, which each step scales by a known factor. So every cell can be checked.
 */
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernel.h"
#include "restart.h"

#define SIZE_MOST 32768

static const char usage[] =
	"usage: stencil [-n SIZE] [-z PLANES] [-s STEPS] [-m MIB] [-c FOLDER] [-e STEPS]\n"
	"  -n  a plane's rows and columns\n"
	"  -z  the planes, which the ranks share\n"
	"  -s  the step to stop at\n"
	"  -m  the device's memory that each rank may use\n"
	"  -c  a folder for checkpoints; it goes on from the newest there, on any number of ranks\n"
	"  -e  the steps from one checkpoint to the next";

struct run {
	struct field field;
	struct restart restart;
	int steps, every;
};

static int number(int least, int most)
{
	char *end;
	long value = strtol(optarg, &end, 10);

	if (*end || value < least || value > most)
		fail("expected a number from %d to %d\n%s", least, most, usage);
	return (int)value;
}

static void parse(int argc, char **argv, struct run *run)
{
	for (int option; (option = getopt(argc, argv, "n:z:s:m:c:e:")) != -1;) {
		if (option == 'n')
			run->field.n = number(2, SIZE_MOST);
		else if (option == 'z')
			run->field.depth = number(2, SIZE_MOST);
		else if (option == 's')
			run->steps = number(1, INT_MAX - 1);
		else if (option == 'm')
			run->field.budget = (size_t)number(1, INT_MAX) << 20;
		else if (option == 'c')
			run->restart.folder = optarg;
		else if (option == 'e')
			run->every = number(1, INT_MAX);
		else
			fail("%s", usage);
	}
	if (optind < argc)
		fail("%s", usage);
}

/* Writes the wave as it is after that many steps, or returns how far the field is from it. */
static double visit_wave(const struct field *field, int step, unsigned int flags)
{
	const double across = 2 * M_PI / field->n, along = 2 * M_PI / field->depth;
	const double height = pow(1 - DIFFUSION * (6 - 4 * cos(across) - 2 * cos(along)), step);
	const struct gputopo_box all = field_box(field, 0, field->planes + 2);
	struct gputopo_view *view;
	double worst = 0, *data;

	check(gputopo_region_acquire_box(field->now, NULL, &all, flags, &view));
	data = gputopo_view_get_pointer(view);
	for (size_t z = 0; z < all.count[0]; z++) {
		const double phase = along * (field->first + (double)z);

		for (size_t y = 0; y < all.count[1]; y++) {
			double *row = data + z * gputopo_view_get_stride(view, 0) +
				      y * gputopo_view_get_stride(view, 1);

			for (size_t x = 0; x < all.count[2]; x++) {
				const double wave = height * sin(phase + across * (double)(x + y));

				if (flags & GPUTOPO_WRITE)
					row[x] = wave;
				worst = isnan(row[x]) ? INFINITY : fmax(worst, fabs(row[x] - wave));
			}
		}
	}
	check(gputopo_view_release(view));
	return worst;
}

/* Returns the seconds that a step took. */
static double advance(struct run *run, int from)
{
	const double start = MPI_Wtime();
	double seconds;

	for (int step = from + 1; step <= run->steps; step++) {
		field_step(&run->field);
		if (run->restart.folder && step % run->every == 0)
			restart_save(&run->restart, &run->field, step);
		restart_commit(&run->restart, &run->field, false);
	}
	check(gputopo_queue_finish(run->field.kernels));
	seconds = MPI_Wtime() - start;
	restart_commit(&run->restart, &run->field, true);
	return run->steps > from ? seconds / (run->steps - from) : 0;
}

int main(int argc, char **argv)
{
	struct run run = { .field = { .n = 128, .depth = 256 }, .steps = 100, .every = 25 };
	struct field *field = &run.field;
	struct gputopo *context;
	double seconds, error;
	int from = 0, threads;
	bool is_right;

	/* The library has threads of its own, which never call MPI. */
	MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &threads);
	MPI_Comm_rank(MPI_COMM_WORLD, &field->rank);
	MPI_Comm_size(MPI_COMM_WORLD, &field->ranks);
	parse(argc, argv, &run);
	check(gputopo_new(NULL, &context));
	field_open(field, context);

	if (run.restart.folder)
		from = restart_load(&run.restart, context, field);
	if (from > run.steps)
		fail("the newest checkpoint is of step %d; give -s a later one", from);
	if (from == 0)
		visit_wave(field, 0, GPUTOPO_WRITE | GPUTOPO_DISCARD);
	MPI_Barrier(MPI_COMM_WORLD);
	seconds = advance(&run, from);

	error = visit_wave(field, run.steps, GPUTOPO_READ);
	MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
	/* Rounding adds a little with each step. */
	is_right = error < 1e-13 + 1e-15 * run.steps;
	if (field->rank == 0)
		printf("%d ranks, the first on %s: from step %d to %d at %.3f ms a step\n"
		       "the field is %s, with an error of %.1e\n",
		       field->ranks, gputopo_device_get_id(field->device), from, run.steps,
		       seconds * 1e3, is_right ? "right" : "wrong", error);
	gputopo_free(context);
	MPI_Finalize();
	return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
