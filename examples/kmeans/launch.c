/* SPDX-License-Identifier: MIT */
/* A real program would write kernel<<<blocks, threads, 0, stream>>>(). This needs no toolkit. */
#include "launch.h"

#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

#define BLOCKS 512
#define THREADS 256

#ifndef KERNEL_PTX
#define KERNEL_PTX "kernel.ptx"
#endif

extern const char kernel_ptx[];
__asm__(".pushsection .rodata; kernel_ptx: .incbin \"" KERNEL_PTX "\"; .byte 0; .popsection");

/* Calls the driver's function of that name and those parameter types. */
#define DRIVER(name, types, ...)                               \
	do {                                                   \
		int(*function) types;                          \
		*(void **)&function = dlsym(driver, name);     \
		if (!function || function(__VA_ARGS__) != 0)   \
			errx(EXIT_FAILURE, "%s failed", name); \
	} while (0)

static void launch_cuda(void *stream, struct tile *tile)
{
	static void *driver, *kernel;
	void *arguments[] = { &tile->points, &tile->count, &tile->model, &tile->tally };
	void *context, *module;

	if (!driver) {
		driver = dlopen("libcuda.so.1", RTLD_NOW);
		DRIVER("cuStreamGetCtx", (void *, void **), stream, &context);
		DRIVER("cuCtxSetCurrent", (void *), context);
		DRIVER("cuModuleLoadData", (void **, const void *), &module, kernel_ptx);
		DRIVER("cuModuleGetFunction", (void **, void *, const char *), &kernel, module,
		       "tally_tile");
	}
	DRIVER("cuLaunchKernel",
	       (void *, int, int, int, int, int, int, int, void *, void **, void **), kernel,
	       BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL);
}

void tally_tile(void *data)
{
	const struct tile *tile = data;

	for (uint64_t i = 0; i < tile->count; i++)
		tally_point(tile->model, tile->points + i * tile->model->dimensions, tile->tally);
}

void launch(struct gputopo_queue *queue, struct tile *tile)
{
	void *stream;

	if (gputopo_queue_get_cuda_stream(queue, &stream) == 0)
		launch_cuda(stream, tile);
	else if (gputopo_queue_call(queue, tally_tile, tile) < 0)
		errx(EXIT_FAILURE, "%s", gputopo_error_message());
}
