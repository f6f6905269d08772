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

/* A GPU and its primary context, or a context that was created on one. */
struct CUctx_st {
	int index;
	pci_address address;
	atomic_int references;
	size_t capacity;
	atomic_size_t used;
	atomic_long operations_to_fault;
	atomic_bool is_broken;
	atomic_bool is_active; /* from a retain to a reset, or to the last release */
	atomic_ullong id; /* new each time that it ends */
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
bool fake_is_refused(const char *function);
void fake_wait_for_unlock(void);

/* NULL past the last. */
CUcontext fake_gpu(int index);

/* What other processes leave of the GPU's memory. */
size_t fake_capacity(CUcontext context);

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

/* Waits for a stream, and can be made to fail under cuStreamSynchronize()'s name. */
CUresult fake_finish(CUstream stream, unsigned int rules);

/* Waits for all of a context's streams. */
void fake_drain(CUcontext context);
void fake_free_default_streams(CUcontext context);

/* Drops its memory and registrations. They stay counted, as what was never freed. */
void fake_drop_memory(CUcontext context);

CUcontext fake_context_of(CUstream stream);
bool fake_is_capturing(CUstream stream);

/* Spoils every capture in progress, and says whether there was one. */
bool fake_spoil_captures(void);

/* Where the fake reaches device memory. NULL unless the current context may use all of it. */
void *fake_reach(CUdeviceptr address, size_t size);
void *fake_reach_in(CUcontext context, CUdeviceptr address, size_t size);

/* Whether peer access lets that context in. Mapped memory needs a grant of its own. */
bool fake_is_shared(CUdeviceptr address, CUcontext context);
void fake_forget_peers(CUcontext context);

/* 1 for host memory inside one registration, -1 if it runs out of one, and else 0. */
int fake_pinning(const void *address, size_t size);
bool fake_is_read_only(const void *address);

/* Whether the address is among those of device memory, allocated or not. */
bool fake_is_on_device(CUdeviceptr address);

/* The exports for the per-thread default stream. */
#define FAKE_EXPORT(type, name) __attribute__((visibility("default"))) __typeof__(type) name
FAKE_EXPORT(cuMemcpy, cuMemcpy_ptds);
FAKE_EXPORT(cuMemcpyHtoD, cuMemcpyHtoD_v2_ptds);
FAKE_EXPORT(cuMemcpyDtoH, cuMemcpyDtoH_v2_ptds);
FAKE_EXPORT(cuMemcpy2D, cuMemcpy2D_v2_ptds);
FAKE_EXPORT(cuMemcpy2DUnaligned, cuMemcpy2DUnaligned_v2_ptds);
FAKE_EXPORT(cuMemcpy3D, cuMemcpy3D_v2_ptds);
FAKE_EXPORT(cuMemcpyAsync, cuMemcpyAsync_ptsz);
FAKE_EXPORT(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2_ptsz);
FAKE_EXPORT(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2_ptsz);
FAKE_EXPORT(cuMemcpy2DAsync, cuMemcpy2DAsync_v2_ptsz);
FAKE_EXPORT(cuMemcpy3DAsync, cuMemcpy3DAsync_v2_ptsz);

/* Which not every header declares. */
__attribute__((visibility("default"))) CUresult fake_create_context(
	CUcontext *context, unsigned int flags, CUdevice device) __asm__("cuCtxCreate_v2");
__attribute__((visibility("default"))) CUresult fake_get_context_id(
	CUcontext context, unsigned long long *id) __asm__("cuCtxGetId");

/* Those of CUDA 13.1 to 13.3, and one that no driver has yet. */
#define FAKE_NEWER(name, export, ...) \
	__attribute__((visibility("default"))) CUresult name(__VA_ARGS__) __asm__(#export)
FAKE_NEWER(fake_begin_recapture, cuStreamBeginRecaptureToGraph, CUstream stream,
	   CUstreamCaptureMode mode, CUgraph graph, void (*callback)(void), void *data);
FAKE_NEWER(fake_begin_cig_capture, cuStreamBeginCaptureToCig, CUstream stream, void *parameters);
FAKE_NEWER(fake_end_cig_capture, cuStreamEndCaptureToCig, CUstream stream);
FAKE_NEWER(fake_begin_future_capture, cuStreamBeginCaptureOfTheFuture, CUstream stream);
FAKE_NEWER(fake_copy_with_attributes, cuMemcpyWithAttributesAsync, CUdeviceptr to, CUdeviceptr from,
	   size_t size, const unsigned int *attributes, CUstream stream);

/* As CUDA 8 has them, which newer headers no longer declare. */
CUresult fake_prefetch(CUdeviceptr address, size_t size, CUdevice device, CUstream stream);
CUresult fake_advise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device);
