# shellcheck shell=bash
# Sourced by each test script, which runs in the build folder with $srcdir set.
set -euo pipefail
: "${srcdir:?run this through make check}"
unset GPUTOPO_CONFIG
export GPUTOPO_CONFIG_FILE=/dev/null
scratch=$(mktemp -d)
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

skip() {
	echo "skipped: $*"
	exit 77
}

# same WHAT ACTUAL EXPECTED
same() {
	[ "$2" = "$3" ] || fail "$1: got '$2', expected '$3'"
}

# exits STATUS TEXT COMMAND...: its output, with stderr, must contain the text.
exits() {
	local status=0 output
	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output == *"$2"* ]] || fail "${*:3}: status $status, output: $output"
}

use_fake_driver() {
	[ -e tests/fake-cuda/.libs/libcuda.so.1 ] || skip "this build has no CUDA back end"
	export LD_LIBRARY_PATH=$PWD/tests/fake-cuda/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# Two of PoCL's devices, and no other platform.
use_pocl() {
	./gpu-topo --version | grep -q ', OpenCL' || skip "this build has no OpenCL"
	[ -f /etc/OpenCL/vendors/pocl.icd ] || skip "it needs PoCL"
	export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd POCL_DEVICES="pthread pthread" POCL_CACHE_DIR=$scratch
	unset OCL_ICD_FILENAMES
	# PoCL keeps what it allocates, and its own locking is not the library's to answer for.
	export ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS="${TSAN_OPTIONS:-} ignore_noninstrumented_modules=1"
}

# make_tree FOLDER: builds it from lines of "path = content" and "path -> target" on stdin.
make_tree() {
	local path kind value
	while read -r path kind value; do
		[[ $path && $path != '#'* ]] || continue
		mkdir -p "$(dirname "$1/$path")"
		if [ "$kind" = '->' ]; then
			ln -s "$value" "$1/$path"
		else
			printf '%b\n' "$value" >"$1/$path"
		fi
	done
}

# check_bench BACKEND CASES OPTION...: those cases run, and their figures agree with each other.
check_bench() {
	local names
	read -ra names <<<"$2"
	./gpu-topo bench --json --rounds 2 "${@:3}" "${names[@]}" >"$scratch/json"
	same cases "$(jq -r --arg backend "$1" '[.cases[] | select(.status == "ok" and
		.backend == $backend and .ours_range[0] <= .ours and .ours <= .ours_range[1] and
		(if .unit == "GB/s" then .ours / .baseline else .baseline / .ours end / .ratio - 1 |
		fabs < 0.001)) | .name] | join(" ")' "$scratch/json")" "$2"
}

# load OPTION...: takes a snapshot for has(), and checks that it reads back exactly.
load() {
	./gpu-topo --json "$@" >"$scratch/json"
	./gpu-topo --json -i "$scratch/json" | cmp - "$scratch/json" || fail "$*: no round trip"
}

# has FILTER EXPECTED: about the snapshot. The filter may use gpus, and between(a; b).
has() {
	same "$1" "$(jq -c 'def gpus: [.accelerators[] | select(.type == "gpu")];
		def between(a; b): .paths[] | select(.a == a and .b == b);'"$1" "$scratch/json")" "$2"
}

# labels OPTION...: the matrix's cells, a row to a line.
labels() {
	./gpu-topo matrix "$@" | awk 'NR > 1 && !NF {exit} NR > 1 {$1 = ""; print substr($0, 2)}'
}

# kfd_gpu TREE NODE LOCATION: a GPU or partition of two compute units.
kfd_gpu() {
	local folder=$1/sys/devices/virtual/kfd/kfd/topology/nodes/$2
	mkdir -p "$folder"
	printf '%s\n' "simd_count 8" "simd_per_cu 4" "location_id $3" >"$folder/properties"
}

# add_pci TREE PATH CLASS [FILE=CONTENT...]: a function in a sysfs tree. PATH starts at its root.
add_pci() {
	local folder=$1/sys/devices/$2 pair
	mkdir -p "$folder" "$1/sys/bus/pci/devices"
	ln -s "../../../devices/$2" "$1/sys/bus/pci/devices/${2##*/}"
	for pair in "class=$3" "${@:4}"; do
		[[ ${pair%%=*} != */* ]] || mkdir -p "$(dirname "$folder/${pair%%=*}")"
		echo "${pair#*=}" >"$folder/${pair%%=*}"
	done
}

# agrees_with_clinfo ID: every field of the accelerator that clinfo also has, by the snapshot.
agrees_with_clinfo() {
	local field name place
	place=$(jq -r --arg id "$1" '.accelerators[] | select(.id == $id) |
		"\(.opencl_platform):\(.opencl_index)"' "$scratch/json")
	clinfo --raw -d "$place" | sed -E 's/^[^ ]* +//; s/ +/ /g; s/ $//; s/CL_TRUE/true/; s/CL_FALSE/false/' >"$scratch/clinfo"
	while read -r name field; do
		same "$1's $name" "$(jq -r --arg id "$1" ".accelerators[] | select(.id == \$id) | $field" "$scratch/json")" \
			"$(sed -nE "s/^CL_$name (OpenCL C ([0-9.]+).*|(.*))/\2\3/p" "$scratch/clinfo" | head -n 1)"
	done <<-'EOF'
		DRIVER_VERSION .driver_version
		DEVICE_OPENCL_C_VERSION .opencl_c_version
		DEVICE_MAX_COMPUTE_UNITS .compute_units
		DEVICE_LOCAL_MEM_SIZE .local_memory_bytes
		DEVICE_HOST_UNIFIED_MEMORY .unified_memory
		DEVICE_MAX_WORK_GROUP_SIZE .threads_per_block
		DEVICE_MAX_WORK_ITEM_DIMENSIONS .work_item_dimensions
		DEVICE_MAX_WORK_ITEM_SIZES "\(.work_items_x) \(.work_items_y) \(.work_items_z)"
		DEVICE_EXTENSIONS .extensions
	EOF
}
