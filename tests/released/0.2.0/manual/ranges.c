#include <err.h>
#include <gputopo.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

#include <string.h>

int main(void)
{
	const size_t tile = 2 << 20, size = 32 * tile;
	struct gputopo_region_stats stats;
	struct gputopo_region *region;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo_view *view;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_default(context, &gpu));
	check(gputopo_queue_new(gpu, 0, &queue));
	check(gputopo_device_set_budget(gpu, size / 2));
	check(gputopo_region_new(context, size, 0, &region));
	check(gputopo_region_set_chunk_size(region, tile));

	check(gputopo_region_acquire(region, NULL, 0, size, GPUTOPO_WRITE, &view));
	memset(gputopo_view_get_pointer(view), 1, size);
	check(gputopo_view_release(view));

	for (int pass = 0; pass < 4; pass++) {
		for (size_t at = 0; at < size; at += tile) {
			check(gputopo_region_acquire(region, queue, at, tile,
						     GPUTOPO_READ | GPUTOPO_WRITE, &view));
			/* Launch a kernel on gputopo_view_get_pointer(view) here. */
			check(gputopo_view_release(view));
		}
	}
	check(gputopo_region_get_stats(region, &stats, sizeof(stats)));
	gputopo_free(context);
	return stats.patterns & GPUTOPO_PATTERN_REPEAT ? 0 : 1;
}
