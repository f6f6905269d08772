/* SPDX-License-Identifier: MIT */
/*
 * A libcuda.so.1 for tests, with several GPUs and truly asynchronous streams. The CPU cannot reach
 * its device addresses, and what it has freed or unmapped faults. At cuInit() it reads
 * CUDA_VISIBLE_DEVICES, and these:
 *
 *   FAKE_CUDA_GPUS     PCI addresses in CUDA's order, joined by commas; one made-up GPU by default
 *   FAKE_CUDA_MIB      the memory of each
 *   FAKE_CUDA_SEED     for the delay before each operation
 *   FAKE_CUDA_UNIFIED  if set, the GPUs say that they share the host's memory
 *   FAKE_CUDA_NEWER    if set, cuMemFreeHost() and cuMemcpy() have a version 99000 too
 *   FAKE_CUDA_CORRUPT  if set, large copies change one byte
 *   FAKE_CUDA_REFUSES  calls that are not supported, joined by commas
 *   FAKE_CUDA_STAGES   if set, cuMemcpyPeerAsync() needs no peer access
 *   FAKE_CUDA_OTHERS   a file, read at each allocation, with the MiB that others have of each GPU
 *
 * Under the name libnvidia-ml.so.1, it also says how much memory is free.
 * With CUDA_DISABLE_PTX_JIT=1 it loads no module.
 */
#pragma once

#include <stddef.h>

#include "lib/base/bulk-copy.h"

#pragma GCC visibility push(default)

#define FAKE_CUDA_UNITS 42

int fake_cuda_is_started(void);

/* Fails the nth call from now of that function; with NULL, of any that is not a clean-up. */
void fake_cuda_fail(const char *function, long nth);

/* Fails that many more such calls, straight after that one. */
void fake_cuda_fail_again(long times);

/* As FAKE_CUDA_REFUSES, from now on. No other thread may be in the driver. */
void fake_cuda_refuse(const char *calls);

/* Whether that failure is still to come. */
int fake_cuda_failure_is_pending(void);

/* Makes each copy of 1 MiB or more in that direction start this late. */
void fake_cuda_slow_down(enum direction direction, unsigned int milliseconds);

/* The GPU's nth operation from now faults, and its context is of no more use. */
void fake_cuda_break(int gpu, long nth);

enum fake_link { FAKE_LINK_FINE, FAKE_LINK_NONE, FAKE_LINK_ZEROS };

void fake_cuda_set_link(int from, int to, enum fake_link link);
int fake_cuda_has_peer(int from, int to);
size_t fake_cuda_peer_bytes(int from, int to);
long fake_cuda_launches(void);

/* What the driver has been told of 2 MiB of managed memory. The GPUs are -1 until then. */
struct fake_page {
	int sent_to, home;
	int is_read_mostly;
};

/* There is only one such allocation. */
void *fake_cuda_new_managed(size_t size);
struct fake_page fake_cuda_managed_page(const void *address);

/* Contexts, streams, events, allocations, mappings and registrations that have not been freed. */
long fake_cuda_objects(void);

size_t fake_cuda_registered_bytes(void);

#pragma GCC visibility pop
