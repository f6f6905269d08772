/* SPDX-License-Identifier: MIT */
#pragma once

/* Unpins pages of the application's that are out of the registry, and frees their record. */
void host_unpin_left(void *pages);
