/* SPDX-License-Identifier: MIT */
/* The arithmetic of k-means, which the CPU and the GPU share so that they agree to the bit. */
#pragma once

#include <stdint.h>

#define CLUSTERS 8
#define DIMENSIONS_MAX 256

#ifdef __CUDA__
#define SHARED __attribute__((device)) static inline
#else
#define SHARED static inline
#endif

/* What a tile's points are compared with. */
struct model {
	uint32_t dimensions;
	float scale; /* makes integers of coordinates, whose sums do not depend on their order */
	float centres[CLUSTERS * DIMENSIONS_MAX];
};

/* For each cluster, the sums of its points' coordinates and then their number. */
#define TALLY_SIZE(dimensions) (CLUSTERS * ((dimensions) + 1))

SHARED uint32_t nearest_cluster(const struct model *model, const float *point)
{
	uint32_t nearest = 0;
	float least = 0;

	for (uint32_t cluster = 0; cluster < CLUSTERS; cluster++) {
		float distance = 0;

		for (uint32_t i = 0; i < model->dimensions; i++) {
			float gap = point[i] - model->centres[cluster * model->dimensions + i];

			distance += gap * gap;
		}
		if (cluster == 0 || distance < least) {
			nearest = cluster;
			least = distance;
		}
	}
	return nearest;
}

SHARED void tally_point(const struct model *model, const float *point, int64_t *tally)
{
	tally += (uint64_t)nearest_cluster(model, point) * (model->dimensions + 1);
	for (uint32_t i = 0; i <= model->dimensions; i++) {
		int64_t amount = i < model->dimensions ? (int64_t)(point[i] * model->scale) : 1;
#ifdef __CUDA__
		__atomic_fetch_add(&tally[i], amount, __ATOMIC_RELAXED);
#else
		tally[i] += amount;
#endif
	}
}
