/* SPDX-License-Identifier: MIT */
/*
 * The engine of each GPU. It is a context of libgputopo's, so that one GPU can be reset while the
 * others go on. It lives inside the GPU's primary context, and must end before that does.
 */
#pragma once

#include "preload/driver.h"
#include "preload/library.h"
#include "preload/tally.h"

struct engine {
	struct gputopo *context;
	struct gputopo_device *device;
	/* Always idle: a copy starts once its own stream has drained. */
	struct gputopo_queue *queue;
	int node; /* where the GPU's host memory belongs, or -1 if that is not known */
	atomic_bool lacks_registration; /* as under confidential computing */
};

/* The calling thread's GPU. */
struct current {
	CUcontext context;
	CUdevice device;
};

/* NULL if it is not active, since retaining it would then create it. */
CUcontext gpu_find_primary(CUdevice device);

/* Fails unless the thread is in a primary context that is fit for the engine. */
enum outcome gpu_find_current(struct current *current);

/* A stay in the primary context of a GPU that need not be the thread's. */
struct visit {
	struct current current;
	bool has_pushed;
};

/* Fails unless that context is active, and fit. End the visit even after a failure. */
enum outcome gpu_visit(CUdevice device, struct visit *visit);
void gpu_end_visit(struct visit *visit);

#define VISIT(name) CLEANUP(gpu_end_visit) struct visit name = { .has_pushed = false }

/*
 * Starts the GPU's engine if need be, and calls the function with it, on a stack that is large
 * enough. It never waits for another thread. The function must not wait for the program's work.
 */
typedef enum outcome (*engine_fn)(struct engine *engine, void *data);
enum outcome gpu_use(const struct current *current, engine_fn function, void *data);

/* Ends the GPU's engine once its users have left, and starts none until gpu_resume(). */
void gpu_suspend(CUdevice device);
void gpu_resume(CUdevice device);

/* Counts the program's references to the primary context. A release says if it may be the last. */
void gpu_note_retain(CUdevice device);
bool gpu_note_release(CUdevice device);
void gpu_note_reset(CUdevice device);

/* The program has a way to free, reset or capture that would not be seen: start nothing more. */
void gpus_stand_down(void);
