#!/bin/bash
# Several GPUs and a failing driver, on the fake.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
tests/multi-gpu/multi-gpu
