/* SPDX-License-Identifier: MIT */
#include "backends/host/copies.h"

#include <string.h>

#include "backends/host/stream.h"

static void run_copy(void *data)
{
	copy_by_cpu(data);
}

int host_stream_copy(void *device, void *stream, const struct copy *copy)
{
	return host_stream_call_with(stream, run_copy, copy, sizeof(*copy));
}

int host_stream_move(void *device, void *stream, const struct move *move)
{
	return host_stream_copy(device, stream,
				&(struct copy){ UPLOAD, move->to.memory, move->to.offset,
						(char *)move->from.memory + move->from.offset,
						move->size });
}

static void run_zero(void *data)
{
	const struct span *span = data;

	memset(span->address, 0, span->size);
}

int host_stream_zero(void *device, void *stream, void *address, size_t size)
{
	return host_stream_call_with(stream, run_zero, &(struct span){ address, size },
				     sizeof(struct span));
}

struct table {
	const struct piece *pieces;
	size_t count;
};

static void run_pieces(void *data)
{
	const struct table *table = data;

	for (const struct piece *piece = table->pieces; piece < table->pieces + table->count;
	     piece++)
		memcpy((void *)(uintptr_t)piece->to, (void *)(uintptr_t)piece->from, piece->size);
}

int host_stream_pieces(void *device, void *stream, const struct piece *pieces, size_t count)
{
	return host_stream_call_with(stream, run_pieces, &(struct table){ pieces, count },
				     sizeof(struct table));
}

static void *row_at(const struct strides *strides, uint64_t y, uint64_t z)
{
	return (void *)(uintptr_t)(strides->start + z * strides->plane + y * strides->row);
}

static void run_strided(void *data)
{
	const struct strided *block = data;

	for (uint64_t z = 0; z < block->depth; z++)
		for (uint64_t y = 0; y < block->height; y++)
			memcpy(row_at(&block->to, y, z), row_at(&block->from, y, z), block->width);
}

int host_stream_strided(void *device, void *stream, const struct strided *block)
{
	return host_stream_call_with(stream, run_strided, block, sizeof(*block));
}
