/* SPDX-License-Identifier: MIT */
/*
 * gpu-topo draw. The tree runs from left to right, with a row for each device, so that it stays as
 * narrow for 64 devices as for 4. The links between GPUs are to the right of them.
 */
#include <stdio.h>

#include "lib/base/error.h"
#include "lib/base/text.h"
#include "lib/map/discovery/query.h"
#include "lib/map/topology/bridges.h"
#include "tools/commands.h"
#include "tools/draw/svg.h"
#include "tools/outline.h"

#define MARGIN 20
#define TOP 56
#define ROW 46
#define BOX_HEIGHT 36
#define NODE_X 52
#define NODE_WIDTH 164
#define NODE_HEIGHT 56
#define STEP_WIDTH 100
#define GAP 84
#define DEVICE_WIDTH 290
#define FABRIC_WIDTH 170
#define SOCKET_HEAD 24
#define LEGEND_MAX 8

/* A branch and where it is drawn. */
struct shape {
	const struct branch *branch;
	const struct shape *parent;
	struct box box;
};

struct drawing {
	const struct gputopo_topology *topology;
	struct vector shapes, gpus;
	int device_x, bottom;
	bool is_measuring; /* the links between GPUs are only noted for the legend */
	bool has_hub;
	struct gputopo_path legend[LEGEND_MAX];
	size_t legend_count;
};

static int middle(const struct shape *shape)
{
	return shape->box.y + shape->box.height / 2;
}

static int right(const struct shape *shape)
{
	return shape->box.x + shape->box.width;
}

/* NOLINTNEXTLINE(misc-no-recursion): the library limits the depth of the tree */
static int steps_below(const struct branch *branch)
{
	const struct branch *child;
	int most = 0;

	vector_foreach (child, &branch->children) {
		int steps = steps_below(child);

		most = steps > most ? steps : most;
	}
	return most + (branch->kind == BRANCH_ROOT || branch->kind == BRANCH_SWITCH);
}

static struct box box_for(const struct drawing *drawing, const struct branch *branch,
			  const struct shape *parent)
{
	if (branch->kind == BRANCH_SOCKET)
		return (struct box){ NODE_X - 12, drawing->bottom,
				     drawing->device_x + DEVICE_WIDTH + 24 - NODE_X };
	if (branch->kind == BRANCH_NODE)
		return (struct box){ NODE_X, 0, NODE_WIDTH, NODE_HEIGHT };
	if (branch->kind == BRANCH_GPU || branch->kind == BRANCH_NIC)
		return (struct box){ drawing->device_x, 0, DEVICE_WIDTH, BOX_HEIGHT };
	return (struct box){ (parent ? right(parent) : 0) + GAP, 0, STEP_WIDTH, BOX_HEIGHT };
}

/* Each branch takes the rows of its leaves, and sits midway between its first and last child. */
/* NOLINTNEXTLINE(misc-no-recursion): the library limits the depth of the tree */
static const struct shape *lay_out(struct drawing *drawing, const struct branch *branch,
				   const struct shape *parent)
{
	struct shape *shape = vector_push_new(&drawing->shapes, sizeof(*shape));
	const struct shape *first = NULL, *last = NULL;
	const struct branch *child;
	int padding = branch->kind == BRANCH_NODE ? (NODE_HEIGHT - BOX_HEIGHT) / 2 : 0;

	if (!shape || (branch->accel && vector_push(&drawing->gpus, shape) < 0))
		return NULL;
	*shape = (struct shape){ branch, parent, box_for(drawing, branch, parent) };
	drawing->bottom += branch->kind == BRANCH_SOCKET ? SOCKET_HEAD : padding;
	vector_foreach (child, &branch->children) {
		last = lay_out(drawing, child, shape);
		if (!last)
			return NULL;
		first = first ? first : last;
	}
	if (branch->kind == BRANCH_SOCKET) {
		shape->box.height = drawing->bottom + 4 - shape->box.y;
		drawing->bottom += 18;
		return shape;
	}
	shape->box.y = (first ? (middle(first) + middle(last)) / 2 : drawing->bottom + ROW / 2) -
		       shape->box.height / 2;
	drawing->bottom += padding + (first ? 0 : ROW);
	return shape;
}

static void draw_uplink(const struct shape *shape)
{
	const struct branch *branch = shape->branch;
	int64_t rate = branch->slot ? pci_bytes_per_second(branch->slot) : UNKNOWN;
	int corner = right(shape->parent) + 18;

	/* A root is inside the CPU, so its line is no link and has no rate. */
	svg_link(branch->redirecting_port ? "redirected" : "pcie",
		 branch->kind == BRANCH_ROOT ? 2000000000 : rate, "M%d %dH%dV%dH%d",
		 right(shape->parent), middle(shape->parent), corner, middle(shape), shape->box.x);
	svg_text(shape->box.x - 58, middle(shape) - 6, 60, "small", rate_words(rate).text);
	if (branch->redirecting_port)
		svg_text(shape->box.x - 58, middle(shape) + 15, 60, "warning", "ACS");
}

static void draw_shape(const struct shape *shape)
{
	static const char *const kinds[] = { "", "socket", "node", "root", "switch", "gpu", "nic" };
	const struct branch *branch = shape->branch;
	const struct gputopo_node *node = branch->node;
	const char *address = branch->pci ? branch->pci->address_text : "";
	int x = shape->box.x + 9, y = shape->box.y + 15, width = shape->box.width - 12;
	char cpus[64];

	svg_box(shape->box, kinds[branch->kind]);
	if (branch->kind == BRANCH_ROOT) {
		svg_text(x, y, width, "name", "root");
		svg_text(x, y + 14, width, "small", branch->name.text + strlen("root "));
		return;
	}
	svg_text(x, y + (branch->kind <= BRANCH_NODE ? 2 : 0), width, "name", branch->name.text);
	if (branch->kind == BRANCH_SWITCH) {
		svg_text(x, y + 14, width, "small", address);
	} else if (branch->kind > BRANCH_SWITCH) {
		svg_text(right(shape) - 86, y, 102, "small", address);
		svg_text(x, y + 14, width, "small", branch->detail.text);
	} else if (node) {
		snprintf(cpus, sizeof(cpus), "CPUs %s",
			 node->cpu_list && *node->cpu_list ? node->cpu_list : "none");
		svg_text(x, y + 18, width, "small", node->cpu_list ? cpus : "");
		svg_text(x, y + 32, width, "small",
			 node->memory < 0 ? "" : SIZE_TEXT((size_t)node->memory));
	}
}

/* The link between the nodes, whose rate no source gives. */
static void draw_system(const struct drawing *drawing)
{
	const struct shape *shape, *before = NULL;

	vector_foreach (shape, &drawing->shapes) {
		if (!shape->branch->node)
			continue;
		if (before)
			svg_link("system", UNKNOWN, "M%d %dH%dV%dH%d", NODE_X, middle(before),
				 MARGIN, middle(shape), NODE_X);
		before = shape;
	}
}

static const char *kind_of(const struct gputopo_path *path)
{
	return path->fabric == GPUTOPO_FABRIC_XGMI ? "xgmi" : "nvlink";
}

static void note_for_legend(struct drawing *drawing, const struct gputopo_path *path)
{
	for (size_t i = 0; i < drawing->legend_count; i++)
		if (strcmp(drawing->legend[i].label, path->label) == 0 &&
		    drawing->legend[i].bytes_per_second == path->bytes_per_second)
			return;
	if (drawing->legend_count < LEGEND_MAX)
		drawing->legend[drawing->legend_count++] = *path;
}

static void draw_pair(struct drawing *drawing, const struct shape *a, const struct shape *b)
{
	struct gputopo_path path = query_path(drawing->topology, end_of_accel(a->branch->accel),
					      end_of_accel(b->branch->accel));
	int reach = right(a) + 24 +
		    (FABRIC_WIDTH + 30) * (middle(b) - middle(a)) / (drawing->bottom - TOP);

	if (!path.fabric)
		return;
	note_for_legend(drawing, &path);
	drawing->has_hub |= path.hops > 1;
	if (!drawing->is_measuring && path.hops == 1)
		svg_link(kind_of(&path), path.bytes_per_second, "M%d %dC%d %d %d %d %d %d",
			 right(a), middle(a), reach, middle(a), reach, middle(b), right(b),
			 middle(b));
}

static void draw_fabric(struct drawing *drawing)
{
	const struct shape *a, *b, *first = NULL, *last = NULL;
	int x = drawing->device_x + DEVICE_WIDTH + 60;

	vector_foreach (a, &drawing->gpus)
		vector_foreach (b, &drawing->gpus)
			if (a_index < b_index)
				draw_pair(drawing, a, b);
	if (drawing->is_measuring || !drawing->has_hub)
		return;
	vector_foreach (a, &drawing->gpus) {
		const struct link *link =
			a->branch->pci ?
				pci_find_link(a->branch->pci, LINK_NVSWITCH, PCI_ADDRESS_NONE) :
				NULL;

		if (!link)
			continue;
		svg_link("nvlink", link->bytes_per_second, "M%d %dH%d", right(a), middle(a), x);
		first = first ? first : a;
		last = a;
	}
	if (first) {
		svg_box((struct box){ x, first->box.y, 16,
				      middle(last) - middle(first) + BOX_HEIGHT },
			"hub");
		svg_text(x + 22, (middle(first) + middle(last)) / 2 + 4, 80, "name", "NVSwitch");
	}
}

static void draw_legend(const struct drawing *drawing)
{
	int y = drawing->bottom + 16;
	char text[160];

	svg_text(
		MARGIN, y, 900, "small",
		"A line's thickness shows its bandwidth in one direction. A dashed line's is unknown.");
	for (const struct gputopo_path *path = drawing->legend;
	     path < drawing->legend + drawing->legend_count; path++) {
		y += 20;
		svg_link(kind_of(path), path->bytes_per_second, "M%d %dh40", MARGIN, y - 4);
		snprintf(text, sizeof(text), "%.15s %.95s", path->label,
			 rate_words(path->bytes_per_second).text);
		svg_text(MARGIN + 50, y, 400, "small", text);
	}
}

static void draw(struct drawing *drawing)
{
	const struct gputopo_topology *topology = drawing->topology;
	const struct shape *shape;
	char title[128];

	drawing->is_measuring = true;
	draw_fabric(drawing);
	drawing->is_measuring = false;
	snprintf(title, sizeof(title), "%zu GPU%s, %zu NIC%s, %zu NUMA node%s", drawing->gpus.count,
		 drawing->gpus.count == 1 ? "" : "s", topology->nics.count,
		 topology->nics.count == 1 ? "" : "s", topology->nodes.count,
		 topology->nodes.count == 1 ? "" : "s");
	svg_begin(drawing->device_x + DEVICE_WIDTH + 12 + MARGIN +
			  (drawing->legend_count ? FABRIC_WIDTH - MARGIN : 0),
		  drawing->bottom + 16 + MARGIN + 20 * (int)drawing->legend_count, title);
	svg_text(MARGIN, 34, 900, "title", title);
	vector_foreach (shape, &drawing->shapes)
		if (shape->branch->kind == BRANCH_SOCKET)
			draw_shape(shape);
	draw_system(drawing);
	draw_fabric(drawing);
	vector_foreach (shape, &drawing->shapes)
		if (shape->branch->kind > BRANCH_NODE)
			draw_uplink(shape);
	vector_foreach (shape, &drawing->shapes)
		if (shape->branch->kind != BRANCH_SOCKET)
			draw_shape(shape);
	draw_legend(drawing);
	svg_end();
}

int command_draw(const struct options *options, const struct gputopo_topology *topology)
{
	CLEANUP(outline_free) struct branch *machine = NULL;
	struct drawing drawing = { topology, .bottom = TOP };
	const struct branch *branch;
	int r = outline_new(topology, &machine);

	if (r < 0)
		return r;
	drawing.device_x = NODE_X + NODE_WIDTH + GAP + steps_below(machine) * (STEP_WIDTH + GAP);
	vector_foreach (branch, &machine->children)
		if (r == 0 && !lay_out(&drawing, branch, NULL))
			r = -ENOMEM;
	if (r == 0)
		draw(&drawing);
	vector_clear(&drawing.shapes, free);
	free(drawing.gpus.items);
	return r;
}
