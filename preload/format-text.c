/* SPDX-License-Identifier: MIT */
#include "preload/formats.h"

#define WORDS(name, key, words) words,

static const char *const kinds[] = { KINDS(WORDS) }, *const outcomes[] = { OUTCOMES(WORDS) };

static void print_count(FILE *stream, const struct count *count)
{
	fprintf(stream, " %9llu %11.1f %8.3f", (unsigned long long)count->calls,
		(double)count->bytes / (double)MIB, count_seconds(count));
}

static void print_row(FILE *stream, enum kind kind, size_t class)
{
	static const char *const sizes[SIZE_CLASSES] = { "<64K", "64K-2M", "2M-64M", ">=64M" };
	const struct row *row = &tally.rows[kind][class];

	fprintf(stream, "  %-18s %-6s", kinds[kind], sizes[class]);
	print_count(stream, &row->all);
	if (row_rate(row) < 0)
		fprintf(stream, " %6s", "-");
	else
		fprintf(stream, " %6.1f", row_rate(row) / 1e9);
	fprintf(stream, " %10.0f%%\n",
		row->all.bytes ? 100 * (double)row->accelerated_bytes / (double)row->all.bytes : 0);
}

static void print_rows(FILE *stream)
{
	bool is_first = true;

	for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
		for (size_t class = 0; class < SIZE_CLASSES; class ++) {
			if (!tally.rows[kind][class].all.calls)
				continue;
			if (is_first)
				fprintf(stream, "  %-18s %-6s %9s %11s %8s %6s %11s\n", "KIND",
					"SIZE", "CALLS", "MiB", "SECONDS", "GB/s", "ACCELERATED");
			is_first = false;
			print_row(stream, kind, class);
		}
	}
	if (is_first)
		fputs("  It copied and pinned nothing.\n", stream);
}

static void print_outcomes(FILE *stream)
{
	const char *label = "left to the driver";

	for (enum outcome outcome = OUTCOME_OFF; outcome < OUTCOME_COUNT; outcome++) {
		if (!tally.outcomes[outcome].calls)
			continue;
		fprintf(stream, "  %-25s", label);
		print_count(stream, &tally.outcomes[outcome]);
		fprintf(stream, "  %s\n", outcomes[outcome]);
		label = "";
	}
}

void format_text(FILE *stream, const struct summary *summary)
{
	fputs("gpu-topo: transfers of ", stream);
	if (summary->rank >= 0)
		fprintf(stream, "rank %ld, ", summary->rank);
	fprintf(stream, "%s (process %d on %s), in a run of %.1f s %s --accelerate\n",
		summary->program, (int)getpid(), summary->host, summary->seconds,
		process.accelerates ? "with" : "without");
	print_rows(stream);
	print_outcomes(stream);
	if (tally.waits.calls)
		fprintf(stream,
			"  Large pageable copies also waited %.3f s for their streams' earlier work.\n",
			count_seconds(&tally.waits));
	if (tally.located_bytes)
		fprintf(stream, "  Of %.1f MiB in large copies, %.1f MiB was far from the GPU.\n",
			(double)tally.located_bytes / (double)MIB,
			(double)tally.far_bytes / (double)MIB);
	if (tally.unknown_functions)
		fprintf(stream,
			"  Calls of unknown versions are not counted; the program looked up %llu.\n",
			(unsigned long long)tally.unknown_functions);
	for (size_t i = 0; i < summary->advice_count; i++)
		fprintf(stream, "  Advice: %s\n", summary->advice[i]);
}
