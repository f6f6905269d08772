/* SPDX-License-Identifier: MIT */
/* gpu-topo limits: how much of each kind of memory each device could have now. */
#include <strings.h>

#include "lib/base/text.h"
#include "lib/mover/memory/pools.h"
#include "tools/commands.h"
#include "tools/json.h"
#include "tools/table.h"

static const char *const bound_words[] = { "machine", "node", "cgroup",	 "cap",
					   "device",  "bar",  "setting", "unsupported" };

/* Rows are gathered as JSON, and the table is printed from that. */
static json_t *limit_json(struct gputopo_device *device, enum gputopo_memory_kind kind, int node)
{
	struct gputopo_limit limit;
	bool known = gputopo_device_get_limit(device, kind, node, &limit, sizeof(limit)) == 0;
	json_t *json = json_object();

	json_put(&json, "device", json_string(device->id));
	json_put(&json, "backend", json_string(device->backend->name));
	json_put(&json, "kind", json_string(kind_name(kind)));
	json_put(&json, "numa_node",
		 json_count_or_null(kind == GPUTOPO_KIND_ZERO_COPY ? device->node : node));
	json_put(&json, "available_bytes",
		 json_count_or_null(known ? (int64_t)limit.available : UNKNOWN));
	json_put(&json, "largest_bytes",
		 json_count_or_null(known ? (int64_t)limit.largest : UNKNOWN));
	json_put(&json, "bound", json_text_or_null(known ? bound_words[limit.bound] : NULL));
	return json;
}

static void add_device(struct gputopo_device *device, json_t **rows)
{
	const struct gputopo_node *node;

	for (enum gputopo_memory_kind kind = GPUTOPO_KIND_PINNED; kind <= GPUTOPO_KIND_CPU_VISIBLE;
	     kind++) {
		if (kind > GPUTOPO_KIND_WRITE_COMBINED ||
		    !device->environment->topology->nodes.count) {
			json_push(rows, limit_json(device, kind, GPUTOPO_NODE_NEAR));
			continue;
		}
		vector_foreach (node, &device->environment->topology->nodes)
			if (node_has_host_memory(node))
				json_push(rows, limit_json(device, kind, node->id));
	}
}

static int print_table(json_t *rows)
{
	struct table table = table_new((const char *[]){ "DEVICE", "KIND", "NODE", "AVAILABLE",
							 "LARGEST", "BOUND BY", NULL });

	for (size_t i = 0; i < json_array_size(rows); i++) {
		json_t *row = json_array_get(rows, i), *node = json_object_get(row, "numa_node");
		json_t *sizes[] = { json_object_get(row, "available_bytes"),
				    json_object_get(row, "largest_bytes") };

		table_row(&table, NULL);
		table_text(&table, json_string_value(json_object_get(row, "device")));
		table_text(&table, json_string_value(json_object_get(row, "kind")));
		table_number(&table,
			     json_is_integer(node) ? (int)json_integer_value(node) : UNKNOWN);
		for (size_t size = 0; size < ARRAY_SIZE(sizes); size++)
			table_text(&table,
				   json_is_integer(sizes[size]) ?
					   SIZE_TEXT((size_t)json_integer_value(sizes[size])) :
					   NULL);
		table_text(&table, json_string_value(json_object_get(row, "bound")));
	}
	json_decref(rows);
	return table_print(&table, "No device could be opened.");
}

/* A device that cannot be opened is an error only if it was asked for. */
static int add_devices(struct gputopo *context, const char *id, json_t **rows)
{
	const struct gputopo_accel *accel;
	struct gputopo_device *device;
	int r = id ? error_set(-ENODEV, "there is no device \"%.64s\"; gpu-topo show lists them",
			       id) :
		     0;

	gputopo_foreach (accel, gputopo_get_topology(context), accel) {
		if (id && strcasecmp(id, accel->id) != 0)
			continue;
		r = gputopo_device_open(context, accel, &device);
		if (r == 0)
			add_device(device, rows);
		else if (!id)
			fprintf(stderr, "gpu-topo: note: %s\n", error_message());
	}
	if (!*rows)
		return error_no_memory();
	return id ? r : 0;
}

int command_limits(const struct options *options)
{
	struct gputopo *context = NULL;
	json_t *rows = json_array();
	int r = gputopo_new(NULL, &context);

	if (r == 0)
		r = add_devices(context, options->device, &rows);
	gputopo_free(context);
	if (r < 0) {
		json_decref(rows);
		return r;
	}
	return options->json ? json_print(json_pack("{so}", "limits", rows)) : print_table(rows);
}
