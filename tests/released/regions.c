/* SPDX-License-Identifier: MIT */
/*
 * regions [FOLDER]: writes a region's file and its checkpoint in the working folder. With a folder,
 * it takes the data from those that a release wrote there. It uses only the calls of 0.2.0.
 */
#include <err.h>
#include <gputopo.h>
#include <limits.h>
#include <stdio.h>

enum { ROWS = 12, COLUMNS = 10, OFFSET = 16 };

static const struct gputopo_box whole = { .count = { ROWS, COLUMNS } };
static struct gputopo *context;
static int cells[ROWS * COLUMNS];

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

/* The tiles do not divide the array. */
static struct gputopo_region *make_region(const char *path, unsigned int flags)
{
	const struct gputopo_shape shape = {
		2, GPUTOPO_ORDER_C, sizeof(int), { ROWS, COLUMNS }, { 5, 4 }
	};
	struct gputopo_region *region;
	struct gputopo_file *file;

	check(gputopo_file_open(context, path, GPUTOPO_READ | flags, &file));
	check(gputopo_region_open(file, OFFSET, sizeof(cells), flags, &region));
	check(gputopo_region_set_shape(region, &shape));
	return region;
}

static void fill(struct gputopo_region *region, int first)
{
	for (int i = 0; i < ROWS * COLUMNS; i++)
		cells[i] = first + i;
	check(gputopo_region_write_box(region, NULL, &whole, gputopo_place_at(cells), NULL, 0,
				       NULL));
}

static void expect(struct gputopo_region *region, int first, const char *path)
{
	check(gputopo_region_read_box(region, NULL, &whole, gputopo_place_at(cells), NULL, 0,
				      NULL));
	for (int i = 0; i < ROWS * COLUMNS; i++)
		if (cells[i] != first + i)
			errx(1, "cell %d of %s is %d", i, path, cells[i]);
}

int main(int argc, char **argv)
{
	struct gputopo_checkpoint *checkpoint;
	struct gputopo_region *region;
	char path[PATH_MAX];

	check(gputopo_new(NULL, &context));
	region = make_region("region.bin", GPUTOPO_WRITE);
	if (argc > 1) {
		snprintf(path, sizeof(path), "%s/region.bin", argv[1]);
		expect(make_region(path, 0), 2000, path);
		snprintf(path, sizeof(path), "%s/checkpoint.bin", argv[1]);
		check(gputopo_region_restore(region, path));
		expect(region, 1000, path);
	} else {
		fill(region, 1000);
	}
	check(gputopo_region_checkpoint(region, "checkpoint.bin", 0, &checkpoint));
	fill(region, 2000);
	check(gputopo_checkpoint_free(checkpoint));
	check(gputopo_region_free(region));
	gputopo_free(context);
	return 0;
}
