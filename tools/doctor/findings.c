/* SPDX-License-Identifier: MIT */
#include "tools/doctor/findings.h"

#include <stdarg.h>

#include "lib/base/printable.h"

const char *const severity_words[] = { "note", "warning", "error" };

static bool says(const json_t *finding, const char *key, const char *text)
{
	return strcmp(json_text_at(finding, key), text) == 0;
}

void exam_find(struct exam *exam, enum severity severity, const struct gputopo_pci *device,
	       const char *fix, const char *format, ...)
{
	json_t *finding = NULL;
	char message[2 * ERROR_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	make_printable(message);
	for (size_t i = json_array_size(exam->findings); i-- && !finding;) {
		finding = json_array_get(exam->findings, i);
		if (!says(finding, "message", message) ||
		    !says(finding, "severity", severity_words[severity]))
			finding = NULL;
	}
	if (!finding) {
		finding = json_pack("{ss ss s[] ss ss}", "check", exam->check, "severity",
				    severity_words[severity], "devices", "message", message, "fix",
				    fix);
		json_push(&exam->findings, finding);
	}
	if (exam->findings && device &&
	    json_array_append_new(json_object_get(finding, "devices"),
				  json_string(device->address_text)) < 0)
		json_decref(steal(&exam->findings));
}
