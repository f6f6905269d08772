#!/bin/bash
# The conformance suite on the CPU.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

# The fake driver takes the same code through the sanitizers.
! is_sanitized || export CK_EXCLUDE_TAGS="array storage checkpoint commit exit packing hash"
tests/conformance/conformance host
# A sanitizer would need a shadow of all that memory.
if ! grep -qE '__[at]san_init' tests/conformance/conformance; then
	CONFORMANCE_EVERYTHING=1 CK_RUN_SUITE=huge tests/conformance/conformance host
fi
