/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/route.h"

#include <stdio.h>

#include "lib/base/text.h"
#include "lib/map/topology/locality.h"

/* Estimates, used only to compare routes. */
#define UNKNOWN_LINK 16000000000
#define BETWEEN_NODES 20000000000
#define PEERS_MAX 8

static const double seconds_to_start[ROUTE_KINDS] = { 10e-6, 30e-6, 30e-6 };

const char *route_name(enum gputopo_route_kind kind)
{
	static const char *const names[] = { "direct", "relayed", "staged" };

	return names[kind];
}

static int64_t least(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static struct route over(const struct gputopo_path *path)
{
	bool is_known = path->bytes_per_second > 0;

	return (struct route){ true, .is_known = is_known,
			       .bytes_per_second =
				       is_known ? path->bytes_per_second : UNKNOWN_LINK };
}

static struct route in_series(struct route first, const struct route *second)
{
	first.bytes_per_second = least(first.bytes_per_second, second->bytes_per_second);
	first.is_known &= second->is_known;
	first.handicap = first.handicap ? first.handicap : second->handicap;
	return first;
}

static struct route to_memory(const struct gputopo_topology *topology, struct end a, struct end b)
{
	const struct gputopo_path path = path_between(topology, a, b);
	struct route route = over(&path);

	if (path.pcie == GPUTOPO_PCIE_SYS && !path.fabric) {
		route.bytes_per_second = least(route.bytes_per_second, BETWEEN_NODES);
		route.handicap = "it crosses from one NUMA node to another";
	}
	return route;
}

static bool has_nvswitch(struct end end)
{
	return end.pci && pci_find_link(end.pci, LINK_NVSWITCH, PCI_ADDRESS_NONE);
}

static bool is_full(struct end end, struct end other, const struct route_facts *facts)
{
	return facts->peers_of && accel_is_from(end.accel, PCI_VENDOR_NVIDIA) &&
	       !has_nvswitch(end) && facts->peers_of(end, other, facts->data) >= PEERS_MAX;
}

static const char *find_refusal(const struct gputopo_topology *topology, struct end from,
				struct end to, const struct gputopo_path *path,
				const struct route_facts *facts)
{
	const char *reason = facts->why_not ? facts->why_not(from, to, facts->data) : NULL;

	if (reason || from.id == to.id)
		return reason;
	if (topology->peers_are_off)
		return "the setting peer-to-peer is off";
	if (path->peer == GPUTOPO_PEER_BLOCKED)
		return path->reason;
	if (from.pci && to.pci && from.pci->vendor_id != to.pci->vendor_id &&
	    least(from.pci->vendor_id, to.pci->vendor_id) != UNKNOWN)
		return "they are of different vendors";
	if (is_full(from, to, facts) || is_full(to, from, facts))
		return "without NVSwitch a GPU has at most eight peers, and one of these has them";
	return NULL;
}

/* A host bridge passes peer traffic in small packets, and the link between sockets passes few. */
static void weigh_pcie(const struct gputopo_path *path, struct route *route)
{
	if (path->pcie == GPUTOPO_PCIE_SYS) {
		route->bytes_per_second = least(route->bytes_per_second, BETWEEN_NODES) / 2;
		route->handicap = "peer traffic crosses from one NUMA node to another";
	} else if (path->peer == GPUTOPO_PEER_REDIRECTED) {
		route->bytes_per_second /= 2;
		route->handicap = "ACS sends peer traffic up to the host bridge and back";
	} else if (path->pcie == GPUTOPO_PCIE_PHB || path->pcie == GPUTOPO_PCIE_NODE) {
		route->bytes_per_second = route->bytes_per_second / 6 * 5;
		route->handicap = "peer traffic crosses a host bridge";
	}
}

static struct route straight(const struct gputopo_topology *topology, struct end from,
			     struct end to, const struct route_facts *facts, bool needs_fabric)
{
	const struct gputopo_path path = path_between(topology, from, to);
	const char *refusal = find_refusal(topology, from, to, &path, facts);
	struct route route = over(&path);

	if (refusal)
		snprintf(route.refusal, sizeof(route.refusal), "%s", refusal);
	route.is_possible = !refusal && (path.fabric || !needs_fabric);
	if (needs_fabric && !path.fabric)
		route.refusal[0] = '\0';
	if (!path.fabric)
		weigh_pcie(&path, &route);
	return route;
}

static bool may_have_nvlinks(struct end end)
{
	return (accel_is_from(end.accel, PCI_VENDOR_NVIDIA) || accel_is_from(end.accel, UNKNOWN)) &&
	       end.accel->partition < 0;
}

bool route_lacks_nvlinks(const struct gputopo_topology *topology, struct end from, struct end to)
{
	return may_have_nvlinks(from) && may_have_nvlinks(to) && from.pci != to.pci &&
	       !topology_knows_nvlinks(topology);
}

static void find_relay(const struct gputopo_topology *topology, struct end from, struct end to,
		       const struct route_facts *facts, struct routes *routes)
{
	struct route *best = &routes->by_kind[GPUTOPO_ROUTE_RELAYED];
	const struct gputopo_accel *via;

	snprintf(best->refusal, sizeof(best->refusal),
		 route_lacks_nvlinks(topology, from, to) ?
			 "it is unknown whether another GPU has NVLink to both" :
			 "no other GPU has NVLink or XGMI to both");
	vector_foreach (via, &topology->accels) {
		struct route legs[2];

		if (!via->pci || via == from.accel || via == to.accel || from.accel == to.accel)
			continue;
		legs[0] = straight(topology, from, end_of_accel(via), facts, true);
		legs[1] = straight(topology, end_of_accel(via), to, facts, true);
		if (legs[0].is_possible && legs[1].is_possible) {
			legs[0] = in_series(legs[0], &legs[1]);
			legs[0].bytes_per_second = legs[0].bytes_per_second / 10 * 9;
			if (routes->via && legs[0].bytes_per_second <= best->bytes_per_second)
				continue;
			*best = legs[0];
			routes->via = via;
		} else if (!routes->via && (legs[0].is_possible || *legs[0].refusal) &&
			   (legs[1].is_possible || *legs[1].refusal)) {
			snprintf(best->refusal, sizeof(best->refusal), "through %s, %.160s",
				 via->id, legs[legs[0].is_possible].refusal);
		}
	}
}

/* At the destination, since a write to another node is cheaper than a read from it. */
static void find_staging(const struct gputopo_topology *topology, struct end from, struct end to,
			 struct routes *routes)
{
	struct route *staged = &routes->by_kind[GPUTOPO_ROUTE_STAGED];
	int node =
		locality_nearest_memory(topology, to.node == UNKNOWN ? from.node : to.node, NULL);
	const struct end memory = { .node = node, .is_node = true };
	const struct route up = to_memory(topology, memory, to);

	*staged = in_series(to_memory(topology, from, memory), &up);
	staged->bytes_per_second = staged->bytes_per_second / 5 * 4;
	routes->node = node;
}

struct routes routes_between(const struct gputopo_topology *topology, struct end from,
			     struct end to, const struct route_facts *facts)
{
	struct routes routes = { .node = UNKNOWN };

	if (from.is_node || to.is_node) {
		routes.by_kind[GPUTOPO_ROUTE_DIRECT] = to_memory(topology, from, to);
		return routes;
	}
	routes.by_kind[GPUTOPO_ROUTE_DIRECT] = straight(topology, from, to, facts, false);
	if (from.id == to.id && routes.by_kind[GPUTOPO_ROUTE_DIRECT].is_possible)
		return routes;
	find_relay(topology, from, to, facts, &routes);
	find_staging(topology, from, to, &routes);
	/* A guess cannot be weighed against a figure, so it is taken to be as good. */
	for (struct route *route = routes.by_kind; route < routes.by_kind + GPUTOPO_ROUTE_STAGED;
	     route++)
		if (!route->is_known && !route->handicap &&
		    route->bytes_per_second < routes.by_kind[GPUTOPO_ROUTE_STAGED].bytes_per_second)
			route->bytes_per_second =
				routes.by_kind[GPUTOPO_ROUTE_STAGED].bytes_per_second;
	return routes;
}

static double seconds_for(const struct routes *routes, enum gputopo_route_kind kind, size_t size)
{
	return seconds_to_start[kind] +
	       (double)size / (double)(routes->by_kind[kind].bytes_per_second + 1);
}

enum gputopo_route_kind routes_choose(const struct routes *routes, size_t size)
{
	enum gputopo_route_kind best = GPUTOPO_ROUTE_DIRECT;

	for (enum gputopo_route_kind kind = GPUTOPO_ROUTE_RELAYED; kind < ROUTE_KINDS; kind++)
		if (routes->by_kind[kind].is_possible &&
		    (!routes->by_kind[best].is_possible ||
		     seconds_for(routes, kind, size) < seconds_for(routes, best, size)))
			best = kind;
	return best;
}

void routes_explain(const struct routes *routes, enum gputopo_route_kind kind, size_t size,
		    char text[ROUTE_REASON_MAX])
{
	const struct route *route = &routes->by_kind[kind];

	if (route->is_possible)
		snprintf(text, ROUTE_REASON_MAX, "it would be slower for %s%s%s", SIZE_TEXT(size),
			 route->handicap ? ", since " : "", route->handicap ? route->handicap : "");
	else
		snprintf(text, ROUTE_REASON_MAX, "%s", route->refusal);
}
