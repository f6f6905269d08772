/* SPDX-License-Identifier: MIT */
#pragma once

#include "tests/fake-cuda/control.h"
#include "tests/support/support.h"

Suite *choice_suite(void);
Suite *fault_suite(void);
