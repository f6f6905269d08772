#!/bin/bash
# Grace Hopper and Grace Blackwell, whose GPUs reach the host over C2C.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

tray=$srcdir/tests/fixtures/grace-tray.xml

# path EXPECTED A B OPTION...
path() {
	same "path ${*:2}" "$(./gpu-topo path -J "${@:2}" | jq -c '[.label, .bytes_per_second]')" "$1"
}

load -i "$tray"
./gpu-topo export nccl -i "$tray" >"$scratch/export.xml"
for input in "$tray" "$scratch/json" "$scratch/export.xml"; do
	path '["C2C",223560000000]' gpu0 node0 -i "$input"
	path '["SYS",223560000000]' node1 gpu0 -i "$input"
	path '["NV18",900000000000]' gpu0 gpu1 -i "$input"
done
exits 0 "direct (C2C), at about 224 GB/s" ./gpu-topo route -i "$tray" node0 gpu0
exits 0 "C2C 224 GB/s" ./gpu-topo -i "$tray"

{ sed '$d' "$tray" && sed '1d; s/0xa1/0xb2/' "$tray"; } >"$scratch/two-trays.xml"
load -i "$scratch/two-trays.xml"
has '[gpus[].pci, .numa_nodes[].id]' '["0008:06:00.0","0018:06:00.0",0,1]'
exits 0 "several hosts, and only the first (host_hash 0xa1)" ./gpu-topo -i "$scratch/two-trays.xml"

# From sysfs alone. Node 1 is the GPU's memory, and node 2 is kept for MIG.
tree=$scratch/gh200
x1=(current_link_{width=1,speed=16.0} max_link_{width=16,speed=32.0})
add_nodes "$tree" 1 4 4
add_pci "$tree" pci0009:00/0009:00:00.0 0x060400 "${x1[@]}"
add_nvidia "$tree" pci0009:00/0009:00:00.0/0009:01:00.0 0 0 device=0x2342 "${x1[@]}" iommu_group/type=DMA
add_hca "$tree" pci0000:00/0000:01:00.0 0 mlx5_0
make_tree "$tree" <<'TREE'
sys/module/nvidia_peermem/version = 1
sys/devices/system/node/node0/meminfo = Node 0 MemTotal: 4 kB
sys/devices/system/node/node1/meminfo = Node 1 MemTotal: 2 kB
sys/devices/system/node/node2/meminfo = Node 2 MemTotal: 1 kB
TREE
path '["C2C",null]' gpu0 node0 -i "$tree"
same findings "$(./gpu-topo doctor -J -i "$tree" | jq -c '[.findings[].check]')" '[]'
load -i "$tree"
has '[.numa_nodes[].gpu_memory, .accelerators[-1].memory_bytes]' '[false,true,true,4096]'

# Any other GPU's x1 link is still a fault, and numa_status names its node.
echo 0x1db5 >"$tree/sys/bus/pci/devices/0009:01:00.0/device"
make_tree "$tree" <<<'proc/driver/nvidia/gpus/0009:01:00.0/numa_status = Node:      2\nStatus:    online'
exits 3 "x1 of x16" ./gpu-topo doctor -i "$tree"
load -i "$tree"
has '[.numa_nodes[].gpu_memory]' '[false,false,true]'
