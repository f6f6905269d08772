/* SPDX-License-Identifier: MIT */
/* gpu-topo matrix: the label of the path between each two devices. */
#include "tools/matrix.h"

#include <stdio.h>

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
	*cell = '\0';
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

/* Cells are computed again for printing, since a table of them all would grow as their square. */
static void measure(struct matrix *matrix, bool used[])
{
	struct group *const end = matrix->groups + matrix->group_count;
	char cell[CELL_MAX];

	for (struct group *row = matrix->groups; row < end; row++) {
		for (struct group *column = matrix->groups; column < end; column++) {
			fill_cell(matrix, row, column, cell);
			column->width = max_size(column->width, strlen(cell));
			for (size_t entry = 0; entry < ARRAY_SIZE(legend); entry++)
				used[entry] = used[entry] || strstr(cell, legend[entry].text);
		}
	}
}

/* A row of NULL is the headings. */
static void print_row(const struct matrix *matrix, const struct group *row, size_t margin,
		      size_t first, size_t end)
{
	char cell[CELL_MAX];

	printf("%-*s", (int)margin, row ? row->name.text : "");
	for (size_t i = first; i < end; i++) {
		const struct group *column = &matrix->groups[i];

		if (row)
			fill_cell(matrix, row, column, cell);
		printf(" %-*s", i + 1 < end ? (int)column->width : 0,
		       row ? cell : column->name.text);
	}
	putchar('\n');
}

/* The columns that do not fit a terminal follow in further tables. */
static void print_bands(const struct matrix *matrix)
{
	size_t margin = 0, limit = terminal_width();

	for (size_t i = 0; i < matrix->group_count; i++)
		margin = max_size(margin, strlen(matrix->groups[i].name.text));
	for (size_t first = 0, end; first < matrix->group_count; first = end) {
		size_t width = margin + 1 + matrix->groups[first].width;

		for (end = first + 1; end < matrix->group_count &&
				      (width += 1 + matrix->groups[end].width) <= limit;)
			end++;
		print_row(matrix, NULL, margin, first, end);
		for (size_t row = 0; row < matrix->group_count; row++)
			print_row(matrix, &matrix->groups[row], margin, first, end);
		putchar('\n');
	}
}

int matrix_print(const struct gputopo_topology *topology)
{
	const size_t most = topology->accels.count + topology->nics.count;
	AUTO_FREE struct end *ends = calloc(most, sizeof(*ends));
	AUTO_FREE struct group *groups = calloc(most, sizeof(*groups));
	struct matrix matrix = { topology, ends, .groups = groups };
	bool used[ARRAY_SIZE(legend)] = { false };

	if (!ends || !groups)
		return error_no_memory();
	find_groups(&matrix);
	if (matrix.group_count == 0)
		return puts("No GPUs or NICs.") < 0 ? error_set(-EIO, "cannot write the output") :
						      0;
	measure(&matrix, used);
	print_bands(&matrix);
	puts("X     itself");
	for (size_t entry = 0; entry < ARRAY_SIZE(legend); entry++)
		if (used[entry])
			puts(legend[entry].meaning);
	if (!topology_knows_nvlinks(topology))
		puts("\nThe source says nothing of NVLink, so these are the PCIe paths alone.");
	return 0;
}

struct stream {
	size_t count;
	bool out_of_memory;
};

/* Indented as it would be inside the whole document. */
static void print_path(json_t *path, void *data)
{
	AUTO_FREE char *text = json_dumps(path, JSON_STYLE);
	struct stream *stream = data;

	json_decref(path);
	stream->out_of_memory |= !text;
	if (text && stream->count++)
		putchar(',');
	for (char *rest = text; rest;) {
		fputs("\n    ", stdout);
		fputs(strsep(&rest, "\n"), stdout);
	}
}

/* A path at a time: there can be millions. */
static int print_json(const struct gputopo_topology *topology)
{
	struct stream stream = { 0 };

	fputs("{\n  \"paths\": [", stdout);
	paths_visit(topology, print_path, &stream);
	if (stream.out_of_memory)
		return error_no_memory();
	puts(stream.count ? "\n  ]\n}" : "]\n}");
	return 0;
}

int command_matrix(const struct options *options, const struct gputopo_topology *topology)
{
	return options->json ? print_json(topology) : matrix_print(topology);
}
