/* SPDX-License-Identifier: MIT */
#include "tools/snapshot.h"

#include "tools/json.h"

#define SNAPSHOT_FORMAT 1

static json_t *speed_json(const struct gputopo_pci *pci, enum gputopo_link_property property)
{
	int speed = gputopo_pci_get_link(pci, property);

	if (speed < 0)
		return json_null();
	return speed % 1000 ? json_real(speed / 1000.0) : json_integer(speed / 1000);
}

static json_t *link_json(const struct gputopo_pci *pci)
{
	if (!pci)
		return json_null();
	return json_pack("{so so so so}", "gts", speed_json(pci, GPUTOPO_LINK_SPEED), "width",
			 json_count_or_null(gputopo_pci_get_link(pci, GPUTOPO_LINK_WIDTH)),
			 "max_gts", speed_json(pci, GPUTOPO_LINK_MAX_SPEED), "max_width",
			 json_count_or_null(gputopo_pci_get_link(pci, GPUTOPO_LINK_MAX_WIDTH)));
}

static json_t *hex_json(int number)
{
	return number < 0 ? json_null() : json_sprintf("%04x", (unsigned int)number);
}

static json_t *node_json(const struct gputopo_topology *topology, const struct gputopo_node *node)
{
	json_t *distances = json_array();
	const struct gputopo_node *other;

	gputopo_foreach (node, topology, other)
		json_push(&distances, json_count_or_null(gputopo_node_get_distance(node, other)));
	return json_pack("{si ss so so}", "id", gputopo_node_get_id(node), "cpus",
			 gputopo_node_get_cpus(node), "memory_bytes",
			 json_count_or_null(gputopo_node_get_memory(node)), "distances", distances);
}

static json_t *core_json(const struct gputopo_core *core)
{
	return json_pack("{ss so so}", "cpus", gputopo_core_get_cpus(core), "package",
			 json_count_or_null(gputopo_core_get_package(core)), "numa_node",
			 json_count_or_null(gputopo_core_get_numa_node(core)));
}

static json_t *pci_json(const struct gputopo_pci *pci)
{
	return json_pack(
		"{ss ss? ss? so so so ss? ss? so so}", "address", gputopo_pci_get_address(pci),
		"parent", gputopo_pci_get_address(gputopo_pci_get_parent(pci)), "root",
		gputopo_pci_get_root(pci), "class", hex_json(gputopo_pci_get_class(pci)),
		"vendor_id", hex_json(gputopo_pci_get_vendor_id(pci)), "device_id",
		hex_json(gputopo_pci_get_device_id(pci)), "model", gputopo_pci_get_model(pci),
		"driver", gputopo_pci_get_driver(pci), "numa_node",
		json_count_or_null(gputopo_pci_get_numa_node(pci)), "link", link_json(pci));
}

static json_t *accel_json(const struct gputopo_accel *accel)
{
	const struct gputopo_pci *pci = gputopo_accel_get_pci(accel);
	json_t *files = json_array();
	const char *file;

	for (size_t i = 0; (file = gputopo_accel_get_device_file(accel, i)); i++)
		json_push(&files, json_string(file));
	return json_pack(
		"{ss ss ss? ss? sn so ss? so so}", "id", gputopo_accel_get_id(accel), "type",
		gputopo_accel_get_type(accel) == GPUTOPO_ACCEL_CPU ? "cpu" : "gpu", "name",
		gputopo_accel_get_name(accel), "pci", gputopo_pci_get_address(pci), "partition",
		"numa_node", json_count_or_null(gputopo_accel_get_numa_node(accel)), "cpus",
		gputopo_accel_get_cpus(accel), "link", link_json(pci), "device_files", files);
}

static json_t *nic_json(const struct gputopo_nic *nic)
{
	const struct gputopo_pci *pci = gputopo_nic_get_pci(nic);

	return json_pack("{ss ss? ss so}", "id", gputopo_nic_get_id(nic), "name",
			 gputopo_nic_get_name(nic), "pci", gputopo_pci_get_address(pci),
			 "numa_node", json_count_or_null(gputopo_pci_get_numa_node(pci)));
}

int snapshot_print(const struct gputopo_topology *topology)
{
	json_t *nodes = json_array(), *accels = json_array(), *nics = json_array();
	json_t *functions = json_array(), *cores = json_array();
	const struct gputopo_node *node;
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;
	const struct gputopo_pci *pci;
	const struct gputopo_core *core;

	gputopo_foreach (node, topology, node)
		json_push(&nodes, node_json(topology, node));
	gputopo_foreach (accel, topology, accel)
		json_push(&accels, accel_json(accel));
	gputopo_foreach (nic, topology, nic)
		json_push(&nics, nic_json(nic));
	gputopo_foreach (pci, topology, pci)
		json_push(&functions, pci_json(pci));
	gputopo_foreach (core, topology, core)
		json_push(&cores, core_json(core));
	return json_print(json_pack("{si so so so so so}", "format", SNAPSHOT_FORMAT, "numa_nodes",
				    nodes, "accelerators", accels, "nics", nics, "pci", functions,
				    "cores", cores));
}
