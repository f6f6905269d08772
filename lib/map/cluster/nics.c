/* SPDX-License-Identifier: MIT */
#include "lib/map/cluster/nics.h"

#include "lib/base/error.h"
#include "lib/base/text.h"

#define CLASS_INFINIBAND 0x0207
#define CLASS_FABRIC 0x0208
#define VENDOR_CRAY 0x17db

bool nic_is_rdma(const struct gputopo_nic *nic)
{
	const struct gputopo_pci *pci = nic->pci;

	if (!pci || pci->port.is_rdma > 0)
		return pci;
	/* EFA and Slingshot call themselves Ethernet. */
	return pci->class_code == CLASS_INFINIBAND || pci->class_code == CLASS_FABRIC ||
	       pci->vendor_id == VENDOR_CRAY ||
	       (pci->vendor_id == PCI_VENDOR_AMAZON && pci->device_id >> 4 == 0xefa);
}

bool nic_is_listed(const struct gputopo_nic *nic, const char *list)
{
	return text_lists(list, nic->id) || text_lists(list, nic->name) ||
	       (nic->pci && text_lists(list, nic->pci->address_text));
}

static bool works(const struct gputopo_topology *topology, const struct gputopo_nic *nic,
		  const char *excluded)
{
	if (nic->pci && topology->drivers_known && !nic->pci->driver && !nic->name)
		return false;
	return nic_port(nic).is_up && !nic_is_listed(nic, excluded);
}

int nics_find_fast(const struct gputopo_topology *topology, const char *excluded,
		   struct vector *fast)
{
	struct gputopo_nic *nic;
	bool has_rdma = false;
	int64_t fastest = 0;
	int r = 0;

	vector_foreach (nic, &topology->nics)
		has_rdma |= works(topology, nic, excluded) && nic_is_rdma(nic);
	vector_foreach (nic, &topology->nics)
		if (works(topology, nic, excluded) && nic_is_rdma(nic) == has_rdma &&
		    nic_port(nic).bytes_per_second > fastest)
			fastest = nic_port(nic).bytes_per_second;
	vector_foreach (nic, &topology->nics)
		if (r == 0 && works(topology, nic, excluded) && nic_is_rdma(nic) == has_rdma &&
		    (nic_port(nic).bytes_per_second < 0 ||
		     nic_port(nic).bytes_per_second > fastest / 4))
			r = vector_push(fast, nic);
	return r;
}

/* The index of the least used of the end's nearest, and how many those are. */
static size_t choose(const struct gputopo_topology *topology, const struct vector *fast,
		     const size_t *uses, struct end end, size_t *equals)
{
	const struct gputopo_nic *nic;
	size_t best = 0;
	int nearest = INT_MAX;

	vector_foreach (nic, fast) {
		int distance = path_distance(topology, end, end_of_nic(nic));

		if (distance < nearest)
			*equals = 0;
		if (distance < nearest || (distance == nearest && uses[nic_index] < uses[best]))
			best = nic_index;
		nearest = distance < nearest ? distance : nearest;
		*equals += distance == nearest;
	}
	return best;
}

int nics_spread(const struct gputopo_topology *topology, const struct vector *fast,
		const struct end *ends, size_t count, const struct gputopo_nic **chosen)
{
	AUTO_FREE size_t *uses = calloc(fast->count + count + 1, sizeof(*uses));
	size_t *equals, ignored = 0;

	if (!uses)
		return error_no_memory();
	equals = uses + fast->count;
	for (size_t i = 0; i < count; i++) {
		chosen[i] = NULL;
		choose(topology, fast, uses, ends[i], &equals[i]);
	}
	/* Ends with the fewest candidates choose first. */
	for (size_t choices = 1; choices <= fast->count; choices++) {
		for (size_t i = 0; i < count; i++) {
			size_t best;

			if (equals[i] != choices)
				continue;
			best = choose(topology, fast, uses, ends[i], &ignored);
			chosen[i] = fast->items[best];
			uses[best]++;
		}
	}
	return 0;
}
