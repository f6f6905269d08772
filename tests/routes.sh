#!/bin/bash
# gpu-topo route.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

fixtures=$srcdir/tests/fixtures

# route FILTER EXPECTED OPTION...
route() {
	./gpu-topo route -J "${@:3}" >"$scratch/json"
	has "$1" "$2"
}

route '[.route, .bytes_per_second, .refused]' '["direct",25000000000,[]]' -i "$fixtures/dgx1.xml" gpu0 gpu1
route '[.route, .via, .refused[].route]' '["relayed","gpu1","direct"]' -i "$fixtures/dgx1.xml" gpu0 gpu5
route .route '"direct"' -i "$fixtures/dgx1.xml" gpu0 gpu5 --size 4K
route '[.route, .bytes_per_second]' '["direct",null]' -i "$fixtures/dgx1.xml" gpu0 gpu0
route .note '"it crosses from one NUMA node to another"' -i "$fixtures/dgx1.xml" node1 gpu0
exits 0 "is relayed through gpu1, at about 22.5 GB/s" ./gpu-topo route -i "$fixtures/dgx1.xml" gpu0 gpu5
exits 0 "Not direct: the setting peer-to-peer is off" env GPUTOPO_CONFIG=peer-to-peer=off ./gpu-topo route -i "$fixtures/dgx1.xml" gpu0 gpu1
exits 1 "use gpu-topo path" ./gpu-topo route -i "$fixtures/dgx1.xml" gpu0 nic0

# change FILTER: of the machine without NVLink.
change() {
	./gpu-topo -J -i "$fixtures/pcie-only.xml" | jq "$1" >"$scratch/changed"
}

grep -v nvlink "$fixtures/dgx1.xml" >"$scratch/sockets.xml"
route '[.route, .numa_node, .refused[].reason]' '["staged",1,"it would be slower for 64 MiB, since peer traffic crosses from one NUMA node to another","no other GPU has NVLink or XGMI to both"]' -i "$scratch/sockets.xml" gpu0 gpu5
change '.pci[].iommu = "DMA"'
exits 0 "Not direct: CUDA does not support it while the IOMMU translates" ./gpu-topo route -i "$scratch/changed" gpu0 gpu1
change '(.pci[] | select(.address == "0000:12:00.0")).vendor_id = "1002"'
exits 0 "Not direct: they are of different vendors" ./gpu-topo route -i "$scratch/changed" gpu0 gpu1

add_pci "$scratch/acs" pci0000:00/0000:00:01.0 0x060400
add_pci "$scratch/acs" pci0000:00/0000:00:01.0/0000:01:00.0 0x060400
for port in 0 1; do
	bridges=pci0000:00/0000:00:01.0/0000:01:00.0/0000:02:0$port.0
	add_pci "$scratch/acs" $bridges 0x060400
	add_pci "$scratch/acs" "$bridges/0000:0$((port + 3)):00.0" 0x030200 vendor=0x10de
done
./gpu-topo -J -i "$scratch/acs" | jq '.pci[].acs_control = "001d"' >"$scratch/changed"
route '[.route, .refused[0].reason]' '["staged","it would be slower for 64 MiB, since ACS sends peer traffic up to the host bridge and back"]' -i "$scratch/changed" gpu0 gpu1
