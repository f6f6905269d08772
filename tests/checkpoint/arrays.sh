#!/bin/bash
# Checkpoints of arrays, on the CPU and on the fake driver.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

# The kills take thousands of syncs, which are slow on a disk and prove nothing more there.
memory=$(mktemp -d -p /dev/shm || echo "$scratch")
trap 'rm -rf "$scratch" "$memory"' EXIT
FORMAT_1=$(realpath "$srcdir/tests/checkpoint/format-1")
export TMPDIR=$scratch FORMAT_1
TMPDIR=$memory CK_EXCLUDE_TAGS=snapshot tests/checkpoint/arrays host || fail "on the CPU: status $?"
use_fake_driver
CK_EXCLUDE_TAGS=trust FAKE_CUDA_MIB=512 tests/checkpoint/arrays cuda || fail "on the fake driver: status $?"
