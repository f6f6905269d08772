/* SPDX-License-Identifier: MIT */
#include "lib/checkpoint/record-text.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "lib/base/text.h"
#include "lib/mover/file/file-io.h"

#define MAGIC "gputopo-checkpoint"
#define VERSION_WRITTEN 1
#define RECORD_SIZE_MOST (4 * GIB)
#define CHECKSUM_DIGITS 16
#define CHECKSUMS_IN_LINE 4
#define WHITE_SPACE " \t\r\n"

/* A text is one word in quotes, in which a byte that could be taken for anything else is %XX. */
static void put_text(FILE *out, const char *text)
{
	fputs(" \"", out);
	for (const unsigned char *at = (const unsigned char *)text; *at; at++)
		if (*at <= ' ' || *at > '~' || *at == '%' || *at == '"')
			fprintf(out, "%%%02X", *at);
		else
			fputc(*at, out);
	fputc('"', out);
}

static void put_numbers(FILE *out, const size_t *numbers, int count)
{
	for (int i = 0; i < count; i++)
		fprintf(out, " %zu", numbers[i]);
}

static void put_file(FILE *out, const struct recorded_file *file)
{
	fputs("file", out);
	put_text(out, file->name);
	fprintf(out, " %zu %zu", file->size, file->block_size);
	for (size_t i = 0; i < file_blocks(file); i++)
		fprintf(out, "%s %016" PRIx64, i % CHECKSUMS_IN_LINE ? "" : "\n",
			file->checksums[i]);
	fputc('\n', out);
}

static void put_array(FILE *out, const struct recorded_array *array)
{
	const struct recorded_box *box;

	fputs("array", out);
	put_text(out, array->name);
	put_text(out, array->type);
	fprintf(out, " %zu %s %d", array->element_size, array->order == GPUTOPO_ORDER_C ? "C" : "F",
		array->dimensions);
	put_numbers(out, array->extent, array->dimensions);
	vector_foreach (box, &array->boxes) {
		fprintf(out, "\nbox %zu %zu", box->file->index, box->offset);
		put_numbers(out, box->start, array->dimensions);
		put_numbers(out, box->count, array->dimensions);
	}
	fputc('\n', out);
}

static int format(const struct record *record, char **text, size_t *size, uint64_t *checksum)
{
	FILE *out = open_memstream(text, size);
	const struct recorded_array *array;
	const struct recorded_file *file;
	bool has_failed;

	if (!out)
		return error_no_memory();
	fprintf(out, MAGIC " %d\nauthor %zu %zu\n", VERSION_WRITTEN, record->author.number,
		record->author.ranks);
	vector_foreach (file, &record->files)
		put_file(out, file);
	vector_foreach (array, &record->arrays)
		put_array(out, array);
	has_failed = fflush(out) != 0;
	*checksum = has_failed ? 0 : checksum_of(*text, *size);
	fprintf(out, "end %016" PRIx64 "\n", *checksum);
	has_failed |= ferror(out);
	return fclose(out) != 0 || has_failed || !*text ? error_no_memory() : 0;
}

int record_to_text(const struct record *record, char **text, size_t *size)
{
	return format(record, text, size, &(uint64_t){ 0 });
}

struct parser {
	char *next;
	const char *end;
	struct record *record;
	struct recorded_array *array; /* the latest */
};

/* Returns an empty word at the end of the text. */
static char *take_word(struct parser *parser)
{
	char *word = parser->next + strspn(parser->next, WHITE_SPACE);

	parser->next = word + strcspn(word, WHITE_SPACE);
	if (*parser->next)
		*parser->next++ = '\0';
	return word;
}

static bool take_keyword(struct parser *parser, const char *keyword)
{
	return strcasecmp(take_word(parser), keyword) == 0;
}

static bool take_numbers(struct parser *parser, size_t *numbers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!text_parse_count(take_word(parser), &numbers[i]))
			return false;
	return true;
}

static bool take_checksum(struct parser *parser, uint64_t *checksum)
{
	const char *word = take_word(parser);

	*checksum = strtoull(word, NULL, 16);
	return strspn(word, "0123456789abcdefABCDEF") == CHECKSUM_DIGITS && !word[CHECKSUM_DIGITS];
}

static bool take_text(struct parser *parser, const char **text)
{
	char *to = take_word(parser);
	const char *from = to;

	*text = to;
	if (*from++ != '"')
		return false;
	for (; *from && *from != '"'; to++) {
		if (*from != '%') {
			*to = *from++;
			continue;
		}
		if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
			return false;
		*to = (char)strtoul((char[]){ from[1], from[2], 0 }, NULL, 16);
		from += 3;
	}
	*to = '\0';
	return strcmp(from, "\"") == 0;
}

static int refuse(const char *what)
{
	return error_set(-EBADMSG, "%s is malformed", what);
}

/* A name with a folder in it would let a record point at any file. */
static int take_file(struct parser *parser)
{
	struct recorded_file *file;
	const char *name;
	int r;

	if (!take_text(parser, &name) || !*name || strchr(name, '/'))
		return refuse("a file's name");
	r = record_add_file(parser->record, name, &file);
	if (r != 0)
		return r;
	if (!take_numbers(parser, &file->size, 1) || !take_numbers(parser, &file->block_size, 1) ||
	    file->block_size < BLOCK_SIZE_LEAST || file->block_size > BLOCK_SIZE_MOST ||
	    file->block_size & (file->block_size - 1) ||
	    file_blocks(file) > (size_t)(parser->end - parser->next) / CHECKSUM_DIGITS)
		return refuse("a file's size");
	file->checksums = calloc(file_blocks(file) + 1, sizeof(*file->checksums));
	if (!file->checksums)
		return error_no_memory();
	for (size_t i = 0; i < file_blocks(file); i++)
		if (!take_checksum(parser, &file->checksums[i]))
			return refuse("a checksum");
	return 0;
}

static int take_array(struct parser *parser)
{
	struct gputopo_array array = { NULL };
	const char *order;
	size_t dimensions, size;

	if (!take_text(parser, &array.name) || !take_text(parser, &array.type) ||
	    !take_numbers(parser, &array.element_size, 1))
		return refuse("an array");
	order = take_word(parser);
	array.order = strcasecmp(order, "C") == 0 ? GPUTOPO_ORDER_C : GPUTOPO_ORDER_FORTRAN;
	if ((array.order != GPUTOPO_ORDER_C && strcasecmp(order, "F") != 0) ||
	    !take_numbers(parser, &dimensions, 1) || dimensions > DIMENSIONS_MAX ||
	    !take_numbers(parser, array.extent, dimensions))
		return refuse("an array's shape");
	array.dimensions = (int)dimensions;
	if (array_check(&array, &size) < 0 ||
	    (parser->array && strcmp(parser->array->name, array.name) >= 0))
		return refuse("an array");
	return record_add_array(parser->record, &array, &parser->array);
}

static int take_box(struct parser *parser)
{
	const struct recorded_file *file;
	struct gputopo_array array;
	size_t index, offset, size;

	if (!parser->array)
		return refuse("a box");
	array = recorded_array_describe(parser->array);
	if (!take_numbers(parser, &index, 1) || !take_numbers(parser, &offset, 1) ||
	    !take_numbers(parser, array.start, (size_t)array.dimensions) ||
	    !take_numbers(parser, array.count, (size_t)array.dimensions) ||
	    !(file = vector_at(&parser->record->files, index)) || array_check(&array, &size) < 0 ||
	    !size || !range_fits(offset, size, file->size))
		return refuse("a box");
	return recorded_array_add_box(parser->array, &array, file, offset);
}

/* The checksum is that of the text as we write it, so an editor's line ends do not change it. */
static int take_end(struct parser *parser)
{
	AUTO_FREE char *text = NULL;
	uint64_t stated, checksum;
	size_t size;
	int r;

	if (!take_checksum(parser, &stated) || *take_word(parser))
		return refuse("its end");
	r = format(parser->record, &text, &size, &checksum);
	return r == 0 && checksum != stated ? error_set(-EBADMSG, "its own checksum is wrong") : r;
}

static int take_lines(struct parser *parser)
{
	struct record *record = parser->record;
	int r = 0;

	if (!take_keyword(parser, "author") || !take_numbers(parser, &record->author.number, 1) ||
	    !take_numbers(parser, &record->author.ranks, 1))
		return refuse("its author");
	while (r == 0) {
		const char *keyword = take_word(parser);

		if (strcasecmp(keyword, "end") == 0)
			return take_end(parser);
		if (strcasecmp(keyword, "file") == 0)
			r = take_file(parser);
		else if (strcasecmp(keyword, "array") == 0)
			r = take_array(parser);
		else if (strcasecmp(keyword, "box") == 0)
			r = take_box(parser);
		else
			r = *keyword ? refuse("a line") : error_set(-EBADMSG, "it is cut short");
	}
	return r;
}

/* The checksum covers the version, so a record that passes as ours has had its version changed. */
int record_parse(char *text, struct record *record)
{
	struct parser parser = { text, text + strlen(text), record };
	size_t version;
	int r;

	if (!take_keyword(&parser, MAGIC) || !take_numbers(&parser, &version, 1))
		return refuse("its first line");
	r = take_lines(&parser);
	if (version == VERSION_WRITTEN || r == -ENOMEM)
		return r;
	return r == 0 ? error_set(-EBADMSG, "its version is wrong") :
			error_set(-ENOTSUP, "it is of format %zu; read it with a later release",
				  version);
}

int record_load(const char *path, struct record *record)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	AUTO_FREE char *text = NULL;
	struct stat status;
	size_t size;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return path_fail(path, "read");
	if (!S_ISREG(status.st_mode) || (size_t)status.st_size > RECORD_SIZE_MOST)
		return error_set(-EBADMSG, "%.400s is no record, which is a file of at most %s",
				 path, SIZE_TEXT(RECORD_SIZE_MOST));
	r = text_read(fd, (size_t)status.st_size, &text, &size);
	if (r < 0)
		return error_set(r == -ENOMEM ? r : -EIO, "cannot read %.400s: %s", path,
				 error_message());
	r = record_parse(text, record);
	return r < 0 ? error_set(r, "the record %.400s %s: %s", path,
				 r == -EBADMSG ? "is damaged" : "cannot be read", error_message()) :
		       0;
}

/* A record names the files beside it, so where a link points it would spoil another checkpoint. */
int record_begin_commit(const struct environment *environment, const char *path,
			struct gputopo_commit **commit)
{
	const int r = commit_begin(environment, path, GPUTOPO_DURABLE, commit);

	if (r == 0) {
		(*commit)->follows_link = false;
		staging_release(&(*commit)->linked);
	}
	return r;
}

int record_commit(const struct record *record, struct gputopo_commit *commit)
{
	struct file_access access = { NULL };
	AUTO_FREE char *text = NULL;
	size_t size;
	int r = record_to_text(record, &text, &size);

	if (r == 0 && size > RECORD_SIZE_MOST)
		r = error_set(-EFBIG, "the record would be over %s; save fewer, larger boxes",
			      SIZE_TEXT(RECORD_SIZE_MOST));
	if (r == 0)
		r = commit_add(commit, NULL, &access.file);
	if (r == 0)
		r = file_begin_writing(&access, size);
	if (r == 0)
		r = file_write(&access, 0, size, text);
	file_drop(access.file);
	return r != 0 ? r : gputopo_commit_finish(commit);
}
