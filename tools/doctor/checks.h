/* SPDX-License-Identifier: MIT */
/* The checks. Each is a pure function of the exam, but for memlock. */
#pragma once

#include "tools/doctor/findings.h"

/* Of the PCI tree and the links beside it. */
void check_acs_redirect(struct exam *exam);
void check_acs_unknown(struct exam *exam);
void check_iommu(struct exam *exam);
void check_link_width(struct exam *exam);
void check_link_speed(struct exam *exam);
void check_bar(struct exam *exam);
void check_nvlinks(struct exam *exam);

/* Of the kernel, the drivers and the process. */
void check_numa(struct exam *exam);
void check_drivers(struct exam *exam);
void check_peer_memory(struct exam *exam);
void check_masks(struct exam *exam);
void check_binding(struct exam *exam);
void check_huge_pages(struct exam *exam);
void check_memlock(struct exam *exam);
