/* SPDX-License-Identifier: MIT */
/* Which way a copy between two GPUs should go, and why not another. */
#pragma once

#include "lib/map/topology/path.h"

#define ROUTE_KINDS (GPUTOPO_ROUTE_STAGED + 1)
#define ROUTE_REASON_MAX 200

/* What only a running process knows. Either function may be NULL. */
struct route_facts {
	/* Why it may not copy straight from one to the other, or NULL. */
	const char *(*why_not)(struct end from, struct end to, void *data);
	/* The GPUs that one has as peers, but for the other. */
	size_t (*peers_of)(struct end end, struct end other, void *data);
	void *data;
};

struct routes {
	struct route {
		bool is_possible;
		char refusal[ROUTE_REASON_MAX];
		const char *handicap; /* what slows it, or NULL */
		int64_t bytes_per_second; /* expected; a guess unless is_known */
		bool is_known;
	} by_kind[ROUTE_KINDS];
	const struct gputopo_accel *via; /* for a relay */
	int node; /* for staging */
};

/* One of the ends may be a NUMA node, which stands for pinned memory there. */
struct routes routes_between(const struct gputopo_topology *topology, struct end from,
			     struct end to, const struct route_facts *facts);

/* Whether NVLinks that no source describes could change the route. */
bool route_lacks_nvlinks(const struct gputopo_topology *topology, struct end from, struct end to);

/* The quickest for that size. */
enum gputopo_route_kind routes_choose(const struct routes *routes, size_t size);

/* Why that kind is not the one chosen. */
void routes_explain(const struct routes *routes, enum gputopo_route_kind kind, size_t size,
		    char text[ROUTE_REASON_MAX]);

/* "direct", and so on. */
const char *route_name(enum gputopo_route_kind kind);
