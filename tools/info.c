/* SPDX-License-Identifier: MIT */
/* gpu-topo info and path: all that is known of a device, or of the way between two. */
#include <inttypes.h>
#include <strings.h>

#include "lib/base/text.h"
#include "tools/commands.h"
#include "tools/snapshot/write.h"
#include "tools/table.h"
#include "tools/words.h"

/* What is left beside the longest label. */
#define VALUE_WIDTH (max_size(terminal_width(), 60) - 33)

static struct table *row(struct table *table, const char *label)
{
	table_row(table, NULL);
	table_cell(table, "%s", label);
	return table;
}

static struct table facts_new(const char *title)
{
	return table_new((const char *[]){ title, "/", NULL });
}

static void add_field(struct table *table, const struct gputopo_accel *accel,
		      enum gputopo_field field)
{
	const char *name = fields[field].name;
	enum field_type type = fields[field].type;
	int64_t number = type == FIELD_TEXT ? 0 : gputopo_accel_get_number(accel, field);

	table_row(table, NULL);
	table_cell(table, "%.*s",
		   (int)(strlen(name) - (type == FIELD_BYTES ? strlen("_bytes") : 0)), name);
	if (type == FIELD_TEXT)
		table_list(table, gputopo_accel_get_text(accel, field), VALUE_WIDTH);
	else if (number < 0)
		table_text(table, NULL);
	else if (type == FIELD_FLAG)
		table_text(table, number ? "yes" : "no");
	else if (type == FIELD_BYTES)
		table_text(table, SIZE_TEXT((size_t)number));
	else
		table_cell(table, "%" PRId64, number);
}

static int print_accel(const struct gputopo_accel *accel)
{
	AUTO_FREE char *nics = nearest_nics_words(accel);
	struct table table = facts_new(accel->id);
	const char *text, *value;

	table_text(row(&table, "type"), accel->type == GPUTOPO_ACCEL_CPU ? "cpu" : "gpu");
	table_text(row(&table, "pci"), gputopo_pci_get_address(accel->pci));
	table_number(row(&table, "partition"), accel->partition);
	table_number(row(&table, "numa_node"), accel->numa_node);
	table_list(row(&table, "cpus"), accel->cpu_list, VALUE_WIDTH);
	table_list(row(&table, "nics"), nics, VALUE_WIDTH);
	table_text(row(&table, "link"), accel_link_words(accel).text);
	for (size_t i = 0; (text = gputopo_accel_get_device_file(accel, i)); i++)
		table_text(row(&table, "device_file"), text);
	for (enum gputopo_field field = 0; field < FIELDS; field++)
		add_field(&table, accel, field);
	for (size_t i = 0; (text = gputopo_accel_get_capability(accel, i, &value)); i++)
		table_text(row(&table, text), value);
	return table_print(&table, "");
}

static int print_nic(const struct gputopo_nic *nic)
{
	struct table table = facts_new(nic->id);

	table_text(row(&table, "name"), nic->name);
	table_text(row(&table, "pci"), gputopo_pci_get_address(nic->pci));
	table_number(row(&table, "numa_node"), nic->numa_node);
	table_text(row(&table, "link"), pci_link_words(nic->pci).text);
	table_text(row(&table, "port"), port_words(nic_port(nic)).text);
	table_text(row(&table, "driver"), gputopo_pci_get_driver(nic->pci));
	table_text(row(&table, "model"), model_words(nic->pci).text);
	return table_print(&table, "");
}

/* Each runtime counts in its own way, and mixing them up picks the wrong GPU. */
static int print_indices(const struct vector *accels)
{
	struct table table = table_new((const char *[]){ "DEVICE", "PCI", "NVML", "CUDA", "ROCM",
							 "HIP", "OPENCL", "~UUID", NULL });
	const struct gputopo_accel *accel;

	vector_foreach (accel, accels) {
		int64_t platform = gputopo_accel_get_number(accel, GPUTOPO_FIELD_OPENCL_PLATFORM);

		table_text(row(&table, accel->id), gputopo_pci_get_address(accel->pci));
		for (enum gputopo_field field = GPUTOPO_FIELD_NVML_INDEX;
		     field <= GPUTOPO_FIELD_HIP_INDEX; field++)
			table_number(&table, (int)gputopo_accel_get_number(accel, field));
		if (platform < 0)
			table_text(&table, NULL);
		else
			table_cell(&table, "%" PRId64 ":%" PRId64, platform,
				   gputopo_accel_get_number(accel, GPUTOPO_FIELD_OPENCL_INDEX));
		table_text(&table, gputopo_accel_get_text(accel, GPUTOPO_FIELD_UUID));
	}
	return table_print(&table, "");
}

static bool is_named(const char *word, const char *id, const char *other_name,
		     const struct gputopo_pci *pci)
{
	pci_address address;

	return strcasecmp(word, id) == 0 || (other_name && strcasecmp(word, other_name) == 0) ||
	       (pci && pci_address_parse(word, &address) && address == pci->address);
}

struct chosen {
	struct vector accels, nics;
};

static void chosen_clear(struct chosen *chosen)
{
	free(chosen->accels.items);
	free(chosen->nics.items);
}

/* NULL chooses every accelerator. */
static int choose(const struct gputopo_topology *topology, const char *word, struct chosen *chosen)
{
	size_t before = chosen->accels.count + chosen->nics.count;
	struct gputopo_accel *accel;
	struct gputopo_nic *nic;
	int r = 0;

	vector_foreach (accel, &topology->accels)
		if (r == 0 && (!word || is_named(word, accel->id,
						 gputopo_accel_get_text(accel, GPUTOPO_FIELD_UUID),
						 accel->pci)))
			r = vector_push(&chosen->accels, accel);
	vector_foreach (nic, &topology->nics)
		if (r == 0 && word && is_named(word, nic->id, nic->name, nic->pci))
			r = vector_push(&chosen->nics, nic);
	if (r == 0 && word && chosen->accels.count + chosen->nics.count == before)
		return error_set(
			-ENODEV,
			"there is no device \"%.64s\"; give an id, PCI address, UUID or NIC name from gpu-topo show",
			word);
	return r;
}

static int print_json(const struct chosen *chosen)
{
	json_t *accels = json_array(), *nics = json_array();
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;

	vector_foreach (accel, &chosen->accels)
		json_push(&accels, accel_json(accel));
	vector_foreach (nic, &chosen->nics)
		json_push(&nics, nic_json(nic));
	return json_print(json_pack("{so so}", "accelerators", accels, "nics", nics));
}

int command_info(const struct options *options, const struct gputopo_topology *topology)
{
	CLEANUP(chosen_clear) struct chosen chosen = { 0 };
	const struct gputopo_accel *accel;
	const struct gputopo_nic *nic;
	int r = options->argument_count ? 0 : choose(topology, NULL, &chosen);
	bool is_first = chosen.accels.count == 0;

	for (size_t i = 0; i < options->argument_count && r == 0; i++)
		r = choose(topology, options->arguments[i], &chosen);
	if (r < 0 || options->json)
		return r < 0 ? r : print_json(&chosen);
	if (!is_first)
		r = print_indices(&chosen.accels);
	vector_foreach (accel, &chosen.accels) {
		fputs(is_first ? "" : "\n", stdout);
		is_first = false;
		r = r < 0 ? r : print_accel(accel);
	}
	vector_foreach (nic, &chosen.nics) {
		fputs(is_first ? "" : "\n", stdout);
		is_first = false;
		r = r < 0 ? r : print_nic(nic);
	}
	return r;
}

int command_path(const struct options *options, const struct gputopo_topology *topology)
{
	const char *a = options->arguments[0], *b = options->arguments[1];
	struct gputopo_path path;
	struct table table;
	char title[160];
	int r = gputopo_topology_get_path(topology, a, b, &path, sizeof(path));

	if (r < 0 || options->json)
		return r < 0 ? r : json_print(path_json(a, b, path));
	snprintf(title, sizeof(title), "%s to %s", a, b);
	table = facts_new(title);
	table_text(row(&table, "label"), path.label);
	table_text(row(&table, "pcie"), pcie_label(path.pcie));
	table_number(row(&table, "hops"), path.hops);
	table_text(row(&table, "bandwidth"), rate_words(path.bytes_per_second).text);
	table_text(row(&table, "acs"), acs_words[path.acs]);
	table_text(row(&table, "peer"), peer_words[path.peer]);
	if (path.port)
		table_text(row(&table, "port"), path.port->address_text);
	if (path.reason)
		table_list(row(&table, "reason"), path.reason, VALUE_WIDTH);
	return table_print(&table, "");
}
