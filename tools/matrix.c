/* SPDX-License-Identifier: MIT */
/* gpu-topo matrix: the label of the path between each two devices. */
#include "tools/matrix.h"

#include "lib/map/discovery/query.h"
#include "tools/commands.h"
#include "tools/snapshot/write.h"
#include "tools/table.h"
#include "tools/words.h"

#define CELL_MAX 20

/* Devices that share a row and a column. */
struct group {
	const struct end *first, *last;
	struct words name;
	size_t width;
};

struct matrix {
	const struct gputopo_topology *topology;
	struct end *ends; /* the GPUs, then the NICs */
	size_t gpus, count;
	struct group *groups;
	size_t group_count;
	char (*cells)[CELL_MAX];
};

static const struct {
	const char *text, *meaning;
} legend[] = {
	{ "NV", "NV#   that many bonded NVLinks" },
	{ "XGMI", "XGMI  AMD's Infinity Fabric" },
	{ "PIX", "PIX   at most one PCIe switch" },
	{ "PXB", "PXB   several PCIe switches" },
	{ "PHB", "PHB   through a host bridge" },
	{ "NODE", "NODE  between host bridges in one NUMA node" },
	{ "SYS", "SYS   between NUMA nodes" },
	{ "*", "*     ACS redirects it through the host bridge; see gpu-topo path" },
	{ "!", "!     peer access is blocked; see gpu-topo path" },
	{ "mix", "mix   it differs among these; see gpu-topo path" },
	{ "-", "-     unknown; in a virtual machine, --hint may tell" },
};

static struct words cell_between(const struct matrix *matrix, const struct end *a,
				 const struct end *b)
{
	static const char *const marks[] = {
		"", "", [GPUTOPO_PEER_REDIRECTED] = "*", [GPUTOPO_PEER_BLOCKED] = "!"
	};
	struct gputopo_path path = query_path(matrix->topology, *a, *b);
	struct words cell;

	stpcpy(stpcpy(cell.text, *path.label ? path.label : "-"), marks[path.peer]);
	return cell;
}

/* Partitions of one card, and NICs that every GPU reaches in the same way. */
static bool are_alike(const struct matrix *matrix, const struct end *a, const struct end *b)
{
	if (a->accel || b->accel)
		return matrix->gpus > LEGIBLE && a->accel && b->accel && a->pci && a->pci == b->pci;
	if (matrix->count - matrix->gpus <= LEGIBLE || a->node != b->node)
		return false;
	for (const struct end *gpu = matrix->ends; gpu < matrix->ends + matrix->gpus; gpu++)
		if (strcmp(cell_between(matrix, gpu, a).text, cell_between(matrix, gpu, b).text) !=
		    0)
			return false;
	return true;
}

static void find_groups(struct matrix *matrix)
{
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;
	struct group *group = NULL;

	vector_foreach (accel, &matrix->topology->accels)
		if (accel->type == GPUTOPO_ACCEL_GPU)
			matrix->ends[matrix->count++] = end_of_accel(accel);
	matrix->gpus = matrix->count;
	vector_foreach (nic, &matrix->topology->nics)
		matrix->ends[matrix->count++] = end_of_nic(nic);
	for (const struct end *end = matrix->ends; end < matrix->ends + matrix->count; end++) {
		if (!group || !are_alike(matrix, group->first, end)) {
			group = &matrix->groups[matrix->group_count++];
			group->first = end;
		}
		group->last = end;
		group->name = range_words(group->first->id, end->id);
		group->width = strlen(group->name.text);
	}
}

static void fill_cell(const struct matrix *matrix, const struct group *row,
		      const struct group *column, char cell[CELL_MAX])
{
	for (const struct end *a = row->first; a <= row->last; a++) {
		for (const struct end *b = column->first; b <= column->last; b++) {
			struct words own = cell_between(matrix, a, b);

			if (a == b && row->first != row->last)
				continue;
			if (*cell && strcmp(cell, own.text) != 0) {
				snprintf(cell, CELL_MAX, "mix");
				return;
			}
			snprintf(cell, CELL_MAX, "%.*s", CELL_MAX - 1, own.text);
		}
	}
}

static int print_band(const struct matrix *matrix, size_t first, size_t end)
{
	AUTO_FREE const char **headings = calloc(end - first + 2, sizeof(char *));
	struct table table;

	if (!headings)
		return error_no_memory();
	headings[0] = " ";
	for (size_t column = first; column < end; column++)
		headings[1 + column - first] = matrix->groups[column].name.text;
	table = table_new(headings);
	for (size_t row = 0; row < matrix->group_count; row++) {
		table_row(&table, NULL);
		table_text(&table, matrix->groups[row].name.text);
		for (size_t column = first; column < end; column++)
			table_text(&table, matrix->cells[row * matrix->group_count + column]);
	}
	return table_print(&table, "");
}

/* The columns that do not fit a terminal follow in further tables. */
static int print_bands(const struct matrix *matrix)
{
	size_t margin = 0, limit = terminal_width();
	int r = 0;

	for (size_t i = 0; i < matrix->group_count; i++)
		margin = max_size(margin, strlen(matrix->groups[i].name.text));
	for (size_t first = 0, end; first < matrix->group_count && r == 0; first = end) {
		size_t width = margin + 1 + matrix->groups[first].width;

		for (end = first + 1; end < matrix->group_count &&
				      (width += 1 + matrix->groups[end].width) <= limit;)
			end++;
		r = print_band(matrix, first, end);
		putchar('\n');
	}
	return r;
}

/* Several of NVIDIA's cards, and no word from any source on what is between them. */
static bool may_lack_nvlinks(const struct matrix *matrix)
{
	const struct gputopo_pci *first = NULL;
	bool several = false;

	for (const struct end *gpu = matrix->ends; gpu < matrix->ends + matrix->gpus; gpu++) {
		if (!accel_is_from(gpu->accel, PCI_VENDOR_NVIDIA))
			continue;
		if (gpu->pci->links.count)
			return false;
		first = first ? first : gpu->pci;
		several |= gpu->pci != first;
	}
	return several;
}

int matrix_print(const struct gputopo_topology *topology)
{
	size_t most = topology->accels.count + topology->nics.count, side;
	AUTO_FREE struct end *ends = calloc(most, sizeof(*ends));
	AUTO_FREE struct group *groups = calloc(most, sizeof(*groups));
	struct matrix matrix = { topology, ends, .groups = groups };
	bool used[ARRAY_SIZE(legend)] = { false };
	AUTO_FREE void *cells = NULL;
	int r;

	if (!ends || !groups)
		return error_no_memory();
	find_groups(&matrix);
	side = matrix.group_count;
	if (side == 0)
		return puts("No GPUs or NICs.") < 0 ? error_set(-EIO, "cannot write the output") :
						      0;
	matrix.cells = cells = calloc(side * side, CELL_MAX);
	if (!cells)
		return error_no_memory();
	for (size_t i = 0; i < side * side; i++) {
		fill_cell(&matrix, &groups[i / side], &groups[i % side], matrix.cells[i]);
		groups[i % side].width = max_size(groups[i % side].width, strlen(matrix.cells[i]));
		for (size_t entry = 0; entry < ARRAY_SIZE(legend); entry++)
			used[entry] |= strstr(matrix.cells[i], legend[entry].text) != NULL;
	}
	r = print_bands(&matrix);
	puts("X     itself");
	for (size_t entry = 0; entry < ARRAY_SIZE(legend); entry++)
		if (used[entry])
			puts(legend[entry].meaning);
	if (may_lack_nvlinks(&matrix))
		puts("\nThe source says nothing of NVLink, so these are the PCIe paths alone.");
	return r;
}

int command_matrix(const struct options *options, const struct gputopo_topology *topology)
{
	return options->json ? json_print(json_pack("{so}", "paths", paths_json(topology))) :
			       matrix_print(topology);
}
