/* SPDX-License-Identifier: MIT */
/*
 * What the library needs from a runtime. A back end decides nothing: it does as it is told, or
 * fails with the error set. Devices, streams, events and memory are the back end's own handles.
 * Each states its capabilities, and leaves out the operations of those that it lacks.
 */
#pragma once

#include <stddef.h>

#include "backends/batch.h"
#include "backends/hash.h"
#include "backends/packing.h"
#include "lib/base/bulk-copy.h"
#include "lib/map/topology/pci-address.h"

/* Memory for a chunk: at a reserved address, or else with a handle of its own in that field. */
struct span {
	char *address;
	size_t size;
	uint64_t backing;
	/*
	 * It stands in for the driver's own allocation. So NICs, and the peers that the process is
	 * using, can reach it. Any use of it faults while it is decommitted.
	 */
	bool is_allocation;
};

/* What does not change about a device. */
struct traits {
	size_t alignment; /* that its buffers need, and that new memory has */
	size_t largest; /* allocation */
	bool is_unified; /* its memory is the host's */
	bool maps_host; /* it can use host memory in place */
	size_t largest_pinning; /* that one registration can take; 0 if there is no limit */
};

/* What the driver knows of a pointer. */
struct pointer_kind {
	bool is_device, is_pinned;
	size_t before, extent; /* from the start of its allocation, and to the end */
	char *on_device; /* the address that a kernel can use; or NULL */
};

/* A device's memory, or with no device the host's. */
struct position {
	void *device, *memory;
	size_t offset;
};

struct move {
	struct position to, from;
	size_t size;
};

enum pinning {
	PIN_FOR_COPIES,
	PIN_READ_ONLY, /* for uploads, from pages that the process may not write */
	PIN_IN_PLACE /* the pages are device memory too */
};

/* Whose streams, events and pointers the application can exchange with a back end. */
enum api { API_HOST, API_CUDA, API_OPENCL, APIS };

static inline const char *api_name(enum api api)
{
	return api == API_HOST ? "host" : api == API_CUDA ? "cuda" : "opencl";
}

struct backend {
	const char *name;
	enum api api;
	bool is_cpu; /* its memory is plain memory, and needs neither pinning nor staging */
	bool spans_devices; /* its events and its pinning serve all its devices */
	bool pins_files; /* it can pin a file's cached pages faster than a CPU copies them */
	bool frees_when_idle; /* freeing or unpinning holds up all calls until the device is idle */
	bool pulls; /* a copy between two devices runs on the destination, not the source */

	/* Each of these capabilities says that it has the operations beside it. */
	bool knows_addresses; /* locate */
	bool finishes_all; /* finish_all */
	bool captures; /* stream_capturing */
	bool knows_when_idle; /* stream_idle */
	bool copies_if_idle; /* stream_copy_if_idle */
	bool has_kernels; /* stream_pieces, stream_strided */
	bool copies_rectangles; /* stream_rectangle */
	bool closes_memory; /* peer_reaches, span_share */
	bool hides_failures; /* health */
	bool has_handles; /* part_new, part_free */
	bool pins; /* pin, unpin */
	bool knows_pointers; /* classify */
	bool allocates_pinned; /* host_new, host_free */
	bool has_spaces; /* space_reserve, space_free, stream_zero */
	bool may_refuse_spaces; /* space_probe */
	bool moves_spans; /* span_move */
	bool controls_l2; /* l2_load, l2_hold, l2_release */
	bool has_managed_memory; /* managed_prefetch, managed_advise */

	/* Starts the driver. */
	int (*count)(int *count);
	/* PCI_ADDRESS_NONE for the CPU. */
	int (*locate)(int index, pci_address *address);
	int (*open)(int index, int node, void **device);
	void (*close)(void *device);
	int (*traits)(void *device, struct traits *traits);
	int (*free_memory)(void *device, size_t *bytes);

	int (*stream_new)(void *device, void **stream);
	/* Checks that the application's stream can be used. 1 if it means each thread's own. */
	int (*stream_adopt)(void *device, void *stream);
	/* Waits for all the device's streams, where one may be out of this thread's reach. */
	int (*finish_all)(void *device);
	/* The stream must be idle. */
	void (*stream_free)(void *device, void *stream, bool adopted);
	/* 1 while work on the stream goes into a graph instead of running. */
	int (*stream_capturing)(void *device, void *stream);
	/* 1 if it is known to have no work left. It must not be capturing. */
	int (*stream_idle)(void *device, void *stream);
	int (*stream_finish)(void *device, void *stream);
	int (*stream_wait)(void *device, void *stream, void *event);
	int (*stream_call)(void *device, void *stream, void (*function)(void *), void *data);
	/* Asynchronous if the host memory is pinned, within one registration. Pageable memory may
	 * be read at once. */
	int (*stream_copy)(void *device, void *stream, const struct copy *copy);
	/* A short copy to completion, as 1, if the stream is idle and not capturing. Else 0. */
	int (*stream_copy_if_idle)(void *device, void *stream, const struct copy *copy,
				   bool is_known_idle);
	/* Within the device, or with a peer that it has enabled. */
	int (*stream_move)(void *device, void *stream, const struct move *move);
	int (*stream_zero)(void *device, void *stream, void *address, size_t size);
	/*
	 * These two and l2_load are kernels, and fail with -ENOEXEC where the driver cannot compile
	 * them. The table is read when the stream gets there.
	 */
	int (*stream_pieces)(void *device, void *stream, const struct piece *pieces, size_t count);
	int (*stream_strided)(void *device, void *stream, const struct strided *block);
	/* The same without a kernel, or -ENOTSUP. It gives the starts, and one may be the host's.
	 */
	int (*stream_rectangle)(void *device, void *stream, const struct move *starts,
				const struct strided *block);

	/*
	 * The contracts of these are in packing.h and hash.h, and a back end has all four or none.
	 * They fail with -ENOEXEC where the driver cannot compile kernels. Loading may wait for
	 * the device's work, and the first of the other three to be called does it if need be.
	 * Those copy their request, and after a failure what they write is undefined.
	 */
	bool packs; /* it has them */
	int (*packing_load)(void *device);
	int (*stream_pack)(void *device, void *stream, const struct packing *packing);
	int (*stream_unpack)(void *device, void *stream, const struct unpacking *unpacking);
	int (*stream_hash)(void *device, void *stream, const struct hashing *hashing);

	/* is_new is false if the application had enabled it. */
	int (*peer_enable)(void *device, void *peer, bool *is_new);
	void (*peer_disable)(void *device, void *peer);
	/* 1 if an enabled peer's memory is open to it, as pooled or mapped memory may not be. */
	int (*peer_reaches)(void *device, const void *address);
	/* Fails if any of its work has, where a stream that waited for that would not say so. */
	int (*health)(void *device);

	/* Makes an event, which may outlive the stream and may be freed before it completes. */
	int (*event_record)(void *device, void *stream, void **event);
	int (*event_poll)(void *device, void *event);
	int (*event_wait)(void *device, void *event);
	void (*event_free)(void *device, void *event);

	/* A point in a stream that notes its time. 1 with the seconds once both are passed. */
	int (*stamp_record)(void *device, void *stream, void **stamp);
	int (*stamp_elapsed)(void *device, void *start, void *end, double *seconds);
	void (*stamp_free)(void *device, void *stamp);

	int (*memory_new)(void *device, size_t size, void **memory);
	/* Checks that the application's pointer is this much of the device's memory. */
	int (*memory_check)(void *device, void *memory, size_t size);
	int (*memory_free)(void *device, void *memory, size_t size);
	/* Where memory is a handle and not an address: a handle of its own for a part of it. */
	int (*part_new)(void *device, void *memory, size_t offset, size_t size, void **part);
	void (*part_free)(void *device, void *part);

	/* In place, *memory is the pages as device memory. Unpinning needs it back in any case. */
	int (*pin)(void *device, void *address, size_t size, enum pinning pinning, void **memory);
	/* This, memory_free and host_free may wait for all of the device's work. */
	int (*unpin)(void *device, void *address, void *memory, bool in_place);
	int (*classify)(void *device, const void *address, struct pointer_kind *kind);
	/* Pinned memory from the driver's allocator, under the calling thread's memory policy. */
	int (*host_new)(void *device, size_t size, bool is_write_combined, void **address);
	int (*host_free)(void *device, void *address);

	/* Address space that stays put while memory comes and goes, in multiples of the granule. */
	int (*space_granule)(void *device, size_t *granule);
	/* Fails where the driver refuses the calls below. */
	int (*space_probe)(void *device);
	int (*space_reserve)(void *device, size_t size, size_t span_size, void **address);
	int (*space_free)(void *device, void *address, size_t size);
	/* None of these waits for work that uses the span. A failure changes nothing. */
	int (*span_commit)(void *device, struct span *span);
	int (*span_decommit)(void *device, const struct span *span);
	/* Hands memory to a span of the same size, more cheaply than the two. */
	int (*span_move)(void *device, const struct span *from, struct span *to);
	/* Lets a peer reach it, until it is moved. */
	int (*span_share)(void *device, const struct span *span, void *peer);

	int (*l2_load)(void *device, void *stream, const char *address, size_t size, bool is_held);
	/* One at a time for each device. *window is NULL the first time, and undoing frees it. */
	int (*l2_hold)(void *device, void *stream, const char *address, size_t size, void **window);
	int (*l2_release)(void *device, void *stream, void *window);
	int (*managed_prefetch)(void *device, void *stream, const char *address, size_t size);
	int (*managed_advise)(void *device, const char *address, size_t size, bool read_mostly,
			      bool stays);
};

extern const struct backend host_backend, cuda_backend, opencl_backend;
