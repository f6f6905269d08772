/* SPDX-License-Identifier: MIT */
#include "tools/bench/report.h"

#include "lib/base/text.h"
#include "tools/json.h"
#include "tools/table.h"

static const char *const outcomes[] = {
	[OUTCOME_OK] = "ok", [OUTCOME_SKIPPED] = "skipped", [OUTCOME_FAILED] = "failed"
};

static void figure_cell(struct table *table, const struct figure *figure, const char *unit)
{
	double scale = 1;

	if (strcmp(unit, "s") == 0) {
		scale = figure->median < 1e-5 ? 1e9 : figure->median < 1e-4 ? 1e6 : 1e3;
		unit = figure->median < 1e-5 ? "ns" : figure->median < 1e-4 ? "us" : "ms";
	} else if (strcmp(unit, "B") == 0) {
		scale = 1.0 / MIB;
		unit = "MiB";
	}
	table_cell(table,
		   figure->median * scale < 10 ? "%.2f %s (%.2f-%.2f)" : "%.1f %s (%.1f-%.1f)",
		   figure->median * scale, unit, figure->least * scale, figure->most * scale);
}

static void add_row(struct table *table, const struct result *result)
{
	table_row(table, NULL);
	table_text(table, result->name);
	if (result->outcome != OUTCOME_OK) {
		table_text(table, NULL);
		table_text(table, outcomes[result->outcome]);
		return;
	}
	table_text(table, result->bytes ? SIZE_TEXT(result->bytes) : NULL);
	table_cell(table, "%.2fx", result->ratio);
	figure_cell(table, &result->figures[OURS], result->unit);
	figure_cell(table, &result->figures[BASELINE], result->unit);
	table_text(table, result->baseline_name);
}

int report_table(const struct result *results, size_t count)
{
	struct table table = table_new(
		(const char *[]){ "CASE", "SIZE", "RATIO", "OURS", "BASELINE", "WHICH IS", NULL });
	int r;

	if (results->backend)
		printf("On %s (%s). ", results->device, results->backend);
	puts("Medians, with the least and the most. Above 1x, ours is faster.\n");
	for (size_t i = 0; i < count; i++)
		add_row(&table, &results[i]);
	r = table_print(&table, "No cases.");
	for (size_t i = 0, notes = 0; i < count; i++)
		if (*results[i].note)
			printf("%s%s: %s\n", notes++ ? "" : "\n", results[i].name, results[i].note);
	return r;
}

static json_t *if_ok(const struct result *result, json_t *value)
{
	if (result->outcome == OUTCOME_OK)
		return value;
	json_decref(value);
	return json_null();
}

static json_t *range_json(const struct figure *figure)
{
	return json_pack("[ff]", figure->least, figure->most);
}

static json_t *result_json(const struct result *result)
{
	const struct figure *ours = &result->figures[OURS], *baseline = &result->figures[BASELINE];
	json_t *json = json_object(), *points = json_array();

	json_put(&json, "name", json_string(result->name));
	json_put(&json, "device", json_text_or_null(result->device));
	json_put(&json, "backend", json_text_or_null(result->backend));
	json_put(&json, "status", json_string(outcomes[result->outcome]));
	json_put(&json, "unit", json_string(result->unit));
	json_put(&json, "ours", if_ok(result, json_real(ours->median)));
	json_put(&json, "baseline", if_ok(result, json_real(baseline->median)));
	json_put(&json, "baseline_name", json_text_or_null(result->baseline_name));
	json_put(&json, "ratio", if_ok(result, json_real(result->ratio)));
	json_put(&json, "ours_range", if_ok(result, range_json(ours)));
	json_put(&json, "baseline_range", if_ok(result, range_json(baseline)));
	json_put(&json, "bytes", if_ok(result, json_integer((json_int_t)result->bytes)));
	json_put(&json, "rounds", if_ok(result, json_integer((json_int_t)result->rounds)));
	for (size_t i = 0; i < result->point_count; i++)
		json_push(&points, json_pack("{ss sf}", "name", result->points[i].name, "ratio",
					     result->points[i].ratio));
	json_put(&json, "points", points);
	json_put(&json, "note", json_text_or_null(result->note));
	return json;
}

int report_json(const struct result *results, size_t count, json_t *links)
{
	json_t *cases = json_array();

	for (size_t i = 0; i < count; i++)
		json_push(&cases, result_json(&results[i]));
	return json_print(json_pack("{so sO}", "cases", cases, "links", links));
}
