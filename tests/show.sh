#!/bin/bash
# gpu-topo show, on a fixture and on this machine.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

make_tree "$scratch/tree" <"$srcdir/tests/fixtures/two-sockets.tree"
load -i "$scratch/tree"

has '.format' 1
has '[.numa_nodes[] | [.id, .cpus, .memory_bytes]]' '[[0,"0-1,4-5",1073741824],[2,"2-3,6-7",null]]'
has '[.cores[] | .cpus]' '["0,4","1,5","2,6","3,7"]'
has '.cores[3] | [.package, .numa_node]' '[1,2]'
has '[.accelerators[] | [.id, .type, .pci, .numa_node, .cpus]]' \
	'[["gpu0","gpu","0000:05:00.0",null,"0-7"],["gpu1","gpu","0000:81:00.0",2,"2-3,6-7"],["cpu0","cpu",null,null,"0-7"]]'
has '.accelerators[0].link.gts' null
has '.accelerators[1] | [.name, .link, .device_files]' \
	'["A \"big\" ?[2JGPU",{"gts":2.5,"width":16,"max_gts":16,"max_width":16,"bytes_per_second":4000000000},["/dev/nvidia3"]]'
has '[.nics[] | {id, name, pci, numa_node}]' '[{"id":"nic0","name":"mlx5_0","pci":"0000:81:01.0","numa_node":2}]'
has '[.pci[] | .parent]' '[null,null,"0000:80:01.0","0000:80:01.0"]'

./gpu-topo show -i "$scratch/tree" | tr -s ' ' >"$scratch/text"
grep -qxF 'gpu1 0000:81:00.0 2 2-3,6-7 nic0 2.5 GT/s x16 (max 16 x16) A "big" ?[2JGPU' "$scratch/text"

find "$scratch/tree" -type f -exec sed -i 's/$/\r/' {} +
same "with CRLF" "$(./gpu-topo -J -i "$scratch/tree")" "$(<"$scratch/json")"

mkdir -p "$scratch/empty/sys"
exits 1 "no CPU, NUMA node or PCI device" ./gpu-topo -i "$scratch/empty"
echo 4-x >"$scratch/tree/sys/devices/system/node/node0/cpulist"
exits 1 "node0/cpulist: it is not a list" ./gpu-topo -i "$scratch/tree"
exits 1 "has no sys/" ./gpu-topo -i "$scratch/empty/sys"
exits 1 "$scratch/absent: " ./gpu-topo -i "$scratch/absent"

load
LD_DEBUG=libs ./gpu-topo >/dev/null 2>"$scratch/loaded"
has '.accelerators[-1].id' '"cpu0"'
has '.accelerators[-1].cpus' "\"$(</sys/devices/system/cpu/online)\""
grep -q libudev "$scratch/loaded"
same "times that it looked for a runtime" "$(grep -c -e libcuda -e libOpenCL "$scratch/loaded")" 0
