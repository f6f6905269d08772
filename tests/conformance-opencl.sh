#!/bin/bash
# The conformance suite on two of PoCL's devices.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

# on_device INDEX SUITES: runs all but those suites, whose code is the same on every back end.
on_device() {
	CK_EXCLUDE_TAGS="commit $2" tests/conformance/conformance opencl "$1" || fail "device $1: status $?"
}

use_pocl
if grep -q __tsan_init gpu-topo; then
	# TSan slows PoCL down tenfold, and sees the regions' locking on the other back ends.
	on_device 0 "array storage checkpoint exit view prefetch group order"
	exit 0
elif is_sanitized; then
	on_device 0 "storage checkpoint"
else
	on_device 0 ""
	on_device 1 "array storage checkpoint exit view prefetch group"
fi
if [ -e tests/fake-cuda/.libs/libcuda.so.1 ]; then
	use_fake_driver
	for suite in between region array; do
		[ $suite != array ] || ! is_sanitized || continue
		MIX_SEED=20 MIX_ROUNDS=4 CONFORMANCE_EVERYTHING=1 CK_RUN_SUITE=$suite tests/conformance/conformance cuda
	done
fi
