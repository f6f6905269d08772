/* SPDX-License-Identifier: MIT */
/* Which NICs carry a job's traffic, and which of those each GPU should use. */
#pragma once

#include "lib/map/topology/path.h"

bool nic_is_rdma(const struct gputopo_nic *nic);

/*
 * Those that are not down or excluded, that have RDMA if any does, and that are more than a quarter
 * as fast as the fastest. The caller frees the vector's items array.
 */
int nics_find_fast(const struct gputopo_topology *topology, const char *excluded,
		   struct vector *fast);

/* Gives each end one of its nearest, or NULL if there is none, spreading them over equals. */
int nics_spread(const struct gputopo_topology *topology, const struct vector *fast,
		const struct end *ends, size_t count, const struct gputopo_nic **chosen);

/* By its id, its name or its PCI address. */
bool nic_is_listed(const struct gputopo_nic *nic, const char *list);
