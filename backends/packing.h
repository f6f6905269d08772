/* SPDX-License-Identifier: MIT */
/*
 * Packing: lossless compression that a device undoes at about its memory's rate.
 *
 * Any bytes can be packed. bf16 weights shrink to about 0.68, fp32 to 0.84, fp16 to 0.87 and zeros
 * to 0.002. Other data grows by at most 0.2% and one tile. The packed form is one run of bytes that
 * holds no address, so it may be copied anywhere, and the CPU and every back end read each other's.
 * Two packings of the same bytes have the same size, but may hold their tiles in different orders.
 *
 * The packed form is trusted and has no version, so it must never come from a file. It does not
 * record the plain size, which its owner keeps.
 *
 * Addresses are those that the device uses, or for the cpu_ functions the process's. They are
 * aligned to 16 bytes, and the plain bytes do not overlap the packed ones. The kernels include this
 * file too.
 */
#pragma once

#include <stdint.h>

/* Tiles of this many plain bytes are packed and unpacked independently. The last may be short. */
#define PACKING_TILE 4096
#define PACKING_SIZE_MAX ((uint64_t)8 << 30)
#define PACKING_SAMPLES 32

/* What is reported as the packed size when there is no packed form. */
#define NOT_PACKED 0

struct packing {
	uint64_t plain, size; /* the size is any number of bytes up to PACKING_SIZE_MAX */
	/*
	 * The device's own memory, of at least packed_size_least() bytes. Nothing is written past
	 * the capacity, and what does not fit is NOT_PACKED. packed_size_bound() always fits.
	 */
	uint64_t packed, capacity;
	/*
	 * Where the packed size goes, as a uint64_t aligned to 8 bytes. In pinned host memory, the
	 * host may read it once a later event of the stream is complete.
	 */
	uint64_t result;
	/*
	 * If this is 1, PACKING_SAMPLES tiles from all over the bytes are tried first. Unless they
	 * shrink by 3%, the rest is not even read, and the result is NOT_PACKED.
	 */
	uint64_t may_give_up;
};

/* Asks for the plain bytes from offset to offset + size, which lie within what was packed. */
struct unpacking {
	uint64_t packed;
	uint64_t offset, size; /* the offset is a multiple of PACKING_TILE; the size need not be */
	uint64_t plain; /* where the byte at that offset goes; exactly size bytes are written */
};

/* The packed form is this header, an entry for each tile, and then the tiles' words. */
struct packed_header {
	uint32_t words; /* that the tiles take */
	uint32_t padding;
	uint32_t saved[PACKING_SAMPLES]; /* the words by which each sample shrank */
};

#define PACKING_TILES(size) (((size) + PACKING_TILE - 1) / PACKING_TILE)
#define PACKED_INDEX_SIZE(size) \
	(sizeof(struct packed_header) + PACKING_TILES(size) * sizeof(uint64_t))

#ifndef __CUDA_ARCH__

/* The packed size of that many zeros. */
static inline uint64_t packed_size_least(uint64_t size)
{
	return PACKED_INDEX_SIZE(size);
}

static inline uint64_t packed_size_bound(uint64_t size)
{
	return PACKED_INDEX_SIZE(size) + PACKING_TILES(size) * PACKING_TILE;
}

/* These fail with -EINVAL for a request that breaks the rules above. Back ends call them. */
int packing_check(const struct packing *packing);
int unpacking_check(const struct unpacking *unpacking);

/*
 * Packs on the CPU, in three steps. After the first, any threads pack ranges of tiles, in any order
 * and each tile once. When all have finished, the last step writes the result.
 */
void cpu_pack_begin(const struct packing *packing);
void cpu_pack_tiles(const struct packing *packing, uint64_t first, uint64_t count);
void cpu_pack_end(const struct packing *packing);

/* Unpacks on the calling thread. Any number of threads may read one packed form at once. */
void cpu_unpack(const struct unpacking *unpacking);

#endif
