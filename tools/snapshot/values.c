/* SPDX-License-Identifier: MIT */
#include "tools/snapshot/values.h"

#include <inttypes.h>
#include <strings.h>

#include "lib/base/text.h"
#include "lib/map/topology/bridges.h"

void values_note(struct values values, int result)
{
	if (*values.result == 0 && result < 0)
		*values.result = result;
}

void values_refuse(struct values values, const char *key, const char *expected)
{
	if (*values.result == 0)
		*values.result = error_set(-EINVAL, "%.64s: it must be %s", key, expected);
}

static json_t *find(struct values values, const char *key)
{
	json_t *value = *values.result == 0 ? json_object_get(values.object, key) : NULL;

	return json_is_null(value) ? NULL : value;
}

json_t *values_get(struct values values, const char *key, json_type type)
{
	static const char *const names[] = {
		[JSON_OBJECT] = "an object", [JSON_ARRAY] = "an array", [JSON_STRING] = "a string"
	};
	json_t *value = find(values, key);

	if (!value || json_typeof(value) == type)
		return value;
	values_refuse(values, key, names[type]);
	return NULL;
}

const char *values_text(struct values values, const char *key)
{
	return json_string_value(values_get(values, key, JSON_STRING));
}

void values_copy_text(struct values values, const char *key, char **copy)
{
	const char *text = values_text(values, key);

	if (text)
		values_note(values, text_assign(copy, text));
}

/* Other programs may write 300e9 for a whole number. */
int64_t values_number(struct values values, const char *key, int64_t most)
{
	json_t *value = find(values, key);
	double real = json_number_value(value);
	int64_t number =
		json_is_real(value) && real >= 0 && real < 9e18 && real == (double)(int64_t)real ?
			(int64_t)real :
			-1;
	char expected[64];

	if (json_is_integer(value))
		number = json_integer_value(value);
	if (!value || (number >= 0 && number <= most))
		return value ? number : UNKNOWN;
	snprintf(expected, sizeof(expected), "a whole number from 0 to %" PRId64, most);
	values_refuse(values, key, expected);
	return UNKNOWN;
}

int values_flag(struct values values, const char *key)
{
	json_t *value = find(values, key);

	if (value && !json_is_boolean(value))
		values_refuse(values, key, "true or false");
	return json_is_boolean(value) ? json_is_true(value) : UNKNOWN;
}

int values_hex(struct values values, const char *key)
{
	const char *text = values_text(values, key);

	if (text && strlen(text) == 4 && strspn(text, "0123456789abcdefABCDEF") == 4)
		return (int)strtol(text, NULL, 16);
	if (text)
		values_refuse(values, key, "four hexadecimal digits");
	return UNKNOWN;
}

int values_speed(struct values values, const char *key)
{
	json_t *value = find(values, key);
	double speed = json_number_value(value) * 1000 + 0.5;

	if (speed >= 1 && speed < PCI_SPEED_MAX + 1)
		return (int)speed;
	if (value)
		values_refuse(values, key, "a speed in GT/s");
	return UNKNOWN;
}

pci_address values_address(struct values values, const char *key)
{
	const char *text = values_text(values, key);
	pci_address address = PCI_ADDRESS_NONE;

	if (text && !pci_address_parse(text, &address))
		values_refuse(values, key, "a PCI address such as 0000:07:00.0");
	return address;
}

struct cpuset values_cpus(struct values values, const char *key)
{
	const char *text = values_text(values, key);
	struct cpuset cpus;

	if (!cpuset_parse_list(text ? text : "", &cpus))
		values_refuse(values, key, "a list such as 0-3,8, of CPUs below 8192");
	return cpus;
}

size_t values_choice(struct values values, const char *key, const char *const words[], size_t count)
{
	const char *text = values_text(values, key);

	for (size_t i = 0; text && i < count; i++)
		if (words[i] && strcasecmp(text, words[i]) == 0)
			return i;
	if (text)
		values_refuse(values, key, "one of the words in gputopo-snapshot(5)");
	return 0;
}

void values_each(struct values values, const char *key,
		 void (*function)(struct values item, size_t index, void *data), void *data)
{
	json_t *array = values_get(values, key, JSON_ARRAY);

	for (size_t i = 0; i < json_array_size(array) && *values.result == 0; i++) {
		struct values item = { json_array_get(array, i), values.result };

		if (json_is_object(item.object))
			function(item, i, data);
		else
			values_note(values, error_set(-EINVAL, "it must be an object"));
		if (*values.result < 0)
			error_describe("%s[%zu]: %s", key, i, error_message());
	}
}
