/* SPDX-License-Identifier: MIT */
/* gpu-topo show: the machine as tables. */
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "tools/commands.h"
#include "tools/snapshot.h"
#include "tools/table.h"

static void link_cell(struct table *table, const struct gputopo_pci *pci)
{
	int speed = gputopo_pci_get_link(pci, GPUTOPO_LINK_SPEED);
	int width = gputopo_pci_get_link(pci, GPUTOPO_LINK_WIDTH);
	int max_speed = gputopo_pci_get_link(pci, GPUTOPO_LINK_MAX_SPEED);
	int max_width = gputopo_pci_get_link(pci, GPUTOPO_LINK_MAX_WIDTH);

	if (speed < 0 || width < 0)
		table_text(table, NULL);
	else if (max_speed > 0 && max_width > 0 && (speed < max_speed || width < max_width))
		table_cell(table, "%g GT/s x%d (max %g x%d)", speed / 1000.0, width,
			   max_speed / 1000.0, max_width);
	else
		table_cell(table, "%g GT/s x%d", speed / 1000.0, width);
}

/* Without the hardware database, the ids that lspci would show. */
static void model_cell(struct table *table, const struct gputopo_pci *pci)
{
	int vendor = gputopo_pci_get_vendor_id(pci), device = gputopo_pci_get_device_id(pci);

	if (gputopo_pci_get_model(pci) || vendor < 0 || device < 0)
		table_text(table, gputopo_pci_get_model(pci));
	else
		table_cell(table, "%04x:%04x", (unsigned int)vendor, (unsigned int)device);
}

static int print_accels(const struct gputopo_topology *topology)
{
	struct table table = table_new((const char *[]){ "ACCELERATOR", "PCI", "NODE", "CPUS",
							 "LINK", "DRIVER", "MODEL", NULL });
	const struct gputopo_accel *accel;

	gputopo_foreach (accel, topology, accel) {
		const struct gputopo_pci *pci = gputopo_accel_get_pci(accel);

		table_row(&table, NULL);
		table_text(&table, gputopo_accel_get_id(accel));
		table_text(&table, gputopo_pci_get_address(pci));
		table_number(&table, gputopo_accel_get_numa_node(accel));
		table_text(&table, gputopo_accel_get_cpus(accel));
		link_cell(&table, pci);
		table_text(&table, gputopo_pci_get_driver(pci));
		if (pci)
			model_cell(&table, pci);
		else
			table_text(&table, gputopo_accel_get_name(accel));
	}
	return table_print(&table, "No accelerators.");
}

static int print_nics(const struct gputopo_topology *topology)
{
	struct table table = table_new(
		(const char *[]){ "NIC", "NAME", "PCI", "NODE", "LINK", "DRIVER", "MODEL", NULL });
	const struct gputopo_nic *nic;

	gputopo_foreach (nic, topology, nic) {
		const struct gputopo_pci *pci = gputopo_nic_get_pci(nic);

		table_row(&table, NULL);
		table_text(&table, gputopo_nic_get_id(nic));
		table_text(&table, gputopo_nic_get_name(nic));
		table_text(&table, gputopo_pci_get_address(pci));
		table_number(&table, gputopo_pci_get_numa_node(pci));
		link_cell(&table, pci);
		table_text(&table, gputopo_pci_get_driver(pci));
		model_cell(&table, pci);
	}
	return table_print(&table, "No NICs on the PCI bus.");
}

static int print_nodes(const struct gputopo_topology *topology)
{
	struct table table = table_new((const char *[]){ "NODE", "CPUS", "CORES", "MEMORY", NULL });
	const struct gputopo_node *node;

	gputopo_foreach (node, topology, node) {
		int64_t memory = gputopo_node_get_memory(node);
		const struct gputopo_core *core;
		int cores = 0;

		gputopo_foreach (core, topology, core)
			cores += gputopo_core_get_numa_node(core) == gputopo_node_get_id(node);
		table_row(&table, NULL);
		table_number(&table, gputopo_node_get_id(node));
		table_text(&table, gputopo_node_get_cpus(node));
		table_number(&table, cores);
		table_text(&table, memory < 0 ? NULL : SIZE_TEXT((size_t)memory));
	}
	return table_print(&table, "No NUMA nodes are known.");
}

static const char *role_of(const struct gputopo_topology *topology, const struct gputopo_pci *pci)
{
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;

	gputopo_foreach (accel, topology, accel)
		if (gputopo_accel_get_pci(accel) == pci)
			return gputopo_accel_get_id(accel);
	gputopo_foreach (nic, topology, nic)
		if (gputopo_nic_get_pci(nic) == pci)
			return gputopo_nic_get_id(nic);
	return "bridge";
}

/* NOLINTNEXTLINE(misc-no-recursion): the library limits the depth of the tree */
static void add_branch(struct table *table, const struct gputopo_topology *topology,
		       const struct gputopo_pci *top, struct libscols_line *above)
{
	const struct gputopo_pci *pci;
	struct libscols_line *row;

	table_row(table, above);
	row = table->row;
	table_text(table, gputopo_pci_get_address(top));
	table_text(table, role_of(topology, top));
	table_number(table, gputopo_pci_get_numa_node(top));
	link_cell(table, top);
	gputopo_foreach (pci, topology, pci)
		if (gputopo_pci_get_parent(pci) == top)
			add_branch(table, topology, pci, row);
}

static int print_tree(const struct gputopo_topology *topology)
{
	struct table table =
		table_new((const char *[]){ "PCI TREE", "WHAT", "NODE", "LINK", NULL });
	struct libscols_line *root_row = NULL;
	const struct gputopo_pci *pci;
	const char *root = NULL;

	gputopo_foreach (pci, topology, pci) {
		const char *own_root = gputopo_pci_get_root(pci);

		if (gputopo_pci_get_parent(pci))
			continue;
		if (own_root && (!root || strcmp(root, own_root) != 0)) {
			root = own_root;
			table_row(&table, NULL);
			root_row = table.row;
			table_text(&table, root);
			table_text(&table, "root");
		}
		add_branch(&table, topology, pci, own_root ? root_row : NULL);
	}
	return table_print(&table, "No accelerator or NIC is in the PCI tree.");
}

static int print_tables(const struct gputopo_topology *topology)
{
	static int (*const parts[])(const struct gputopo_topology *) = { print_accels, print_nics,
									 print_nodes, print_tree };
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts) && r == 0; i++) {
		if (i)
			putchar('\n');
		r = parts[i](topology);
	}
	return r;
}

int command_show(const struct options *options)
{
	struct gputopo_topology *topology;
	int r = gputopo_topology_load(options->input, &topology);

	if (r < 0)
		return r;
	r = options->json ? snapshot_print(topology) : print_tables(topology);
	gputopo_topology_free(topology);
	return r;
}
