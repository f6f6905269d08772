/* SPDX-License-Identifier: MIT */
/* Learns from accesses, and says which will come next. It is pure, and its size is fixed. */
#pragma once

#include "lib/mover/predict/repeats.h"
#include "lib/mover/predict/shifts.h"
#include "lib/mover/predict/streams.h"

struct predictor {
	struct repeats repeats;
	struct shifts shifts;
	struct streams streams;
};

/* Gives every hunch the benefit of the doubt. A new predictor is all zeros, and then this. */
void predictor_reconsider(struct predictor *predictor);

void predictor_observe(struct predictor *predictor, const struct access *access);

/* What is predicted of that region from now on has NULL for it. */
void predictor_forget(struct predictor *predictor, const void *region);

/* The patterns that it is confident of, as enum gputopo_pattern's bits. */
unsigned int predictor_patterns(const struct predictor *predictor);

/* Whether it knows the order of all the accesses, and not just of one stream's. */
bool predictor_knows_order(const struct predictor *predictor);

/* From 1 on. It may lie outside its region. False if there is no telling. */
bool predictor_ahead(const struct predictor *predictor, size_t steps, struct access *access);
