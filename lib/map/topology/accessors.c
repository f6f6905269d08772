/* SPDX-License-Identifier: MIT */
/* The public view of the model. */
#include "lib/base/error.h"
#include "lib/map/topology/bridges.h"
#include "lib/map/topology/path.h"

#define NUMBER_OF(object, number) ((object) ? known(number, __func__) : error_null_argument())

static int known(int number, const char *function)
{
	return number < 0 ? error_set(-ENODATA, "%s: this machine does not say", function) : number;
}

static int check_link(const void *object, enum gputopo_link_property property)
{
	if (object && (unsigned int)property < LINK_PROPERTIES)
		return 0;
	return error_set(-EINVAL, "the device is NULL, or there is no link property %d",
			 (int)property);
}

const struct gputopo_node *gputopo_topology_get_node(const struct gputopo_topology *topology,
						     size_t index)
{
	return topology ? vector_at(&topology->nodes, index) : NULL;
}

const struct gputopo_core *gputopo_topology_get_core(const struct gputopo_topology *topology,
						     size_t index)
{
	return topology ? vector_at(&topology->cores, index) : NULL;
}

const struct gputopo_pci *gputopo_topology_get_pci(const struct gputopo_topology *topology,
						   size_t index)
{
	return topology ? vector_at(&topology->functions, index) : NULL;
}

const struct gputopo_accel *gputopo_topology_get_accel(const struct gputopo_topology *topology,
						       size_t index)
{
	return topology ? vector_at(&topology->accels, index) : NULL;
}

const struct gputopo_nic *gputopo_topology_get_nic(const struct gputopo_topology *topology,
						   size_t index)
{
	return topology ? vector_at(&topology->nics, index) : NULL;
}

int gputopo_node_get_id(const struct gputopo_node *node)
{
	return NUMBER_OF(node, node->id);
}

const char *gputopo_node_get_cpus(const struct gputopo_node *node)
{
	return node ? node->cpu_list : NULL;
}

int gputopo_node_get_package(const struct gputopo_node *node)
{
	return NUMBER_OF(node, node->package);
}

int64_t gputopo_node_get_memory(const struct gputopo_node *node)
{
	return node && node->memory >= 0 ? node->memory : NUMBER_OF(node, UNKNOWN);
}

int gputopo_node_get_distance(const struct gputopo_node *node, const struct gputopo_node *to)
{
	return NUMBER_OF(node && to, node_distance(node, to));
}

const char *gputopo_core_get_cpus(const struct gputopo_core *core)
{
	return core ? core->cpu_list : NULL;
}

int gputopo_core_get_package(const struct gputopo_core *core)
{
	return NUMBER_OF(core, core->package);
}

int gputopo_core_get_numa_node(const struct gputopo_core *core)
{
	return NUMBER_OF(core, core->numa_node);
}

const char *gputopo_pci_get_address(const struct gputopo_pci *pci)
{
	return pci ? pci->address_text : NULL;
}

const char *gputopo_pci_get_root(const struct gputopo_pci *pci)
{
	return pci ? pci->root : NULL;
}

const struct gputopo_pci *gputopo_pci_get_parent(const struct gputopo_pci *pci)
{
	return pci ? pci->parent : NULL;
}

int gputopo_pci_get_class(const struct gputopo_pci *pci)
{
	return NUMBER_OF(pci, pci->class_code);
}

int gputopo_pci_get_vendor_id(const struct gputopo_pci *pci)
{
	return NUMBER_OF(pci, pci->vendor_id);
}

int gputopo_pci_get_device_id(const struct gputopo_pci *pci)
{
	return NUMBER_OF(pci, pci->device_id);
}

const char *gputopo_pci_get_model(const struct gputopo_pci *pci)
{
	return pci ? pci->model : NULL;
}

const char *gputopo_pci_get_driver(const struct gputopo_pci *pci)
{
	return pci ? pci->driver : NULL;
}

int gputopo_pci_get_numa_node(const struct gputopo_pci *pci)
{
	return NUMBER_OF(pci, pci->numa_node);
}

int gputopo_pci_get_link(const struct gputopo_pci *pci, enum gputopo_link_property property)
{
	return check_link(pci, property) < 0 ? -EINVAL : known(pci->link[property], __func__);
}

const char *gputopo_accel_get_id(const struct gputopo_accel *accel)
{
	return accel ? accel->id : NULL;
}

int gputopo_accel_get_type(const struct gputopo_accel *accel)
{
	return NUMBER_OF(accel, (int)accel->type);
}

int gputopo_accel_get_partition(const struct gputopo_accel *accel)
{
	return NUMBER_OF(accel, accel->partition);
}

int gputopo_accel_get_link(const struct gputopo_accel *accel, enum gputopo_link_property property)
{
	if (check_link(accel, property) < 0)
		return -EINVAL;
	return known(accel->pci ? pci_link_in_slot(accel->pci->slot, property) : UNKNOWN, __func__);
}

const struct gputopo_pci *gputopo_accel_get_pci(const struct gputopo_accel *accel)
{
	return accel ? accel->pci : NULL;
}

int gputopo_accel_get_numa_node(const struct gputopo_accel *accel)
{
	return NUMBER_OF(accel, accel->numa_node);
}

const char *gputopo_accel_get_cpus(const struct gputopo_accel *accel)
{
	return accel ? accel->cpu_list : NULL;
}

const char *gputopo_accel_get_device_file(const struct gputopo_accel *accel, size_t index)
{
	return accel ? vector_at(&accel->descriptors[SOURCE_LOADED].device_files, index) : NULL;
}

const struct gputopo_nic *gputopo_accel_get_nic(const struct gputopo_accel *accel, size_t index)
{
	const struct gputopo_nic *nic;
	struct nic_walk walk;

	if (!accel)
		return NULL;
	walk = nearest_nics(accel);
	while ((nic = nic_walk_next(&walk)) && index)
		index--;
	return nic;
}

const char *gputopo_nic_get_id(const struct gputopo_nic *nic)
{
	return nic ? nic->id : NULL;
}

const char *gputopo_nic_get_name(const struct gputopo_nic *nic)
{
	return nic ? nic->name : NULL;
}

const struct gputopo_pci *gputopo_nic_get_pci(const struct gputopo_nic *nic)
{
	return nic ? nic->pci : NULL;
}

int gputopo_nic_get_numa_node(const struct gputopo_nic *nic)
{
	return NUMBER_OF(nic, nic->numa_node);
}
