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
	const size_t size = 1 << 20;
	struct gputopo_device *gpu;
	struct gputopo_queue *queue;
	struct gputopo *context;

	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_default(context, &gpu));
	check(gputopo_queue_new(gpu, 0, &queue));
	for (int step = 0; step < 100; step++) {
		struct gputopo_buffer *buffer;
		void *host;

		check(gputopo_host_alloc(gpu, size, 0, &host));
		check(gputopo_buffer_new(queue, size, 0, &buffer));
		memset(host, step, size);
		check(gputopo_upload(queue, buffer, 0, host, size, 0, NULL));
		/* Launch a kernel on gputopo_buffer_get_pointer(buffer) here. */
		check(gputopo_host_free(gpu, host, queue));
		check(gputopo_buffer_free(buffer, queue));
	}
	check(gputopo_queue_finish(queue));
	gputopo_free(context);
	return 0;
}
