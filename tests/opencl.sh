#!/bin/bash
# OpenCL's devices, on two of PoCL's.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_pocl
command -v clinfo >/dev/null || skip "it needs clinfo"

load --runtimes
has '[.accelerators[] | select(.type == "cpu") | [.id, .opencl_index, .warp_width, .float64]]' \
	'[["cpu0",0,1,true],["cpu1",1,1,true]]'
agrees_with_clinfo cpu1

export GPUTOPO_CONFIG=backend=opencl
check_bench opencl "alloc-opencl upload-pageable-opencl" --size 16M
head -c $((40 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"
exits 0 "(opencl)" examples/kmeans/kmeans "$scratch/points" 5
