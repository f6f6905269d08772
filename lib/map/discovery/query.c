/* SPDX-License-Identifier: MIT */
/* The questions about a topology whose answers may need a driver. */
#include "lib/map/discovery/query.h"
#include "lib/base/error.h"
#include "lib/map/discovery/sources.h"

static const struct value *find_value(const struct gputopo_accel *accel, enum gputopo_field field)
{
	for (enum source source = SOURCE_LOADED; source < SOURCES; source++) {
		const struct value *value;

		if (source != SOURCE_LOADED && !(fields[field].sources & 1U << source))
			continue;
		value = &source_ask(accel, source)->values[field];
		if (value->known)
			return value;
	}
	return NULL;
}

static int64_t find_number(const struct gputopo_accel *accel, enum gputopo_field field)
{
	const struct value *value = find_value(accel, field);

	return value ? value->number : UNKNOWN;
}

/* No runtime on Linux gives one. Unified memory must also hold the host's programs. */
static int64_t working_set(const struct gputopo_accel *accel)
{
	int64_t memory = find_number(accel, GPUTOPO_FIELD_MEMORY);

	if (memory < 0)
		return UNKNOWN;
	return find_number(accel, GPUTOPO_FIELD_UNIFIED_MEMORY) > 0 ? memory / 2 : memory / 10 * 9;
}

static int check(const struct gputopo_accel *accel, enum gputopo_field field, bool wants_text)
{
	if (!accel)
		return error_set(-EINVAL, "the accelerator is NULL");
	if (!gputopo_field_name(field))
		return error_set(-EINVAL, "there is no field %d in this version", (int)field);
	if (wants_text != (fields[field].type == FIELD_TEXT))
		return error_set(-EINVAL, "the field %s is %s", fields[field].name,
				 wants_text ? "a number: use gputopo_accel_get_number()" :
					      "text: use gputopo_accel_get_text()");
	return 0;
}

static int unknown(const struct gputopo_accel *accel, enum gputopo_field field)
{
	return error_set(-ENODATA, "nothing gives the %s of %s; see gputopo_topology_get_problem()",
			 fields[field].name, accel->id);
}

int64_t gputopo_accel_get_number(const struct gputopo_accel *accel, enum gputopo_field field)
{
	int64_t number = check(accel, field, false);

	if (number < 0)
		return number;
	if (field == GPUTOPO_FIELD_MEMORY_AVAILABLE && accel->topology->may_start)
		number = source_available_memory(accel);
	else
		number = find_number(accel, field);
	if (number < 0 && field == GPUTOPO_FIELD_WORKING_SET)
		number = working_set(accel);
	return number < 0 ? unknown(accel, field) : number;
}

const char *gputopo_accel_get_text(const struct gputopo_accel *accel, enum gputopo_field field)
{
	const struct value *value;

	if (check(accel, field, true) < 0)
		return NULL;
	value = find_value(accel, field);
	if (!value)
		unknown(accel, field);
	return value ? value->text : NULL;
}

const char *gputopo_accel_get_capability(const struct gputopo_accel *accel, size_t index,
					 const char **value)
{
	for (enum source source = SOURCE_LOADED; accel && source <= SOURCE_OPENCL; source++) {
		const struct vector *pairs;

		if (source == SOURCE_DRM)
			continue;
		pairs = &source_ask(accel, source)->capabilities;
		if (index < pairs->count / 2) {
			if (value)
				*value = pairs->items[2 * index + 1];
			return pairs->items[2 * index];
		}
		index -= pairs->count / 2;
	}
	return NULL;
}

const char *gputopo_topology_get_problem(const struct gputopo_topology *topology, size_t index)
{
	if (topology) {
		/* The same topology, by way of an accelerator, for its lock. There is always the
		 * CPU. */
		struct gputopo_topology *own =
			((struct gputopo_accel *)topology->accels.items[0])->topology;
		FORK_SAFE_LOCKED(&own->lock);

		return vector_at(&own->problems, index);
	}
	return NULL;
}

struct gputopo_path query_path(const struct gputopo_topology *topology, struct end a, struct end b)
{
	if (a.accel && path_may_use_links(a, b))
		source_ask(a.accel, SOURCE_NVML);
	if (b.accel && path_may_use_links(a, b))
		source_ask(b.accel, SOURCE_NVML);
	return path_between(topology, a, b);
}

int gputopo_topology_get_path(const struct gputopo_topology *topology, const char *a, const char *b,
			      struct gputopo_path *path, size_t path_size)
{
	struct gputopo_path found;
	struct end ends[2];
	int r = topology && a && b && path ? end_find(topology, a, &ends[0]) :
					     error_null_argument();

	if (r == 0)
		r = end_find(topology, b, &ends[1]);
	if (r != 0)
		return r;
	found = query_path(topology, ends[0], ends[1]);
	fill_sized(path, path_size, &found, sizeof(found));
	return 0;
}
