/* SPDX-License-Identifier: MIT */
/* gpu-topo config: the settings that a program would get here. */
#include "lib/base/printable.h"
#include "lib/base/settings.h"
#include "tools/commands.h"
#include "tools/json.h"
#include "tools/table.h"

static const char *const origin_words[] = { "preset", "file", "program", "environment" };

static const char *value_of(const struct settings *settings, size_t index, char text[PATH_MAX])
{
	settings_format(settings, index, text, PATH_MAX);
	make_printable(text);
	return text;
}

static int print_json(const struct settings *settings, const char *file)
{
	json_t *rows = json_array();
	char text[PATH_MAX];

	for (size_t i = 0; settings_key(i); i++)
		json_push(&rows, json_pack("{ss ss ss}", "key", settings_key(i), "value",
					   value_of(settings, i, text), "from",
					   origin_words[settings->origins[i]]));
	return json_print(json_pack("{ss so}", "file", file, "settings", rows));
}

int command_config(const struct options *options)
{
	char text[PATH_MAX], file[PATH_MAX];
	const char *const sources[] = { "the preset", file, "the program", SETTINGS_VARIABLE };
	struct settings settings;
	struct table table;
	int r = config_resolve(NULL, &settings);

	snprintf(file, sizeof(file), "%s", config_file());
	make_printable(file);
	if (r < 0 || options->json)
		return r < 0 ? r : print_json(&settings, file);
	table = table_new((const char *[]){ "SETTING", "VALUE", "~FROM", NULL });
	for (size_t i = 0; settings_key(i); i++) {
		table_row(&table, NULL);
		table_text(&table, settings_key(i));
		table_text(&table, value_of(&settings, i, text));
		table_text(&table, sources[settings.origins[i]]);
	}
	return table_print(&table, "");
}
