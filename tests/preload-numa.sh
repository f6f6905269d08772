#!/bin/bash
# Under a real kernel with several NUMA nodes, a program's pinned memory goes to its GPU's node.
# shellcheck source=tests/preload/checks.sh
. "${srcdir:-.}/tests/preload/checks.sh"

[ -n "${NUMA_GUEST_CACHE:-}" ] || skip "set NUMA_GUEST_CACHE to a folder; it needs Debian and QEMU"
use_fake_driver
# The program runs on node 0, and its GPU is on node 1. Half of what it copies is pinned.
NUMA_GUEST_APPEND=numa_balancing=disable "$srcdir/tests/numa/guest" env "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" \
	FAKE_CUDA_GPUS=0000:43:00.0 GPUTOPO_REPORT_FILE=/dev/fd/1 bash -ec "for accelerate in off on; do
		GPUTOPO_ACCELERATE=\$accelerate LD_PRELOAD=$preload taskset -c 0,1 $programs/scenarios each-kind
	done | cat" >"$report" || fail "status $?"
same "the share of far memory" "$(jq -sc 'map(.far_bytes / .located_bytes)' "$report")" '[1,0.5]'
