#include <err.h>
#include <gputopo.h>

static void check(int result) /* a failure is a negative errno */
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

int main(void)
{
	const size_t size = 256 << 20, tile = 8 << 20;
	struct gputopo *context;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo_region *region;
	struct gputopo_view *view;

	check(gputopo_new(NULL, &context));         /* reads sysfs; starts no driver */
	check(gputopo_bind_rank(context, 0, &gpu)); /* the CPU, on a machine with no GPU */
	check(gputopo_queue_new(gpu, 0, &queue));   /* or wrap your own stream */

	check(gputopo_region_new(context, size, 0, &region)); /* may be larger than the GPU */
	for (size_t at = 0; at < size; at += tile) {
		check(gputopo_region_acquire(region, queue, at, tile, GPUTOPO_READ, &view));
		/* Launch a kernel on gputopo_view_get_pointer(view) here. */
		check(gputopo_view_release(view)); /* the next tiles are on their way */
	}
	gputopo_free(context);
	return 0;
}
