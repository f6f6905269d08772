#!/bin/bash
# Binding under a real kernel, with a device cgroup and a cpuset.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

[ -n "${NUMA_GUEST_CACHE:-}" ] || skip "set NUMA_GUEST_CACHE to a folder; it needs Debian and QEMU"
"$srcdir/tests/numa/guest" "$srcdir/tests/numa/ranks" "$srcdir" || fail "status $?"
