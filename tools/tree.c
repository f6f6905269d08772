/* SPDX-License-Identifier: MIT */
/* gpu-topo tree */
#include "lib/base/text.h"
#include "tools/commands.h"
#include "tools/outline.h"
#include "tools/snapshot/write.h"
#include "tools/table.h"

/* A longer list could wrap inside a number. */
#define CPUS_MAX 16

static void add_detail(struct table *table, const struct branch *branch)
{
	const struct gputopo_node *node = branch->node;
	const char *cpus = node && node->cpu_list && *node->cpu_list ? node->cpu_list : NULL;

	if (cpus)
		table_cell(table, "CPUs %s",
			   strlen(cpus) <= CPUS_MAX || terminal_width() == SIZE_MAX ? cpus :
										      "as in show");
	else if (node && node->memory >= 0)
		table_text(table, SIZE_TEXT((size_t)node->memory));
	else if (branch->redirecting_port)
		table_cell(table, "%s%sACS redirects at %s", branch->detail.text,
			   *branch->detail.text ? "; " : "",
			   branch->redirecting_port->address_text);
	else
		table_text(table, branch->detail.text);
}

/* NOLINTNEXTLINE(misc-no-recursion): the library limits the depth of the tree */
static void add_children(struct table *table, const struct branch *parent,
			 struct libscols_line *above)
{
	const struct branch *branch;

	vector_foreach (branch, &parent->children) {
		table_row(table, above);
		table_text(table, branch->name.text);
		table_text(table, gputopo_pci_get_address(branch->pci));
		table_text(table, pci_link_words(branch->slot).text);
		add_detail(table, branch);
		add_children(table, branch, table->row);
	}
}

int command_tree(const struct options *options, const struct gputopo_topology *topology)
{
	CLEANUP(outline_free) struct branch *machine = NULL;
	struct table table;
	int r;

	if (options->json)
		return json_print(json_pack("{so}", "pci", functions_json(topology)));
	r = outline_new(topology, &machine);
	if (r < 0)
		return r;
	table = table_new((const char *[]){ "+TREE", "PCI", "LINK", "~DETAIL", NULL });
	add_children(&table, machine, NULL);
	return table_print(&table, "Nothing is known of this machine.");
}
