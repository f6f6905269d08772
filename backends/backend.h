/* SPDX-License-Identifier: MIT */
/*
 * What the library needs from a runtime. A back end decides nothing: it does as it is told, or
 * fails with the error set. Devices, streams, events and memory are the back end's own handles.
 */
#pragma once

#include <stddef.h>

#include "lib/base/bulk-copy.h"
#include "lib/topology/pci-address.h"

/* A piece of reserved address space, and the memory behind it. */
struct span {
	char *address;
	size_t size;
	uint64_t backing;
};

struct backend {
	const char *name;
	bool is_cpu; /* its memory is plain memory, and needs neither pinning nor staging */

	/* Starts the driver. */
	int (*count)(int *count);
	/* PCI_ADDRESS_NONE for the CPU. */
	int (*locate)(int index, pci_address *address);
	int (*open)(int index, int node, void **device);
	void (*close)(void *device);
	int (*free_memory)(void *device, size_t *bytes);

	int (*stream_new)(void *device, void **stream);
	/* Checks that the application's stream can be used. NULL if there are no such streams. */
	int (*stream_check)(void *device, void *stream);
	/* The stream must be idle. */
	void (*stream_free)(void *device, void *stream);
	/* 1 while work on the stream goes into a graph instead of running. */
	int (*stream_capturing)(void *device, void *stream);
	int (*stream_finish)(void *device, void *stream);
	int (*stream_wait)(void *device, void *stream, void *event);
	int (*stream_call)(void *device, void *stream, void (*function)(void *), void *data);
	/* Asynchronous if the host memory is pinned, within one registration. */
	int (*stream_copy)(void *device, void *stream, const struct copy *copy);

	/* Makes an event, which may outlive the stream and may be freed before it completes. */
	int (*event_record)(void *device, void *stream, void **event);
	int (*event_poll)(void *device, void *event);
	int (*event_wait)(void *device, void *event);
	void (*event_free)(void *device, void *event);

	int (*memory_new)(void *device, size_t size, void **memory);
	/* Checks that the application's pointer is this much of the device's memory. */
	int (*memory_check)(void *device, void *memory, size_t size);
	int (*memory_free)(void *device, void *memory, size_t size);

	/* These three are NULL for the CPU. */
	int (*pin)(void *device, void *address, size_t size);
	int (*unpin)(void *device, void *address);
	/* Bytes from the address to the end of its registration; 0 if it is pageable. */
	int (*pinned_extent)(void *device, const void *address, size_t *extent);

	/* Address space that stays put while memory comes and goes, in multiples of the granule. */
	int (*space_granule)(void *device, size_t *granule);
	int (*space_reserve)(void *device, size_t size, void **address);
	int (*space_free)(void *device, void *address, size_t size);
	/* None of these waits for work that uses the span. A failure changes nothing. */
	int (*span_commit)(void *device, struct span *span);
	int (*span_decommit)(void *device, const struct span *span);
	/* Hands memory to a span of the same size. NULL where that is no cheaper than the two. */
	int (*span_move)(void *device, const struct span *from, struct span *to);
};

extern const struct backend host_backend, cuda_backend;
