/* SPDX-License-Identifier: MIT */
/* The CPU as an accelerator, whose memory is a NUMA node's. */
#include <sys/mman.h>

#include "backends/host/copies.h"
#include "backends/host/packing.h"
#include "backends/host/stamps.h"
#include "backends/host/stream.h"
#include "lib/base/error.h"
#include "lib/base/pages.h"
#include "lib/base/text.h"
#include "sysfs-probe/headroom.h"

#define CACHE_LINE 64

struct host_device {
	int node;
};

static int count(int *devices)
{
	*devices = 1;
	return 0;
}

static int locate(int index, pci_address *address)
{
	*address = PCI_ADDRESS_NONE;
	return 0;
}

static int open_device(int index, int node, void **device)
{
	struct host_device *host = malloc(sizeof(*host));

	if (!host)
		return error_no_memory();
	host->node = node;
	*device = host;
	return 0;
}

static int free_memory(void *device, size_t *bytes)
{
	size_t room = headroom_now().bytes;

	if (room == SIZE_MAX && error_check_descriptors() < 0)
		return error_set(-EMFILE, "cannot tell how much memory is free: %s",
				 error_message());
	if (room == SIZE_MAX)
		return error_set(-ENODATA, "cannot tell how much memory is free: mount /proc");
	*bytes = room;
	return 0;
}

static int get_traits(void *device, struct traits *traits)
{
	*traits = (struct traits){ CACHE_LINE, SIZE_MAX, .is_unified = true, .maps_host = true };
	return 0;
}

static void stream_free(void *device, void *stream, bool adopted)
{
	host_stream_free(device, stream);
}

/* Touched at once, or the next request would be granted the same room. */
static int memory_new(void *device, size_t size, void **memory)
{
	const struct host_device *host = device;
	const size_t unit = pages_touch_unit(size, huge_page_size());
	int r = headroom_claim(size);

	if (r < 0)
		return r;
	r = pages_map(size, host->node, memory);
	for (size_t at = 0; r == 0 && at < size; at += unit)
		pages_touch((char *)*memory + at, round_up(min_size(unit, size - at), page_size()));
	headroom_settle(size);
	return r;
}

/* Any memory is the CPU's. */
static int memory_check(void *device, void *memory, size_t size)
{
	return 0;
}

static int unmap(void *device, void *address, size_t size)
{
	pages_unmap(address, size);
	return 0;
}

static int space_granule(void *device, size_t *granule)
{
	*granule = page_size();
	return 0;
}

static int space_reserve(void *device, size_t size, size_t span_size, void **address)
{
	const struct host_device *host = device;

	return pages_map_sparse(size, span_size, host->node, address);
}

/* Other spans stay accessible, since a mapping for each would exhaust vm.max_map_count. */
static int protect(const struct span *span, int protection)
{
	if (span->is_allocation && mprotect(span->address, span->size, protection) < 0)
		return error_set(-ENOMEM, "cannot change the access to %s: %s",
				 SIZE_TEXT(span->size), strerror(errno));
	return 0;
}

/* Its pages come when they are touched. */
static int span_commit(void *device, struct span *span)
{
	return protect(span, PROT_READ | PROT_WRITE);
}

static int span_decommit(void *device, const struct span *span)
{
	int r = protect(span, PROT_NONE);

	if (r == 0 && (r = pages_discard(span->address, span->size)) < 0)
		protect(span, PROT_READ | PROT_WRITE);
	return r;
}

const struct backend host_backend = {
	.name = "host",
	.api = API_HOST,
	.knows_addresses = true,
	.knows_when_idle = true,
	.has_kernels = true,
	.has_spaces = true,
	.is_cpu = true,
	.spans_devices = true,
	.count = count,
	.locate = locate,
	.open = open_device,
	.close = free,
	.traits = get_traits,
	.free_memory = free_memory,
	.stream_new = host_stream_new,
	.stream_free = stream_free,
	.stream_idle = host_stream_idle,
	.stream_finish = host_stream_finish,
	.stream_wait = host_stream_wait,
	.stream_call = host_stream_call,
	.stream_copy = host_stream_copy,
	.stream_move = host_stream_move,
	.stream_zero = host_stream_zero,
	.stream_pieces = host_stream_pieces,
	.stream_strided = host_stream_strided,
	.packs = true,
	.packing_load = host_packing_load,
	.stream_pack = host_stream_pack,
	.stream_unpack = host_stream_unpack,
	.stream_hash = host_stream_hash,
	.event_record = host_event_record,
	.event_poll = host_event_poll,
	.event_wait = host_event_wait,
	.event_free = host_event_free,
	.stamp_record = host_stamp_record,
	.stamp_elapsed = host_stamp_elapsed,
	.stamp_free = host_stamp_free,
	.memory_new = memory_new,
	.memory_check = memory_check,
	.memory_free = unmap,
	.space_granule = space_granule,
	.space_reserve = space_reserve,
	.space_free = unmap,
	.span_commit = span_commit,
	.span_decommit = span_decommit,
};
