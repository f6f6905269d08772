#!/bin/bash
# Several GPUs and a failing driver, on the fake.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
LD_LIBRARY_PATH=$PWD/tests/fake-nvml/.libs:$LD_LIBRARY_PATH tests/multi-gpu/multi-gpu
has_nvml || skip "this build has no NVML, so only part ran"
