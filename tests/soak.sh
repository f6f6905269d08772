#!/bin/bash
# A soak on two GPUs of the fake driver. SOAK_SECONDS makes it a long one.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
FAKE_CUDA_GPUS=fa4e:01:00.0,fa4e:02:00.0 FAKE_CUDA_MIB=1024 tests/soak/soak cuda "${SOAK_SECONDS:-3}"
