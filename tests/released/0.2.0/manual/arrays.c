#include <err.h>
#include <gputopo.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

int main(void)
{
	enum { SIDE = 1000, TILE = 300 };
	const struct gputopo_shape shape = {
		2, GPUTOPO_ORDER_C, sizeof(double), { SIDE, SIDE }, { TILE, TILE },
	};
	const struct gputopo_box tile = { .start = { TILE, TILE }, .count = { TILE, TILE } };
	const struct gputopo_box ghost_row = { .count = { 1, SIDE } };
	static double received[SIDE];
	struct gputopo_region_stats stats;
	struct gputopo_region *region;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo_view *view;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_default(context, &gpu));
	check(gputopo_queue_new(gpu, 0, &queue));
	check(gputopo_region_new(context, SIDE * SIDE * sizeof(double), 0, &region));
	check(gputopo_region_set_shape(region, &shape));

	check(gputopo_region_acquire_box(region, queue, &tile, GPUTOPO_READ | GPUTOPO_WRITE, &view));
	/* Launch a kernel here. Its rows are gputopo_view_get_stride(view, 0) elements apart. */
	check(gputopo_region_write_box(region, NULL, &ghost_row, gputopo_place_at(received), NULL, 0,
				       NULL));
	check(gputopo_view_release(view));

	check(gputopo_region_get_stats(region, &stats, sizeof(stats)));
	gputopo_free(context);
	return stats.bytes_uploaded == TILE * TILE * sizeof(double) ? 0 : 1;
}
