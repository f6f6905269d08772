/* SPDX-License-Identifier: MIT */
/* Hooks that describe a block as the allocation that it stands for, and not as its mapping. */
#pragma once

#include "preload/driver.h"

__typeof__(cuMemGetAddressRange) attribute_get_range;
__typeof__(cuPointerGetAttribute) attribute_get;
__typeof__(cuPointerGetAttributes) attribute_get_many;
__typeof__(cuPointerSetAttribute) attribute_set;
