#include <err.h>
#include <gputopo.h>

static void check(int result)
{
	if (result < 0)
		errx(1, "%s", gputopo_error_message());
}

static struct gputopo *context;
static struct gputopo_device *gpu;
static struct gputopo_queue *queue;

void start(int cuda_device, void *stream) /* a cudaStream_t; NULL is the default stream */
{
	check(gputopo_new(NULL, &context));
	check(gputopo_device_open_index(context, "cuda", cuda_device, &gpu));
	check(gputopo_queue_wrap_cuda(gpu, stream, &queue));
}

void upload(void *from_cuda_malloc, const void *host, size_t size)
{
	struct gputopo_buffer *buffer;

	check(gputopo_buffer_wrap(gpu, from_cuda_malloc, size, &buffer));
	check(gputopo_upload(queue, buffer, 0, host, size, 0, NULL));
	check(gputopo_buffer_free(buffer, queue)); /* only the handle */
}

void stop(void) /* before cudaStreamDestroy() and cudaDeviceReset() */
{
	gputopo_free(context);
}
