/* SPDX-License-Identifier: MIT */
#include "lib/map/topology/descriptor.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

#include "lib/base/text.h"

#define NVML (1U << SOURCE_NVML)
#define DRM (1U << SOURCE_DRM)
#define CUDA (1U << SOURCE_CUDA)
#define OPENCL (1U << SOURCE_OPENCL)
#define ACCESS (1U << SOURCE_ACCESS)

const struct field fields[FIELDS] = {
	[GPUTOPO_FIELD_NAME] = { "name", FIELD_TEXT, NVML | CUDA | OPENCL, true },
	[GPUTOPO_FIELD_VENDOR] = { "vendor", FIELD_TEXT, OPENCL, true },
	[GPUTOPO_FIELD_UUID] = { "uuid", FIELD_TEXT, NVML | CUDA | OPENCL },
	[GPUTOPO_FIELD_DRIVER] = { "driver", FIELD_TEXT, 0, true },
	[GPUTOPO_FIELD_DRIVER_VERSION] = { "driver_version", FIELD_TEXT, NVML | DRM | OPENCL,
					   true },
	[GPUTOPO_FIELD_ARCHITECTURE] = { "architecture", FIELD_TEXT, NVML | CUDA, true },
	[GPUTOPO_FIELD_COMPUTE_CAPABILITY] = { "compute_capability", FIELD_TEXT, NVML | CUDA,
					       true },
	[GPUTOPO_FIELD_PTX_VERSION] = { "ptx_version", FIELD_TEXT, CUDA },
	[GPUTOPO_FIELD_OPENCL_C_VERSION] = { "opencl_c_version", FIELD_TEXT, OPENCL },
	[GPUTOPO_FIELD_NVML_INDEX] = { "nvml_index", FIELD_NUMBER, NVML, true },
	[GPUTOPO_FIELD_CUDA_INDEX] = { "cuda_index", FIELD_NUMBER, CUDA },
	[GPUTOPO_FIELD_ROCM_INDEX] = { "rocm_index", FIELD_NUMBER },
	[GPUTOPO_FIELD_HIP_INDEX] = { "hip_index", FIELD_NUMBER, ACCESS },
	[GPUTOPO_FIELD_OPENCL_PLATFORM] = { "opencl_platform", FIELD_NUMBER, OPENCL },
	[GPUTOPO_FIELD_OPENCL_INDEX] = { "opencl_index", FIELD_NUMBER, OPENCL },
	[GPUTOPO_FIELD_MIG_GPU_INSTANCE] = { "mig_gpu_instance", FIELD_NUMBER },
	[GPUTOPO_FIELD_MIG_COMPUTE_INSTANCE] = { "mig_compute_instance", FIELD_NUMBER },
	[GPUTOPO_FIELD_MEMORY] = { "memory_bytes", FIELD_BYTES, NVML | DRM | CUDA | OPENCL },
	[GPUTOPO_FIELD_MEMORY_AVAILABLE] = { "memory_available_bytes", FIELD_BYTES },
	[GPUTOPO_FIELD_LOCAL_MEMORY] = { "local_memory_bytes", FIELD_BYTES, CUDA | OPENCL },
	[GPUTOPO_FIELD_L2_CACHE] = { "l2_cache_bytes", FIELD_BYTES, CUDA | OPENCL },
	[GPUTOPO_FIELD_MAX_ALLOCATION] = { "max_allocation_bytes", FIELD_BYTES, OPENCL },
	[GPUTOPO_FIELD_WORKING_SET] = { "working_set_bytes", FIELD_BYTES },
	[GPUTOPO_FIELD_BAR] = { "bar_bytes", FIELD_BYTES, 0, true },
	[GPUTOPO_FIELD_UNIFIED_MEMORY] = { "unified_memory", FIELD_FLAG, CUDA | OPENCL, true },
	[GPUTOPO_FIELD_COMPUTE_UNITS] = { "compute_units", FIELD_NUMBER, CUDA | OPENCL },
	[GPUTOPO_FIELD_CLOCK_MHZ] = { "clock_mhz", FIELD_NUMBER, NVML | CUDA | OPENCL, true },
	[GPUTOPO_FIELD_THREADS_PER_BLOCK] = { "threads_per_block", FIELD_NUMBER, CUDA | OPENCL },
	[GPUTOPO_FIELD_WORK_ITEM_DIMENSIONS] = { "work_item_dimensions", FIELD_NUMBER,
						 CUDA | OPENCL },
	[GPUTOPO_FIELD_WORK_ITEMS_X] = { "work_items_x", FIELD_NUMBER, CUDA | OPENCL },
	[GPUTOPO_FIELD_WORK_ITEMS_Y] = { "work_items_y", FIELD_NUMBER, CUDA | OPENCL },
	[GPUTOPO_FIELD_WORK_ITEMS_Z] = { "work_items_z", FIELD_NUMBER, CUDA | OPENCL },
	[GPUTOPO_FIELD_WARP_WIDTH] = { "warp_width", FIELD_NUMBER, CUDA | OPENCL },
	[GPUTOPO_FIELD_FLOAT64] = { "float64", FIELD_FLAG, CUDA | OPENCL },
	[GPUTOPO_FIELD_INT64] = { "int64", FIELD_FLAG, CUDA | OPENCL },
	[GPUTOPO_FIELD_EXTENSIONS] = { "extensions", FIELD_TEXT, OPENCL },
	[GPUTOPO_FIELD_FEATURES] = { "features", FIELD_TEXT, CUDA | OPENCL },
	[GPUTOPO_FIELD_USABLE] = { "usable", FIELD_FLAG, ACCESS },
	[GPUTOPO_FIELD_UNUSABLE_REASON] = { "unusable_reason", FIELD_TEXT, ACCESS },
};

const char *gputopo_field_name(enum gputopo_field field)
{
	return (unsigned int)field < FIELDS ? fields[field].name : NULL;
}

/* Declares text, which is NULL if there was no memory for it. */
#define FORMATTED(descriptor, text, format)                  \
	AUTO_FREE char *text = NULL;                         \
	do {                                                 \
		va_list arguments;                           \
		va_start(arguments, format);                 \
		if (vasprintf(&text, format, arguments) < 0) \
			text = NULL;                         \
		va_end(arguments);                           \
		(descriptor)->out_of_memory |= !text;        \
	} while (0)

void descriptor_set_number(struct descriptor *descriptor, enum gputopo_field field, int64_t number)
{
	if (number >= 0)
		descriptor->values[field] = (struct value){ true, number };
}

void descriptor_set_text(struct descriptor *descriptor, enum gputopo_field field, const char *text)
{
	struct value *value = &descriptor->values[field];
	AUTO_FREE char *copy = text ? strdup(text) : NULL;
	const char *trimmed = copy ? text_trim(copy) : "";

	descriptor->out_of_memory |=
		(text && !copy) || (*trimmed && text_assign(&value->text, trimmed) < 0);
	value->known = value->text;
}

void descriptor_format(struct descriptor *descriptor, enum gputopo_field field, const char *format,
		       ...)
{
	FORMATTED(descriptor, text, format);

	descriptor_set_text(descriptor, field, text);
}

void descriptor_set_compute_capability(struct descriptor *descriptor, int major, int minor)
{
	static const struct {
		int first, last; /* as major * 10 + minor */
		const char *name;
	} generations[] = { { 30, 37, "Kepler" },	{ 50, 53, "Maxwell" },
			    { 60, 62, "Pascal" },	{ 70, 72, "Volta" },
			    { 75, 75, "Turing" },	{ 80, 88, "Ampere" },
			    { 89, 89, "Ada Lovelace" }, { 90, 90, "Hopper" },
			    { 100, 121, "Blackwell" } };

	descriptor_format(descriptor, GPUTOPO_FIELD_COMPUTE_CAPABILITY, "%d.%d", major, minor);
	for (size_t i = 0; i < ARRAY_SIZE(generations); i++)
		if (major * 10 + minor >= generations[i].first &&
		    major * 10 + minor <= generations[i].last)
			descriptor_set_text(descriptor, GPUTOPO_FIELD_ARCHITECTURE,
					    generations[i].name);
}

void descriptor_add_word(struct descriptor *descriptor, enum gputopo_field field, const char *word)
{
	const char *before = descriptor->values[field].text;

	descriptor_format(descriptor, field, "%s %s", before ? before : "", word);
}

static void push_text(struct descriptor *descriptor, struct vector *vector, const char *text)
{
	AUTO_FREE char *copy = NULL;

	if (text && text_assign(&copy, text) == 0 && vector_push(vector, copy) == 0)
		steal(&copy);
	else
		descriptor->out_of_memory = true;
}

void descriptor_add_capability(struct descriptor *descriptor, const char *key, const char *format,
			       ...)
{
	FORMATTED(descriptor, text, format);

	push_text(descriptor, &descriptor->capabilities, key);
	push_text(descriptor, &descriptor->capabilities, text);
}

void descriptor_add_file(struct descriptor *descriptor, const char *format, ...)
{
	FORMATTED(descriptor, text, format);
	const char *file;

	vector_foreach (file, &descriptor->device_files)
		if (text && strcmp(file, text) == 0)
			return;
	if (descriptor->device_files.count < DEVICE_FILES_MAX)
		push_text(descriptor, &descriptor->device_files, text);
}

int64_t descriptor_number(const struct descriptor *descriptor, enum gputopo_field field)
{
	return descriptor->values[field].known ? descriptor->values[field].number : -ENODATA;
}

void descriptor_inherit(struct descriptor *partition, const struct descriptor *card)
{
	for (enum gputopo_field field = 0; field < FIELDS; field++) {
		if (!fields[field].of_card || partition->values[field].known)
			continue;
		if (fields[field].type == FIELD_TEXT)
			descriptor_set_text(partition, field, card->values[field].text);
		else
			partition->values[field] = card->values[field];
	}
	partition->out_of_memory |= card->out_of_memory;
}

void descriptor_clear(struct descriptor *descriptor)
{
	for (size_t field = 0; field < FIELDS; field++)
		free(descriptor->values[field].text);
	vector_clear(&descriptor->capabilities, free);
	vector_clear(&descriptor->device_files, free);
	*descriptor = (struct descriptor){ 0 };
}
