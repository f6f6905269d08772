/* SPDX-License-Identifier: MIT */
/* An XML document as a tree, and its attributes as values. Errors name the line. */
#pragma once

#include "lib/base/cpuset.h"
#include "lib/base/error.h"
#include "lib/base/vector.h"
#include "lib/map/topology/pci-address.h"

#define XML_DEPTH_MAX 128
#define XML_ATTRIBUTES_MAX 1024
#define XML_ALL_ATTRIBUTES_MAX 1000000
#define XML_ELEMENTS_MAX 200000

struct element {
	unsigned long line;
	struct element *parent;
	struct vector children;
	char *text; /* NULL if there is none but white space */
	size_t text_length;
	char strings[]; /* its name, then each attribute's name and value, then an empty one */
};

int xml_parse(const char *data, size_t size, struct element **root);
void xml_free(struct element **root);

static inline bool xml_is(const struct element *element, const char *name)
{
	return strcmp(element->strings, name) == 0;
}

/* NULL if it is absent. */
const char *xml_attribute(const struct element *element, const char *name);

/* Whether it has the attribute with this value, in any letter case. */
bool xml_has(const struct element *element, const char *name, const char *value);

#define xml_error(element, ...)       \
	(error_describe(__VA_ARGS__), \
	 error_set(-EINVAL, "line %lu: %s", (element)->line, error_message()))

/* Says that an attribute is absent, or is not what was expected. */
int xml_bad_attribute(const struct element *element, const char *name, const char *expected);

/* Puts the element's line before the message of a failure. */
static inline int xml_at(const struct element *element, int result)
{
	return result < 0 ? error_set(result, "line %lu: %s", element->line, error_message()) :
			    result;
}

/* An attribute that is absent or empty gives -ENODATA and the empty set. Base 16 may have a 0x. */
int xml_number(const struct element *element, const char *name, int base, int64_t most,
	       int64_t *number);
int xml_mask(const struct element *element, const char *name, struct cpuset *set);

/* This one must be there. */
int xml_address(const struct element *element, const char *name, pci_address *address);
