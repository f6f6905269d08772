# shellcheck shell=bash
# Sourced by each test script, which runs in the build folder with $srcdir set.
set -euo pipefail
: "${srcdir:?run this through make check}"
unset GPUTOPO_CONFIG "${!OMP_@}" {CUDA,ROCR,HIP}_VISIBLE_DEVICES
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

# prints WHAT EXPECTED COMMAND...: the command succeeds, and has that output. Where none may be
# expected, a comparison with "$(COMMAND)" would also pass if the command died.
prints() {
	local output
	output=$("${@:3}") || fail "$1: ${*:3} ended with status $?"
	same "$1" "$output" "$2"
}

# prints_nothing WHAT COMMAND...
prints_nothing() {
	prints "$1" "" "${@:2}"
}

# errors_of COMMAND...: prints its stderr in place of its output.
errors_of() {
	{ "$@" >/dev/null; } 2>&1
}

# finds_nothing WHAT ARGUMENT...: grep reads all its input, and selects no line.
finds_nothing() {
	local status=0 output
	output=$(grep "${@:2}") || status=$?
	[ $status = 1 ] || fail "$1: grep ended with status $status, and found '$output'"
}

# exits STATUS TEXT COMMAND...: its output, with stderr, must contain the text.
exits() {
	local status=0 output
	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output == *"$2"* ]] || fail "${*:3}: status $status, output: $output"
}

# blocks_of PAGE LANGUAGE: the text of its code blocks in that language.
blocks_of() {
	awk -v start="\`\`\`$2" '/^```/ {inside = $0 == start; next} inside' "$1"
}

# ps lists every program on the machine that may sleep. So the tests that start such programs, and
# those that check all that ps lists, take turns.
take_turn_with_sleepers() {
	exec {sleepers}>tests/sleepers.lock
	flock --timeout 600 "$sleepers" || fail "a process of another test still holds tests/sleepers.lock"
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

# exports_to_nccl OPTION...: the export keeps the rules of NCCL's parser, and has the same paths.
exports_to_nccl() {
	local view='[.paths[] | [.a, .b, .label, .pcie, .bytes_per_second]]'
	./gpu-topo export nccl "$@" >"$scratch/nccl.xml"
	same "lines that NCCL would refuse" "$(grep -cvP '^ *(</[a-z]+>|<[a-z]+( [a-z_]+="[^"&]{0,254}"){0,16}/?>)$' "$scratch/nccl.xml")" 0
	diff <(./gpu-topo matrix -J "$@" | jq -c "${view}[]") <(./gpu-topo matrix -J -i "$scratch/nccl.xml" | jq -c "${view}[]") ||
		fail "$*: the export has other paths"
}

# add_nodes TREE SOCKETS CORES L3_CORES: each socket is a node. Threads are numbered as Linux does.
add_nodes() {
	local all=$(($2 * $3)) cpus=$1/sys/devices/system/cpu nodes=$1/sys/devices/system/node core first node
	mkdir -p "$nodes"
	for ((core = 0; core < all; core++)); do echo "$cpus/cpu$core"/{topology,cache/index3}; done | xargs mkdir -p
	echo "0-$((2 * all - 1))" >"$cpus/online"
	for ((core = 0; core < all; core++)); do
		first=$((core / $4 * $4))
		echo "$core,$((core + all))" >"$cpus/cpu$core/topology/thread_siblings_list"
		echo $((core / $3)) >"$cpus/cpu$core/topology/physical_package_id"
		echo "$first-$((first + $4 - 1)),$((all + first))-$((all + first + $4 - 1))" >"$cpus/cpu$core/cache/index3/shared_cpu_list"
	done
	for ((node = 0; node < $2; node++)); do
		first=$((node * $3))
		mkdir -p "$nodes/node$node"
		echo "$first-$((first + $3 - 1)),$((all + first))-$((all + first + $3 - 1))" >"$nodes/node$node/cpulist"
	done
}

# add_nvidia TREE PATH NODE MINOR [FILE=CONTENT...]: a GPU whose UUID starts with GPU-a and its minor.
add_nvidia() {
	add_pci "$1" "$2" 0x030200 vendor=0x10de device=0x20b0 "numa_node=$3" "${@:5}"
	ln -s nvidia "$1/sys/devices/$2/driver"
	mkdir -p "$1/proc/driver/nvidia/gpus/${2##*/}"
	printf 'Model: \t NVIDIA A100-SXM4-40GB\nGPU UUID: \t GPU-a%s-0\nDevice Minor: \t %s\n' "$4" "$4" \
		>"$1/proc/driver/nvidia/gpus/${2##*/}/information"
}

# add_hca TREE PATH NODE NAME [STATE [GB/S]]
add_hca() {
	add_pci "$1" "$2" 0x020700 vendor=0x15b3 "numa_node=$3" "infiniband/$4/ports/1/state=${5:-4: ACTIVE}" \
		"infiniband/$4/ports/1/rate=${6:-200} Gb/sec (4X HDR)"
}

# add_switch TREE BUS PORTS: prints the path of its upstream port. Port n leads to bus BUS + 3 + n.
add_switch() {
	local path=pci0000:$2/0000:$2:01.0 port
	add_pci "$1" "$path" 0x060400
	path+=/0000:$(($2 + 1)):00.0
	add_pci "$1" "$path" 0x060400
	for ((port = 0; port < $3; port++)); do add_pci "$1" "$path/0000:$(($2 + 2)):0$port.0" 0x060400; done
	echo "$path"
}

# add_healthy_node TREE: two sockets of 8 cores. Each has a switch with two GPUs and two HCAs.
add_healthy_node() {
	local node bus top link=(current_link_{width=16,speed=16.0} max_link_{width=16,speed=16.0})
	add_nodes "$1" 2 8 4
	for node in 0 1; do
		bus=$((10 + 10 * node))
		top=$(add_switch "$1" $bus 4)/0000:$((bus + 2))
		add_nvidia "$1" "$top:00.0/0000:$((bus + 3)):00.0" $node $((2 * node)) "${link[@]}"
		add_nvidia "$1" "$top:01.0/0000:$((bus + 4)):00.0" $node $((2 * node + 1)) "${link[@]}"
		add_hca "$1" "$top:02.0/0000:$((bus + 5)):00.0" $node mlx5_$((2 * node))
		add_hca "$1" "$top:03.0/0000:$((bus + 6)):00.0" $node mlx5_$((2 * node + 1))
	done
	mkdir -p "$1/sys/module/nvidia_peermem"
}

# use_no_gpus: for the library, a node with this machine's CPUs alone.
use_no_gpus() {
	make_tree "$scratch/plain" <<<"sys/devices/system/cpu/online = $(</sys/devices/system/cpu/online)"
	export GPUTOPO_CONFIG=topology=$scratch/plain,backend=host
}

# use_two_gpus: for the library, a node with this machine's CPUs and two GPUs of the fake driver.
use_two_gpus() {
	local bus
	use_fake_driver
	[ "$(nproc)" -ge 2 ] || skip "it needs two CPUs"
	make_tree "$scratch/node" <<<"sys/devices/system/cpu/online = $(</sys/devices/system/cpu/online)"
	for bus in 10 20; do
		add_nvidia "$scratch/node" "pci0000:00/0000:$bus:00.0" 0 $((bus / 10 - 1))
		sed -i "s/GPU-a.*/GPU-${bus}00/" "$scratch/node/proc/driver/nvidia/gpus/0000:$bus:00.0/information"
	done
	add_hca "$scratch/node" pci0000:00/0000:31:00.0 0 mlx5_0
	add_hca "$scratch/node" pci0000:00/0000:32:00.0 0 mlx5_1
	export GPUTOPO_CONFIG=topology=$scratch/node FAKE_CUDA_GPUS=0000:10:00.0,0000:20:00.0
}

# ranks_have FILTER EXPECTED COMMAND...: about what whoami prints, for all the ranks in order.
ranks_have() {
	"${@:3}" >"$scratch/ranks"
	same "$1 of ${*:3}" "$(jq -sc 'def apart: [.[].cpus[]] | length == (unique | length);
		sort_by(.rank) | '"$1" "$scratch/ranks")" "$2"
}

is_sanitized() {
	grep -qE '__[at]san_init' gpu-topo
}

# A folder that was configured anew may still have the fake library, so the command is asked.
has_nvml() {
	[[ $(./gpu-topo --version) == *", NVML"* ]]
}
