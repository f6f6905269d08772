/* SPDX-License-Identifier: MIT */
#pragma once

/*
 * Turns each byte that is not part of a printable UTF-8 character into a ?. What is left is safe on
 * a terminal, and valid in JSON and XML.
 */
void make_printable(char *text);
