/* SPDX-License-Identifier: MIT */
#include "tools/outline.h"

#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/map/topology/bridges.h"
#include "tools/matrix.h"

struct outline {
	const struct gputopo_topology *topology;
	struct branch *machine;
	struct branch **of_node; /* by index, with the unknown one last */
	struct branch **of_switch; /* by the function's index */
};

/* The child of that kind and name, which is added if it is new or the kind is never shared. */
static struct branch *child_of(struct branch *parent, enum branch_kind kind, const char *name)
{
	struct branch *child;

	if (!parent)
		return NULL;
	if (kind == BRANCH_SOCKET || kind == BRANCH_ROOT)
		vector_foreach (child, &parent->children)
			if (child->kind == kind && strcmp(child->name.text, name) == 0)
				return child;
	child = vector_push_new(&parent->children, sizeof(*child));
	if (child) {
		child->kind = kind;
		snprintf(child->name.text, sizeof(child->name.text), "%s", name);
	}
	return child;
}

static struct branch *node_branch(struct outline *outline, int id)
{
	const struct vector *nodes = &outline->topology->nodes;
	const struct gputopo_node *node =
		nodes->count == 1 ? nodes->items[0] : topology_find_node(outline->topology, id);
	struct branch **branch = &outline->of_node[node ? node->index : nodes->count],
		      *parent = outline->machine;
	char name[32] = "node unknown";

	if (*branch)
		return *branch;
	if (node && node->package >= 0) {
		snprintf(name, sizeof(name), "socket %d", node->package);
		parent = child_of(parent, BRANCH_SOCKET, name);
	}
	if (node)
		snprintf(name, sizeof(name), "node%d", node->id);
	*branch = child_of(parent, BRANCH_NODE, name);
	if (*branch)
		(*branch)->node = node;
	return *branch;
}

static void attach(struct branch *branch, const struct gputopo_pci *pci)
{
	const struct gputopo_pci *port = pci->slot->parent;

	branch->pci = pci;
	branch->slot = pci->slot;
	branch->redirecting_port =
		port && port->role == ROLE_DOWNSTREAM_PORT && pci_redirects(port) ? port : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): the library limits the depth of the tree */
static struct branch *branch_above(struct outline *outline, const struct gputopo_pci *pci, int node)
{
	const struct gputopo_pci *above = pci->slot->parent;
	struct branch **branch;
	char name[sizeof(struct words)];

	while (above && above->role != ROLE_UPSTREAM_PORT && above->role != ROLE_SWITCH)
		above = above->parent;
	if (!above && (!pci->root || text_starts_with(pci->root, "node")))
		return node_branch(outline, node);
	if (!above) {
		snprintf(name, sizeof(name), "root %s", pci->root);
		return child_of(node_branch(outline, node), BRANCH_ROOT, name);
	}
	branch = &outline->of_switch[above->index];
	if (*branch)
		return *branch;
	*branch = child_of(branch_above(outline, above, node), BRANCH_SWITCH, "switch");
	if (*branch) {
		attach(*branch, above);
		(*branch)->detail = model_words(above);
	}
	return *branch;
}

static struct branch *parent_of(struct outline *outline, const struct gputopo_pci *pci, int node)
{
	return pci ? branch_above(outline, pci, node) : node_branch(outline, node);
}

static struct branch *last_child(const struct branch *parent)
{
	return parent ? vector_at(&parent->children, parent->children.count - 1) : NULL;
}

static int add_gpu(struct outline *outline, const struct gputopo_accel *accel)
{
	struct branch *parent = parent_of(outline, accel->pci, accel->numa_node),
		      *branch = last_child(parent);

	if (branch && accel->partition > 0) {
		branch->name = range_words(branch->accel->id, accel->id);
		return 0;
	}
	branch = child_of(parent, BRANCH_GPU, accel->id);
	if (!branch)
		return -ENOMEM;
	branch->accel = accel;
	branch->detail = accel_model_words(accel);
	if (accel->pci)
		attach(branch, accel->pci);
	return 0;
}

/* before is the branch that has the NIC before this one. */
static int add_nic(struct outline *outline, const struct gputopo_nic *nic, struct branch **before)
{
	struct branch *parent = parent_of(outline, nic->pci, nic->numa_node),
		      *branch = last_child(parent);
	struct words model = model_words(nic->pci);

	if (branch && branch == *before && outline->topology->nics.count > LEGIBLE &&
	    strcmp(model_words(branch->nic->pci).text, model.text) == 0) {
		branch->name = range_words(branch->nic->id, nic->id);
		branch->detail = model;
		return 0;
	}
	*before = branch = child_of(parent, BRANCH_NIC, nic->id);
	if (!branch)
		return -ENOMEM;
	branch->nic = nic;
	snprintf(branch->detail.text, sizeof(branch->detail.text), "%.24s%s%.68s",
		 nic->name ? nic->name : "", nic->name && *model.text ? ", " : "", model.text);
	if (nic->pci)
		attach(branch, nic->pci);
	return 0;
}

static int fill(struct outline *outline)
{
	const struct gputopo_topology *topology = outline->topology;
	const struct gputopo_accel *accel;
	const struct gputopo_node *node;
	const struct gputopo_nic *nic;
	struct branch *before = NULL;
	int r = 0;

	/* A node with no CPUs comes in only if a device is on it. */
	vector_foreach (node, &topology->nodes)
		if ((!node->cpu_list || *node->cpu_list) && !node_branch(outline, node->id))
			return -ENOMEM;
	vector_foreach (accel, &topology->accels)
		if (r == 0 && accel->type == GPUTOPO_ACCEL_GPU)
			r = add_gpu(outline, accel);
	vector_foreach (nic, &topology->nics)
		if (r == 0)
			r = add_nic(outline, nic, &before);
	return r;
}

int outline_new(const struct gputopo_topology *topology, struct branch **machine)
{
	AUTO_FREE struct branch **of_node = calloc(topology->nodes.count + 1, sizeof(void *));
	AUTO_FREE struct branch **of_switch = calloc(topology->functions.count + 1, sizeof(void *));
	int r;

	*machine = calloc(1, sizeof(**machine));
	r = of_node && of_switch && *machine ?
		    fill(&(struct outline){ topology, *machine, of_node, of_switch }) :
		    error_no_memory();
	if (r < 0)
		outline_free(machine);
	return r;
}

static void branch_free(void *item)
{
	vector_clear(&((struct branch *)item)->children, branch_free);
	free(item);
}

void outline_free(struct branch **machine)
{
	if (*machine)
		branch_free(steal(machine));
}
