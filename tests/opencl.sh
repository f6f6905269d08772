#!/bin/bash
# OpenCL's devices, on two of PoCL's.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

./gpu-topo --version | grep -q ', OpenCL' || skip "this build has no OpenCL"
[ -f /etc/OpenCL/vendors/pocl.icd ] || skip "it needs PoCL"
command -v clinfo >/dev/null || skip "it needs clinfo"
export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd POCL_DEVICES="pthread pthread" POCL_CACHE_DIR=$scratch
unset OCL_ICD_FILENAMES
# PoCL keeps what it allocates.
export ASAN_OPTIONS=detect_leaks=0

load --runtimes
has '[.accelerators[] | select(.type == "cpu") | [.id, .opencl_index, .warp_width, .float64]]' \
	'[["cpu0",0,1,true],["cpu1",1,1,true]]'
agrees_with_clinfo cpu1
