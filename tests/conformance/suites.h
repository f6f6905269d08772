/* SPDX-License-Identifier: MIT */
#pragma once

#include "tests/support/mix.h"

/* The CPU, and the first two of the back end. */
void open_every_device(struct mix *mix);

Suite *queue_suite(void);
Suite *memory_suite(void);
Suite *pool_suite(void);
Suite *copy_suite(void);
Suite *async_suite(void);
Suite *file_suite(void);
Suite *commit_suite(void);
Suite *isolation_suite(void);
Suite *batch_suite(void);
Suite *packing_suite(void);
Suite *hash_suite(void);
Suite *between_suite(void);
Suite *huge_suite(void);
Suite *region_suite(void);
Suite *prefetch_suite(void);
Suite *order_suite(void);
Suite *array_suite(void);
Suite *storage_suite(void);
Suite *view_suite(void);
Suite *group_suite(void);
Suite *packed_region_suite(void);
Suite *sleep_suite(void);
Suite *sleep_on_a_full_device_suite(void);
Suite *exit_suite(void);
Suite *checkpoint_suite(void);
Suite *cuda_suite(void);
Suite *opencl_suite(void);
