#!/bin/bash
# On a real NVIDIA GPU, each field agrees with nvidia-smi and clinfo.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

nvidia-smi -L >/dev/null 2>&1 || skip "it needs an NVIDIA GPU"
command -v clinfo >/dev/null || skip "it needs clinfo"
load --runtimes
has 'gpus | map(select(.vendor == "NVIDIA")) | length' "$(nvidia-smi -L | grep -c ^GPU)"

id=$(jq -r 'first(.accelerators[] | select(.nvml_index == 0)).id' "$scratch/json")
ours() { jq -r --arg id "$id" ".accelerators[] | select(.id == \$id) | $1" "$scratch/json"; }
smi() { nvidia-smi -i 0 --format=csv,noheader,nounits --query-gpu="$1"; }
report() { nvidia-smi -i 0 -q | grep -A"$2" "$1" | sed -n '$s/.*: //p'; }
opencl() { sed -n "s/^CL_DEVICE_$1 //p" "$scratch/clinfo" | head -n 1; }
mebibytes='/ 1048576 | round'

while read -r name field; do
	same "$name" "$(ours "$field")" "$(smi "$name")"
done <<EOF
name .name
uuid .uuid
pci.bus_id "0000" + .pci | ascii_upcase
driver_version .driver_version
compute_cap .compute_capability
memory.total .memory_bytes $mebibytes
clocks.max.sm .clock_mhz
pcie.link.width.current .link.width
pcie.link.width.max .link.max_width
vbios_version .capabilities["nvml.vbios"]
EOF
same architecture "$(ours .architecture)" "$(report 'Product Architecture' 0)"
same "device file" "$(ours '.device_files[0]')" "/dev/nvidia$(report 'Minor Number' 0)"
same BAR "$(ours ".bar_bytes $mebibytes") MiB" "$(report 'BAR1 Memory Usage' 1)"
same "free memory, to 1 GiB" "$(ours "(.memory_available_bytes $mebibytes) - $(smi memory.free) | fabs < 1024")" true
same "the rest" "$(ours '[.usable, .float64, .int64, .l2_cache_bytes > 0, .ptx_version > "7", .cuda_index >= 0] | all')" true

agrees_with_clinfo "$id"
same "largest allocation" "$(ours .max_allocation_bytes)" "$(opencl MAX_MEM_ALLOC_SIZE)"
same "warp width" "$(ours .warp_width)" "$(opencl WARP_SIZE_NV)"
same clock "$(ours .clock_mhz)" "$(opencl MAX_CLOCK_FREQUENCY)"
same "OpenCL's UUID" "$(ours .uuid)" "GPU-$(opencl UUID_KHR)"
same "OpenCL's memory" "$(ours '.capabilities["opencl.global_memory_bytes"]')" "$(opencl GLOBAL_MEM_SIZE)"
exits 0 "CUDA_VISIBLE_DEVICES" env CUDA_VISIBLE_DEVICES= ./gpu-topo info "$id"
