/* SPDX-License-Identifier: MIT */
#include "tools/bench/links.h"

#include <stdio.h>

#include "lib/map/topology/route.h"
#include "tools/bench/trial.h"
#include "tools/table.h"
#include "tools/words.h"

#define SIZE_MOST (128 * MIB)
#define ROUNDS 5
#define SHORT_OF 0.7 /* packets' overhead alone takes a tenth to a fifth */

struct gpu {
	struct gputopo_device *device;
	const struct gputopo_accel *accel;
	struct gputopo_queue *queue;
	struct gputopo_buffer *buffer;
};

struct survey {
	struct gputopo *context;
	struct workers *workers;
	struct vector gpus;
	size_t size;
	uint64_t seeds;
	void *scratch;
	json_t **rows;
};

static int copy_and_finish(const struct survey *survey, const struct gpu *gpu,
			   struct gputopo_place to, struct gputopo_place from)
{
	int r = gputopo_copy(gpu->queue, to, from, survey->size, 0, NULL);

	return r < 0 ? r : gputopo_queue_finish(gpu->queue);
}

static int time_copies(struct survey *survey, const struct gpu *gpu, struct gputopo_place to,
		       double *rate)
{
	const struct gputopo_place own = gputopo_place_in(gpu->buffer, 0),
				   scratch = gputopo_place_at(survey->scratch);
	double rates[ROUNDS + 1];
	int r = pattern_fill(survey->workers, survey->scratch, survey->size, ++survey->seeds, NULL);

	if (r == 0)
		r = copy_and_finish(survey, gpu, own, scratch);
	for (size_t i = 0; i <= ROUNDS && r == 0; i++) {
		double start = seconds_now();

		r = copy_and_finish(survey, gpu, to, own);
		rates[i] = (double)survey->size / (seconds_now() - start);
	}
	if (r == 0)
		r = copy_and_finish(survey, gpu,
				    gputopo_place_at(memset(survey->scratch, 0, survey->size)), to);
	if (r != 0)
		return r;
	*rate = median_of(rates + 1, ROUNDS);
	return pattern_check(survey->workers, survey->scratch, survey->size, survey->seeds);
}

static int add_row(struct survey *survey, const struct gpu *from, const char *name,
		   struct gputopo_place to, const struct gputopo_route *route)
{
	double rate = 0;
	int r = time_copies(survey, from, to, &rate);

	if (r < 0)
		return error_set(r, "%s to %s: %s", from->accel->id, name, error_message());
	json_push(survey->rows,
		  json_pack("{ss ss ss sI so sb}", "from", from->accel->id, "to", name, "route",
			    route_name(route->kind), "bytes_per_second", (json_int_t)rate,
			    "expected_bytes_per_second",
			    json_count_or_null(route->bytes_per_second), "falls_short",
			    rate < SHORT_OF * (double)route->bytes_per_second));
	return *survey->rows ? 0 : error_no_memory();
}

static int measure_node(struct survey *survey, const struct gpu *gpu, int node)
{
	const struct routes routes =
		routes_between(gpu->accel->topology, end_of_accel(gpu->accel),
			       (struct end){ .node = node, .is_node = true }, NULL);
	const struct gputopo_route route = { .bytes_per_second =
						     routes.by_kind->is_known ?
							     routes.by_kind->bytes_per_second :
							     UNKNOWN };
	char name[ID_MAX];
	void *memory;
	int r = gputopo_host_alloc_on(gpu->device, GPUTOPO_KIND_PINNED, node, survey->size, 0,
				      &memory);

	snprintf(name, sizeof(name), "node%d", node);
	if (r == 0)
		r = add_row(survey, gpu, name, gputopo_place_at(memory), &route);
	if (r == 0)
		r = gputopo_host_free(gpu->device, memory, NULL);
	return r < 0 ? r : gputopo_pool_trim(gpu->device);
}

static int measure_from(struct survey *survey, const struct gpu *gpu)
{
	const struct gputopo_node *node;
	const struct gpu *peer;
	int r = 0;

	/* A node without CPUs is a GPU's own memory, or an expander. */
	vector_foreach (node, &gpu->accel->topology->nodes)
		if (r == 0 && node->memory != 0 && cpuset_count(&node->cpus))
			r = measure_node(survey, gpu, node->id);
	vector_foreach (peer, &survey->gpus) {
		struct gputopo_route route;

		if (r < 0 || peer == gpu)
			continue;
		r = gputopo_device_get_route(gpu->device, peer->device, survey->size, &route,
					     sizeof(route));
		if (r == 0)
			r = add_row(survey, gpu, peer->accel->id, gputopo_place_in(peer->buffer, 0),
				    &route);
	}
	return r;
}

static int open_gpus(struct survey *survey)
{
	const struct gputopo_accel *accel;
	struct gputopo_device *device;
	struct gpu *gpu;

	gputopo_foreach (accel, gputopo_get_topology(survey->context), accel) {
		if (!accel->pci || gputopo_device_open(survey->context, accel, &device) < 0)
			continue;
		gpu = vector_push_new(&survey->gpus, sizeof(*gpu));
		if (!gpu)
			return -ENOMEM;
		*gpu = (struct gpu){ device, accel };
	}
	return 0;
}

static int measure_all(struct survey *survey)
{
	struct gpu *gpu = survey->gpus.items[0];
	int r = gputopo_host_alloc(gpu->device, survey->size, 0, &survey->scratch);

	if (r == 0)
		r = workers_new(16, &survey->workers);
	vector_foreach (gpu, &survey->gpus)
		if (r == 0 && (r = gputopo_queue_new(gpu->device, 0, &gpu->queue)) == 0)
			r = gputopo_buffer_new(gpu->queue, survey->size, 0, &gpu->buffer);
	vector_foreach (gpu, &survey->gpus)
		if (r == 0)
			r = measure_from(survey, gpu);
	return r;
}

int links_measure(const struct options *options, size_t least_gpus, json_t **rows)
{
	struct survey survey = { .size = options->size ?
						 round_up(min_size(options->size, SIZE_MOST), 8) :
						 SIZE_MOST,
				 .rows = rows };
	int r = gputopo_new(NULL, &survey.context);

	if (r == 0)
		r = open_gpus(&survey);
	if (r == 0 && survey.gpus.count >= least_gpus)
		r = measure_all(&survey);
	gputopo_free(survey.context);
	workers_free(survey.workers);
	vector_clear(&survey.gpus, free);
	return r;
}

int links_print(json_t *rows)
{
	struct table table = table_new(
		(const char *[]){ "FROM", "TO", "ROUTE", "MEASURED", "EXPECTED", "NOTE", NULL });

	for (size_t i = 0; i < json_array_size(rows); i++) {
		static const char *const texts[] = { "from", "to", "route" }, *const rates[] = {
			"bytes_per_second", "expected_bytes_per_second"
		};
		json_t *row = json_array_get(rows, i);

		table_row(&table, NULL);
		for (size_t key = 0; key < ARRAY_SIZE(texts); key++)
			table_text(&table, json_string_value(json_object_get(row, texts[key])));
		for (size_t key = 0; key < ARRAY_SIZE(rates); key++) {
			json_int_t rate = json_integer_value(json_object_get(row, rates[key]));

			table_text(&table, rate ? rate_words(rate).text : NULL);
		}
		table_cell(&table, "%s",
			   json_is_true(json_object_get(row, "falls_short")) ? "well short" : "");
	}
	return table_print(&table, "No GPU could be opened.");
}
