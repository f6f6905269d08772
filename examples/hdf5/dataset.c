/* SPDX-License-Identifier: MIT */
/*
 * Writes and reads the data of an HDF5 dataset through a region. HDF5 makes the file and says where
 * the data lies. Build it with: cc dataset.c $(pkg-config --cflags --libs gputopo hdf5)
 */
#include <err.h>
#include <gputopo.h>
#include <hdf5.h>
#include <stdio.h>

#define PATH "field.h5"
#define ROWS 300
#define COLUMNS 200

static double cells[ROWS][COLUMNS];

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

/* HDF5 has printed the cause. */
static hid_t must(hid_t result)
{
	if (result < 0)
		errx(1, "HDF5 failed");
	return result;
}

/* Returns the offset of the data, which has its place in the file but has not been written. */
static haddr_t create_dataset(void)
{
	const hid_t file = must(H5Fcreate(PATH, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
	const hid_t space = must(H5Screate_simple(2, (hsize_t[]){ ROWS, COLUMNS }, NULL));
	const hid_t properties = must(H5Pcreate(H5P_DATASET_CREATE));
	hid_t dataset;
	haddr_t offset;

	must(H5Pset_alloc_time(properties, H5D_ALLOC_TIME_EARLY));
	must(H5Pset_fill_time(properties, H5D_FILL_TIME_NEVER));
	dataset = must(H5Dcreate2(file, "u", H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, properties,
				  H5P_DEFAULT));
	offset = H5Dget_offset(dataset);
	if (offset == HADDR_UNDEF)
		errx(1, "the dataset is not contiguous");
	must(H5Dclose(dataset));
	must(H5Pclose(properties));
	must(H5Sclose(space));
	must(H5Fclose(file));
	return offset;
}

/* HDF5 itself reads the array, doubles a cell, and writes it back. */
static void double_cell(size_t row, size_t column)
{
	const hid_t file = must(H5Fopen(PATH, H5F_ACC_RDWR, H5P_DEFAULT));
	const hid_t dataset = must(H5Dopen2(file, "u", H5P_DEFAULT));

	must(H5Dread(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells));
	cells[row][column] *= 2;
	must(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells));
	must(H5Dclose(dataset));
	must(H5Fclose(file));
}

static struct gputopo_region *open_region(struct gputopo *context, haddr_t offset)
{
	const struct gputopo_shape shape = { .dimensions = 2,
					     .element_size = sizeof(double),
					     .extent = { ROWS, COLUMNS } };
	struct gputopo_region *region;
	struct gputopo_file *file;

	check(gputopo_file_open(context, PATH, GPUTOPO_READ | GPUTOPO_WRITE, &file));
	check(gputopo_region_open(file, offset, sizeof(cells), GPUTOPO_WRITE, &region));
	check(gputopo_region_set_shape(region, &shape));
	gputopo_file_free(file);
	return region;
}

int main(void)
{
	const struct gputopo_box cell = { .start = { 7, 9 }, .count = { 1, 1 } };
	const haddr_t offset = create_dataset();
	struct gputopo_region *region;
	struct gputopo *context;
	double value = 21;

	check(gputopo_new(NULL, &context));
	region = open_region(context, offset);
	check(gputopo_region_write_box(region, NULL, &cell, gputopo_place_at(&value), NULL, 0,
				       NULL));
	check(gputopo_region_free(region));

	double_cell(7, 9);

	region = open_region(context, offset);
	check(gputopo_region_read_box(region, NULL, &cell, gputopo_place_at(&value), NULL, 0,
				      NULL));
	gputopo_free(context);
	printf("the cell is %g\n", value);
	return value == 42 ? 0 : 1;
}
