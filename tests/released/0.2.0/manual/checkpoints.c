#include <err.h>
#include <gputopo.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

#include <stdio.h>

int main(void)
{
	const size_t piece = 2 << 20, size = 16 * piece;
	struct gputopo_checkpoint *checkpoint = NULL;
	struct gputopo_region *region;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo_file *file;
	struct gputopo_view *view;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_default(context, &gpu));
	check(gputopo_queue_new(gpu, 0, &queue));
	check(gputopo_set_host_budget(context, size / 4));
	check(gputopo_file_open(context, "field.bin", GPUTOPO_READ | GPUTOPO_WRITE, &file));
	check(gputopo_region_open(file, 0, size, GPUTOPO_WRITE, &region));

	for (int step = 0; step < 3; step++) {
		for (size_t at = 0; at < size; at += piece) {
			check(gputopo_region_acquire(region, queue, at, piece,
						     GPUTOPO_READ | GPUTOPO_WRITE, &view));
			/* Launch a kernel on gputopo_view_get_pointer(view) here. */
			check(gputopo_view_release(view));
		}
		check(gputopo_checkpoint_free(checkpoint)); /* waits for the one before */
		check(gputopo_region_checkpoint(region, "saved.bin", 0, &checkpoint));
	}
	check(gputopo_checkpoint_free(checkpoint));
	check(gputopo_region_restore(region, "saved.bin")); /* as after a restart */
	check(gputopo_region_free(region));
	gputopo_free(context);
	return remove("field.bin") || remove("saved.bin");
}
