/* SPDX-License-Identifier: MIT */
/* A record as lines of text, and as a file. docs/checkpoints.md has the format. */
#pragma once

#include "lib/checkpoint/record.h"
#include "lib/mover/commit/commit.h"

/* The caller frees the text. */
int record_to_text(const struct record *record, char **text, size_t *size);

/* Fills an empty record from the text, which it changes. Clear the record even after a failure. */
int record_parse(char *text, struct record *record);

/* The same from a file. It fails with -ENOENT if there is none, and with -EBADMSG if damaged. */
int record_load(const char *path, struct record *record);

/* Begins a durable commit of a record. If the path is a link, that is replaced and not followed. */
int record_begin_commit(const struct environment *environment, const char *path,
			struct gputopo_commit **commit);

/* Adds the record to the commit, as the file of its path, and finishes the commit. */
int record_commit(const struct record *record, struct gputopo_commit *commit);
