#!/bin/bash
# The conformance suite on the fake driver.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
tests/conformance/conformance cuda || fail "status $?"
