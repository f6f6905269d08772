/* SPDX-License-Identifier: MIT */
/* Follows several strides at once, in whatever order their accesses come. */
#pragma once

#include "lib/mover/predict/access.h"

#define STREAMS_MAX 12

struct streams {
	struct stream {
		struct access last;
		size_t stride; /* modulo the size of a size_t */
		uint64_t hits, used_at;
	} all[STREAMS_MAX];
	size_t current;
	uint64_t now;
	int trust;
};

void streams_observe(struct streams *streams, const struct access *access);

/* The one that the last access continued; NULL unless it is confident. */
const struct stream *streams_current(const struct streams *streams);
