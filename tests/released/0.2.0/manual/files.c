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
	struct gputopo_file_range range = { .size = 8 << 20 };
	struct gputopo_buffer *buffer;
	struct gputopo_event *arrived;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo_file *file;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_default(context, &gpu));
	check(gputopo_queue_new(gpu, 0, &queue));
	check(gputopo_buffer_new(queue, range.size, 0, &buffer));
	range.memory = gputopo_place_in(buffer, 0);

	check(gputopo_file_open(context, "state.bin", GPUTOPO_READ | GPUTOPO_WRITE, &file));
	check(gputopo_file_write(file, queue, &range, 1, GPUTOPO_DURABLE, NULL));
	check(gputopo_file_read(file, queue, &range, 1, GPUTOPO_ASYNC, &arrived));
	/* Other work on the CPU goes here. */
	check(gputopo_queue_wait_event(queue, arrived));
	/* Only now launch a kernel on the buffer. */
	gputopo_free(context);
	return remove("state.bin");
}
