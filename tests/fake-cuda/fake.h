/* SPDX-License-Identifier: MIT */
/* What the parts of the fake driver share. */
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <stdatomic.h>

#include "lib/base/util.h"
#include "lib/map/topology/pci-address.h"
#include "tests/fake-cuda/control.h"

#define FAKE_GPUS_MAX 16
#define FAKE_L2_MOST (30 << 20)

/* A GPU and its primary context. */
struct CUctx_st {
	int index;
	pci_address address;
	atomic_int references;
	size_t capacity, used;
	atomic_long operations_to_fault;
	atomic_bool is_broken;
};

extern atomic_long fake_objects;
extern _Thread_local bool fake_in_callback;

enum call_rule {
	NEEDS_CONTEXT = 1 << 0,
	CLEANS_UP = 1 << 1, /* fails only when it is named */
	SPOILS_CAPTURE = 1 << 2 /* unless the thread's capture mode is relaxed */
};

CUresult fake_enter(const char *function, unsigned int rules);
CUcontext fake_current(void);

#define TRY(call)                          \
	do {                               \
		CUresult tried = (call);   \
		if (tried != CUDA_SUCCESS) \
			return tried;      \
	} while (0)

#define ENTER(rules) TRY(fake_enter(__func__, rules))
#define REQUIRE(condition, error) TRY((condition) ? CUDA_SUCCESS : CUDA_ERROR_##error)

/* Zeroed, and counted until it is freed. The fake gives up if there is no memory. */
void *fake_object_new(size_t size);
void fake_object_free(void *object);

/* Runs the function on a copy of the data, in stream order. */
CUresult fake_enqueue(CUstream stream, void (*function)(void *), const void *data, size_t size);

/* Waits for all of a context's streams. */
void fake_drain(CUcontext context);
void fake_free_default_streams(CUcontext context);

/* Spoils every capture in progress, and says whether there was one. */
bool fake_spoil_captures(void);

/* Where the fake reaches device memory. NULL unless the current context may use all of it. */
void *fake_reach(CUdeviceptr address, size_t size);
void *fake_reach_in(CUcontext context, CUdeviceptr address, size_t size);

/* Whether peer access lets that context in. Mapped memory needs a grant of its own. */
bool fake_is_shared(CUdeviceptr address, CUcontext context);
void fake_forget_peers(CUcontext context);

/* 1 for host memory inside one registration, 0 for pageable memory, and -1 across an edge. */
int fake_pinning(const void *address, size_t size);
bool fake_is_read_only(const void *address);

/* As CUDA 8 has them, which newer headers no longer declare. */
CUresult fake_prefetch(CUdeviceptr address, size_t size, CUdevice device, CUstream stream);
CUresult fake_advise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device);
