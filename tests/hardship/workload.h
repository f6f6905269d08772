/* SPDX-License-Identifier: MIT */
/* Uses every part of the library once, on the rig's back end, and checks its data. */
#pragma once

/*
 * One failure may be injected, so a call that fails must give a reason and work the second time.
 * It leaves the rig's context to be freed.
 */
void workload_run(void);
