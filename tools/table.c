/* SPDX-License-Identifier: MIT */
#include "tools/table.h"

#include <libsmartcols.h>
#include <stdarg.h>

#include "lib/base/error.h"

struct table table_new(const char *const headings[])
{
	struct table table = { scols_new_table() };

	table.failed = !table.table;
	for (size_t i = 0; headings[i] && !table.failed; i++)
		table.failed =
			!scols_table_new_column(table.table, headings[i], 0, i ? 0 : SCOLS_FL_TREE);
	/* As for a file: fitting a narrow terminal would drop columns or cut CPU lists. */
	if (!table.failed)
		scols_table_set_termforce(table.table, SCOLS_TERMFORCE_NEVER);
	return table;
}

void table_row(struct table *table, struct libscols_line *parent)
{
	table->row = table->failed ? NULL : scols_table_new_line(table->table, parent);
	table->failed = !table->row;
	table->column = 0;
}

void table_cell(struct table *table, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	table->failed = table->failed || vasprintf(&text, format, arguments) < 0 ||
			scols_line_refer_data(table->row, table->column++, text) < 0;
	va_end(arguments);
}

void table_text(struct table *table, const char *text)
{
	table_cell(table, "%s", text && *text ? text : "-");
}

void table_number(struct table *table, int number)
{
	if (number < 0)
		table_text(table, NULL);
	else
		table_cell(table, "%d", number);
}

int table_print(struct table *table, const char *if_empty)
{
	if (!table->failed && scols_table_is_empty(table->table))
		puts(if_empty);
	else if (!table->failed)
		table->failed = scols_print_table(table->table) < 0;
	scols_unref_table(table->table);
	return table->failed ? error_no_memory() : 0;
}
