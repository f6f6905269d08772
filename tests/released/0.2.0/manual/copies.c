#include <err.h>
#include <gputopo.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

enum { ROWS = 100, COLUMNS = 50 };

int main(void)
{
	static double matrix[ROWS][COLUMNS], column[ROWS];
	const struct gputopo_block block = {
		.width = sizeof(double), .rows = ROWS, .planes = 1,
		.from_row_stride = sizeof(matrix[0]), .to_row_stride = sizeof(double),
	};
	struct gputopo_buffer *buffer;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo_event *done;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_default(context, &gpu));
	check(gputopo_queue_new(gpu, 0, &queue));
	check(gputopo_buffer_new(queue, sizeof(matrix), 0, &buffer));
	matrix[7][COLUMNS - 1] = 42;
	check(gputopo_upload(queue, buffer, 0, matrix, sizeof(matrix), 0, NULL));
	check(gputopo_copy_block(queue, gputopo_place_at(column),
				 gputopo_place_in(buffer, (COLUMNS - 1) * sizeof(double)),
				 &block, 0, &done));
	check(gputopo_event_wait(done));
	gputopo_event_free(done);
	gputopo_free(context);
	return column[7] == 42 ? 0 : 1;
}
