#!/bin/bash
# The conformance suite on the CPU.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

tests/conformance/conformance host
