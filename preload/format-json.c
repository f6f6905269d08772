/* SPDX-License-Identifier: MIT */
#include "preload/formats.h"

#define KEY(name, key, words) key,

static const char *const kinds[] = { KINDS(KEY) }, *const outcomes[] = { OUTCOMES(KEY) };

/* The text is printable UTF-8 already. */
static void put_text(FILE *stream, const char *text)
{
	fputc('"', stream);
	for (; *text; text++)
		fprintf(stream, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
	fputc('"', stream);
}

/* Not the first of its object. A negative one is unknown. */
static void put_number(FILE *stream, const char *key, double number)
{
	if (number < 0)
		fprintf(stream, ",\"%s\":null", key);
	else
		fprintf(stream, ",\"%s\":%.0f", key, number);
}

static void put_count(FILE *stream, const struct count *count)
{
	fprintf(stream, "\"calls\":%llu,\"bytes\":%llu,\"seconds\":%.6f",
		(unsigned long long)count->calls, (unsigned long long)count->bytes,
		count_seconds(count));
}

static void put_rows(FILE *stream)
{
	const char *comma = "";

	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		for (size_t class = 0; class < SIZE_CLASSES; class ++) {
			const struct row *row = &tally.rows[kind][class];

			if (!row->all.calls)
				continue;
			fprintf(stream, "%s{\"kind\":\"%s\",\"size_from\":%zu,", comma, kinds[kind],
				size_classes[class]);
			put_count(stream, &row->all);
			put_number(stream, "bytes_per_second", row_rate(row));
			put_number(stream, "accelerated_bytes", (double)row->accelerated_bytes);
			fputc('}', stream);
			comma = ",";
		}
	}
}

static void put_outcomes(FILE *stream)
{
	const char *comma = "";

	for (enum outcome outcome = OUTCOME_OFF; outcome < OUTCOME_COUNT; outcome++) {
		if (!tally.outcomes[outcome].calls)
			continue;
		fprintf(stream, "%s\"%s\":{", comma, outcomes[outcome]);
		put_count(stream, &tally.outcomes[outcome]);
		fputc('}', stream);
		comma = ",";
	}
}

void format_json(FILE *stream, const struct summary *summary)
{
	fputs("{\"host\":", stream);
	put_text(stream, summary->host);
	fputs(",\"program\":", stream);
	put_text(stream, summary->program);
	put_number(stream, "pid", getpid());
	put_number(stream, "rank", (double)summary->rank);
	fprintf(stream, ",\"seconds\":%.6f,\"accelerate\":%s,\"transfers\":[", summary->seconds,
		process.accelerates ? "true" : "false");
	put_rows(stream);
	fputs("],\"accelerated\":{", stream);
	put_count(stream, &tally.outcomes[OUTCOME_ACCELERATED]);
	fputs("},\"passed_through\":{", stream);
	put_outcomes(stream);
	fprintf(stream, "},\"wait_seconds\":%.6f", count_seconds(&tally.waits));
	put_number(stream, "located_bytes", (double)tally.located_bytes);
	put_number(stream, "far_bytes", tally.located_bytes ? (double)tally.far_bytes : -1);
	put_number(stream, "unknown_functions", (double)tally.unknown_functions);
	fputs(",\"failure\":", stream);
	if (*summary->failure)
		put_text(stream, summary->failure);
	else
		fputs("null", stream);
	fputs(",\"advice\":[", stream);
	for (size_t i = 0; i < summary->advice_count; i++) {
		fputs(i ? "," : "", stream);
		put_text(stream, summary->advice[i]);
	}
	fputs("]}\n", stream);
}
