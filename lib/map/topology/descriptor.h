/* SPDX-License-Identifier: MIT */
/* What one source says of an accelerator, and the table of fields. */
#pragma once

#include <gputopo.h>

#include "lib/base/util.h"
#include "lib/base/vector.h"

#define DEVICE_FILES_MAX 256
#define MIG_FILES "/dev/nvidia-caps/"
#define FIELDS (GPUTOPO_FIELD_UNUSABLE_REASON + 1)

/* In the order in which they are asked. All but the first need a live machine, and start late. */
enum source {
	SOURCE_LOADED, /* sysfs, or a file */
	SOURCE_NVML,
	SOURCE_DRM,
	SOURCE_CUDA,
	SOURCE_OPENCL,
	SOURCE_ACCESS, /* what this process is allowed */
	SOURCES
};

enum field_type { FIELD_TEXT, FIELD_NUMBER, FIELD_BYTES, FIELD_FLAG };

struct field {
	const char *name;
	enum field_type type;
	unsigned int sources; /* the late ones that may have it, as bits */
	bool of_card; /* a partition has its card's */
};

extern const struct field fields[FIELDS];

/* All zeros is an empty one. */
struct descriptor {
	struct value {
		bool known;
		int64_t number;
		char *text;
	} values[FIELDS];
	struct vector capabilities; /* keys and values in turn */
	struct vector device_files;
	bool out_of_memory; /* so that a source need not check each of its fields */
};

/* A negative number, or NULL or empty text, leaves the field as it was. */
void descriptor_set_number(struct descriptor *descriptor, enum gputopo_field field, int64_t number);
void descriptor_set_text(struct descriptor *descriptor, enum gputopo_field field, const char *text);
PRINTF(3, 4)
void descriptor_format(struct descriptor *descriptor, enum gputopo_field field, const char *format,
		       ...);

/* Sets the architecture as well. */
void descriptor_set_compute_capability(struct descriptor *descriptor, int major, int minor);

/* Adds a word to a list of words. */
void descriptor_add_word(struct descriptor *descriptor, enum gputopo_field field, const char *word);
PRINTF(3, 4)
void descriptor_add_capability(struct descriptor *descriptor, const char *key, const char *format,
			       ...);

/* Leaves out a repeat, and those past DEVICE_FILES_MAX. */
PRINTF(2, 3) void descriptor_add_file(struct descriptor *descriptor, const char *format, ...);

/* -ENODATA if it is not known. */
int64_t descriptor_number(const struct descriptor *descriptor, enum gputopo_field field);

/* Fills the gaps in a partition's fields from those that it shares with its card. */
void descriptor_inherit(struct descriptor *partition, const struct descriptor *card);

void descriptor_clear(struct descriptor *descriptor);
