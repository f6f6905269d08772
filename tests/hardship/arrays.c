/* SPDX-License-Identifier: MIT */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "tests/hardship/workload.h"
#include "tests/support/array.h"

#define SIDE ((size_t)60)
#define SIZE (SIDE * SIDE * sizeof(double))
#define HEADER 128

static const struct gputopo_shape shape = {
	2, GPUTOPO_ORDER_C, sizeof(double), { SIDE, SIDE }, { 30, 35 }
};
static const struct gputopo_box whole = { .count = { SIDE, SIDE } }, tile = { .count = { 30, 35 } },
				middle = { { 20, 20 }, { 20, 20 }, { 1, 1 } },
				column = { { 0, 33 }, { SIDE, 1 } };

static struct gputopo_queue *queues[2];
static char plain[SIZE], seen[SIZE], *pinned;

static void open_devices(void)
{
	struct gputopo_device *device = NULL;

	TWICE(make_context());
	for (int i = 0; i < 2; i++) {
		TWICE(gputopo_device_open_index(rig.context, rig.backend, is_backend("cuda") * i,
						&device));
		TWICE(gputopo_queue_new(device, 0, &queues[i]));
	}
	TWICE(gputopo_host_alloc(device, SIZE, 0, (void **)&pinned));
}

static void change(struct gputopo_region *region, struct gputopo_queue *queue,
		   const struct gputopo_box *box, unsigned int seed)
{
	const struct box_memory from = box_within(&shape, box, pinned);
	struct gputopo_view *view;

	fill_noise(pinned, SIZE, seed);
	box_copy(&shape, box, box_within(&shape, box, plain), from);
	TWICE(gputopo_region_acquire_box(region, queue, box, GPUTOPO_READ | GPUTOPO_WRITE, &view));
	TWICE(view_write(view, queue, &shape, box, from));
	TWICE(gputopo_view_release(view));
	TWICE(queue ? gputopo_queue_finish(queue) : 0);
}

static void expect(struct gputopo_region *region, struct gputopo_queue *queue, const char *wanted)
{
	TWICE(gputopo_region_read_box(region, queue, &whole,
				      gputopo_place_at(memset(seen, 0, SIZE)), NULL, 0, NULL));
	TWICE(queue ? gputopo_queue_finish(queue) : 0);
	HOLDS(memcmp(seen, wanted, SIZE) == 0);
}

static void use_boxes(struct gputopo_region *region)
{
	change(region, queues[0], &tile, 2);
	change(region, queues[1], &middle, 3);
	change(region, NULL, &column, 4);
	TWICE(gputopo_region_prefetch_box(region, queues[1], &column, 0));
	expect(region, queues[0], plain);
}

static int save(struct gputopo_region *region, const char *path, char *then)
{
	struct gputopo_checkpoint *checkpoint;
	int r = gputopo_region_checkpoint(region, path, 0, &checkpoint);

	if (r < 0)
		return r;
	memcpy(then, plain, SIZE);
	change(region, queues[0], &middle, 5);
	return gputopo_checkpoint_free(checkpoint);
}

void workload_run_arrays(void)
{
	AUTO_CLOSE int fd = memfd_create("hardship", MFD_CLOEXEC);
	struct gputopo_region *in_memory, *in_file;
	struct gputopo_file *file;
	static char then[SIZE];
	char path[PATH_MAX];

	open_devices();
	TWICE(gputopo_region_new(rig.context, SIZE, 0, &in_memory));
	TWICE(gputopo_region_set_shape(in_memory, &shape));
	fill_noise(plain, SIZE, 1);
	TWICE(gputopo_region_write(in_memory, NULL, 0, SIZE, gputopo_place_at(plain), 0, NULL));
	use_boxes(in_memory);

	TWICE(gputopo_file_wrap(rig.context, fd, &file));
	TWICE(gputopo_region_open(file, HEADER, SIZE, GPUTOPO_WRITE, &in_file));
	gputopo_file_free(file);
	TWICE(gputopo_region_set_shape(in_file, &shape));
	TWICE(gputopo_region_copy_box(queues[0], in_file, &whole, in_memory, &whole, 0, NULL));
	TWICE(gputopo_region_flush(in_file));
	use_boxes(in_file);

	close(make_file(path, NULL));
	TWICE(save(in_file, path, then));
	TWICE(gputopo_region_restore(in_memory, path));
	expect(in_memory, NULL, then);
	HOLDS(remove_checkpoint(path));

	TWICE(gputopo_region_free(in_file));
	HOLDS(lseek(fd, HEADER, SEEK_SET) == HEADER && read(fd, seen, SIZE) == SIZE);
	HOLDS(memcmp(seen, plain, SIZE) == 0);
}
