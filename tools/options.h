/* SPDX-License-Identifier: MIT */
/* The command line. One table of options feeds the parser and the help. */
#pragma once

#include "tools/commands.h"

/* The words that are not options are gathered in argv. */
int options_parse(int argc, char **argv, struct options *options);

/* Fails for one that was given, and is not among the letters. */
int options_check(const struct options *options, const char *letters);

void options_print_help(void);
