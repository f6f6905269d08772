/* SPDX-License-Identifier: MIT */
#include "field.h"

#include <err.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "kernel.h"

/* The planes that move to the device together, if not all fit there. */
#define TILE_PLANES 32

void fail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vwarnx(format, arguments);
	va_end(arguments);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	exit(EXIT_FAILURE);
}

void check(int result)
{
	if (result < 0)
		fail("%s", gputopo_error_message());
}

static struct gputopo_device *open_device(struct gputopo *context)
{
	struct gputopo_device *device;
	const char *backend;

	check(gputopo_bind_rank(context, 0, &device));
	backend = gputopo_device_get_backend(device);
#ifdef WITH_CUDA
	if (strcmp(backend, "cuda") == 0)
		return device;
#endif
	if (strcmp(backend, "host") != 0) {
		warnx("using the CPU: this build has no kernel for %s", backend);
		check(gputopo_device_open_index(context, "host", 0, &device));
	}
	return device;
}

/* If both regions fit, each is one tile, and so every view is the data itself and no copy. */
static int choose_tile(const struct field *field, size_t region_size)
{
	size_t budget;

	check(gputopo_device_get_budget(field->device, &budget));
	return region_size < budget / 3 ? field->planes + 2 : TILE_PLANES;
}

static int first_plane(const struct field *field, int rank)
{
	return (int)((long)field->depth * rank / field->ranks);
}

void field_open(struct field *field, struct gputopo *context)
{
	const int first = first_plane(field, field->rank);
	const int planes_here = first_plane(field, field->rank + 1) - first;
	const size_t n = (size_t)field->n, plane_size = n * n * sizeof(double);
	struct gputopo_region **regions[] = { &field->now, &field->next };
	struct gputopo_shape shape = { .dimensions = 3,
				       .order = GPUTOPO_ORDER_C,
				       .element_size = sizeof(double),
				       .extent = { (size_t)planes_here + 2, n, n } };
	const size_t size = shape.extent[0] * plane_size;

	if (planes_here < 2)
		fail("each rank needs two planes; give -z %d or more", 2 * field->ranks);
	field->first = first;
	field->planes = planes_here;
	field->device = open_device(context);
	if (field->budget)
		check(gputopo_device_set_budget(field->device, field->budget));
	field->tile = choose_tile(field, size);
	shape.tile[0] = (size_t)field->tile;
	check(gputopo_queue_new(field->device, 0, &field->kernels));
	check(gputopo_queue_new(field->device, 0, &field->halos));
	for (int i = 0; i < 2; i++) {
		void *planes;

		check(gputopo_region_new(context, size, 0, regions[i]));
		check(gputopo_region_set_shape(*regions[i], &shape));
		check(gputopo_host_alloc(field->device, 2 * plane_size, 0, &planes));
		field->leaving[i] = planes;
		field->arriving[i] = field->leaving[i] + n * n;
	}
}

struct gputopo_box field_box(const struct field *field, int first, int count)
{
	return (struct gputopo_box){ .start = { (size_t)first },
				     .count = { (size_t)count, (size_t)field->n,
						(size_t)field->n } };
}

static void run_on_cpu(void *data)
{
	const struct update *update = data;

	for (int z = 0; z < update->count; z++)
		for (int y = 0; y < update->n; y++)
			for (int x = 0; x < update->n; x++)
				update_cell(update, z, y, x);
	free(data);
}

static void launch(const struct field *field, const struct update *update)
{
	struct update *task;

#ifdef WITH_CUDA
	void *stream;

	if (gputopo_queue_get_cuda(field->kernels, &stream) == 0) {
		const char *error =
			launch_cuda(gputopo_device_get_index(field->device), stream, update);

		if (error)
			fail("the kernel did not start: %s", error);
		return;
	}
#endif
	task = malloc(sizeof(*task));
	if (!task)
		fail("out of memory");
	*task = *update;
	check(gputopo_queue_call(field->kernels, run_on_cpu, task));
}

static struct planes planes_of(const struct gputopo_view *view)
{
	return (struct planes){ .data = gputopo_view_get_pointer(view),
				.row = (ptrdiff_t)gputopo_view_get_stride(view, 1),
				.plane = (ptrdiff_t)gputopo_view_get_stride(view, 0) };
}

/* Queues the kernels that make those planes of the next field, a tile at a time. */
static void update(const struct field *field, int first, int last)
{
	for (int count; first <= last; first += count) {
		struct gputopo_view *from, *to;
		struct gputopo_box box;

		count = field->tile - first % field->tile;
		count = first + count > last ? last + 1 - first : count;
		box = field_box(field, first, count);
		check(gputopo_region_acquire_box(field->next, field->kernels, &box,
						 GPUTOPO_WRITE | GPUTOPO_DISCARD, &to));
		box.halo[0] = 1;
		check(gputopo_region_acquire_box(field->now, field->kernels, &box, GPUTOPO_READ,
						 &from));
		launch(field, &(struct update){ planes_of(to), planes_of(from), field->n, count });
		check(gputopo_view_release(from));
		check(gputopo_view_release(to));
	}
}

/*
 * The two outer planes are made first. They travel to the neighbours, on a queue of their own,
 * while the kernels work on the interior.
 */
void field_step(struct field *field)
{
	const int outer[] = { 1, field->planes }, ghost[] = { 0, field->planes + 1 };
	const int neighbour[] = { (field->rank + field->ranks - 1) % field->ranks,
				  (field->rank + 1) % field->ranks };
	const int cells = field->n * field->n;
	struct gputopo_region *next = field->next;

	for (int side = 0; side < 2; side++) {
		const struct gputopo_box box = field_box(field, outer[side], 1);

		update(field, outer[side], outer[side]);
		check(gputopo_region_read_box(next, field->halos, &box,
					      gputopo_place_at(field->leaving[side]), NULL, 0,
					      NULL));
	}
	update(field, 2, field->planes - 1);

	/* This also waits for the last step's ghosts to have left the arriving planes. */
	check(gputopo_queue_finish(field->halos));
	for (int side = 0; side < 2; side++) {
		const struct gputopo_box box = field_box(field, ghost[side], 1);

		MPI_Sendrecv(field->leaving[!side], cells, MPI_DOUBLE, neighbour[!side], side,
			     field->arriving[side], cells, MPI_DOUBLE, neighbour[side], side,
			     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		check(gputopo_region_write_box(next, field->halos, &box,
					       gputopo_place_at(field->arriving[side]), NULL, 0,
					       NULL));
	}
	field->next = field->now;
	field->now = next;
}
