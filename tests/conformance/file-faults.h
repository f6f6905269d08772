/* SPDX-License-Identifier: MIT */
/* Makes the library's reads and writes fail. Makemodule.am has a --wrap for each. */
#pragma once

/* With that errno, from now on; 0 ends it. */
void file_faults_fail_all(int code);
void file_faults_fail_direct(int code);

/* Has each call move at most that much, and every other one be interrupted. */
void file_faults_hinder(unsigned int bytes);
