#!/bin/bash
# Placement under a real kernel with three NUMA nodes.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

[ -n "${NUMA_GUEST_CACHE:-}" ] || skip "set NUMA_GUEST_CACHE to a folder; it needs Debian and QEMU"
use_fake_driver
# A real driver's pinning keeps the kernel from moving the pages, and the fake's does not.
export NUMA_GUEST_APPEND=numa_balancing=disable
"$srcdir/tests/numa/guest" env "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" tests/numa/placement || fail "status $?"
