#!/bin/bash
# The conformance suite on the fake driver.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
tests/conformance/conformance cuda || fail "status $?"

# limited SETTING WARNING SUITE...: those suites again, on a driver that lacks something and says so.
limited() {
	local suite
	for suite in "${@:3}"; do
		env "$1" FORESEEN_WARNING="$2" CK_RUN_SUITE="$suite" tests/conformance/conformance cuda ||
			fail "$suite with $1: status $?"
	done
}

# Whoever names one suite wants only that.
[ -z "${CK_RUN_SUITE:-}" ] || exit 0
FAKE_CUDA_GPUS=fa4e:01:00.0,fa4e:02:00.0 FAKE_CUDA_MIB=64 CK_RUN_SUITE=sleep-full \
	tests/conformance/conformance cuda || fail "sleep-full: status $?"
FAKE_CUDA_GPUS=fa4e:01:00.0,fa4e:02:00.0 CK_RUN_SUITE=order \
	tests/conformance/conformance cuda || fail "order on two GPUs: status $?"
limited FAKE_CUDA_REFUSES=cuMemHostRegister "cuMemHostRegister failed" copy batch
limited CUDA_DISABLE_PTX_JIT=1 "cannot compile" batch file packed sleep
limited FAKE_CUDA_REFUSES=cuMemCreate "no virtual memory" region group
limited FAKE_CUDA_REFUSES=cuMemGetAllocationGranularity,cuMemAddressReserve "no virtual memory" view
