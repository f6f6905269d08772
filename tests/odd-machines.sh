#!/bin/bash
# Kinds of machine that other tools have got wrong.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

gpu=0x030200 nic=0x020700 bridge=0x060400
new_tree() {
	tree=$(mktemp -d -p "$scratch")
	echo "sys/devices/system/cpu/online = 0-7" | make_tree "$tree"
}
pci() { add_pci "$tree" "$@"; }

# Domains that differ only above 16 bits, and one below a VMD endpoint.
new_tree
for domain in 0000 10000 10001; do
	pci "pci$domain:00/$domain:00:02.0" $bridge
	pci "pci$domain:00/$domain:00:02.0/$domain:01:00.0" $gpu
done
vmd=pci0000:00/0000:00:0e.0
pci $vmd 0x010400
for port in 1 2; do
	pci "$vmd/pci10002:00/10002:00:0$port.0" $bridge
	pci "$vmd/pci10002:00/10002:00:0$port.0/10002:0$port:00.0" $nic
done
load -i "$tree"
has 'gpus | map(.pci)' '["0000:01:00.0","10000:01:00.0","10001:01:00.0"]'
has '[between("gpu0"; "gpu1"), between("gpu1"; "gpu2") | .label]' '["NODE","NODE"]'
exits 0 "10001:01:00.0" ./gpu-topo tree -i "$tree"
exits 0 '"label": "PHB"' ./gpu-topo path -J nic0 nic1 -i "$tree"

# A domain for each GPU and its two NICs, with the same bus numbers; with bridges and without.
for port in "/DOMAIN:00:01.0" ""; do
	new_tree
	pci pci0000:00/0000:00:03.0 0x020000
	for domain in 0001 0002 0003 0004; do
		above=pci$domain:00${port//DOMAIN/$domain}
		[ -z "$port" ] || pci "$above" $bridge
		pci "$above/$domain:01:00.0" $gpu
		pci "$above/$domain:01:01.0" $nic
		pci "$above/$domain:01:02.0" $nic
	done
	load -i "$tree"
	has 'gpus | map(.nics | join(" "))' '["nic1 nic2","nic3 nic4","nic5 nic6","nic7 nic8"]'
done
has 'between("gpu0"; "nic1") | [.label, .hops, .peer]' '[null,null,null]'

# A card with bridges of its own, beside a NIC on a real switch.
speed() { echo "current_link_speed=$1" "current_link_width=$2" "max_link_speed=$1" "max_link_width=$2"; }
read -ra slot <<<"$(speed 16.0 8)"
for card in "0x8086 0x8086 0x4fa0 2.5 1" "0x1002 0x1002 0x1478 32.0 16" "0x1002 0x1022 0x14c7 32.0 16"; do
	read -r vendor maker id inner_speed inner_width <<<"$card"
	read -ra inner <<<"$(speed "$inner_speed" "$inner_width")"
	new_tree
	up=pci0000:00/0000:00:01.0/0000:01:00.0
	own=$up/0000:02:00.0/0000:03:00.0
	pci "${up%/*}" $bridge
	pci $up $bridge vendor=0x1000
	pci $up/0000:02:00.0 $bridge "${slot[@]}"
	pci $up/0000:02:01.0 $bridge
	pci $up/0000:02:01.0/0000:06:00.0 $nic current_link_speed=16 current_link_width=16
	pci $own $bridge "vendor=$maker" "device=$id" "${slot[@]}"
	pci $own/0000:04:00.0 $bridge "vendor=$maker" "${inner[@]}"
	pci $own/0000:04:00.0/0000:05:00.0 0x030000 "vendor=$vendor" "${inner[@]}"
	load -i "$tree"
	has 'gpus[0].link | [.gts, .width, .max_gts, .max_width]' '[16,8,16,8]'
	has '.paths[0] | [.label, .hops, .bytes_per_second]' '["PIX",4,15753846153]'
done

# ACS on that switch's ports. A capability list that loops must end too.
# set_acs PORT CONTROL: one other capability comes first.
set_acs() {
	{ head -c 256 /dev/zero; printf '\1\0\201\20\0\0\0\0\15\0\1\0\137\0%b\0' "$2"; head -c 3824 /dev/zero; } \
		>"$tree/sys/bus/pci/devices/$1/config"
}
set_acs 0000:02:00.0 '\0'
for pair in '\035 "redirect","redirected","0000:02:01.0"' '\0 "clear","direct",null' '\01 "clear","direct",null'; do
	set_acs 0000:02:01.0 "${pair% *}"
	load -i "$tree"
	has '.paths[0] | [.label, .acs, .peer, .port]' "[\"PIX\",${pair#* }]"
done
truncate -s 64 "$tree/sys/bus/pci/devices/0000:02:01.0/config"
load -i "$tree"
has '.paths[0] | [.label, .acs, .peer, .port]' '["PIX",null,null,"0000:02:01.0"]'
{ head -c 256 /dev/zero; printf '\1\0\1\20'; } >"$tree/sys/bus/pci/devices/0000:02:01.0/config"
load -i "$tree"
has '.paths[0].acs' null

# An idle GPU's bandwidth is what both ends of its link can do. Behind a translating IOMMU, CUDA
# has no peer access; AMD's depends on the host bridge.
for pair in '0x10de "blocked"' '0x1002 "direct"'; do
	new_tree
	pci pci0000:00/0000:00:00.0 0x060000 vendor=0x8086 device=0x2020
	for port in 1 2; do
		pci pci0000:00/0000:00:0$port.0 $bridge max_link_speed=8.0
		pci pci0000:00/0000:00:0$port.0/0000:0$port:00.0 $gpu "vendor=${pair% *}" iommu_group/type=DMA-FQ \
			current_link_speed=2.5 max_link_speed=16 current_link_width=16
	done
	load -i "$tree"
	has '.paths[0] | [.label, .bytes_per_second, .peer]' "[\"PHB\",15753846153,${pair#* }]"
	has 'gpus[0].link.max_gts' 8
done

# The same in a virtual machine, whose root ports are made up, with its screens beside the GPUs.
echo 'proc/cpuinfo = flags : fpu hypervisor' | make_tree "$tree"
pci pci0000:00/0000:00:0e.0 0x038000 vendor=0x1234
pci pci0000:00/0000:00:0f.0 0x030000 vendor=0x15ad drm/renderD128/dev=226:128
load -i "$tree"
has '[(gpus | length), .paths[0].label, .paths[0].bytes_per_second]' '[2,null,null]'

# Two nodes to a socket, with the NICs on the nodes that have no GPU; and a node that is not there.
new_tree
for node in 0 1 2 3; do
	echo "sys/devices/system/node/node$node/cpulist = $node"
	pci "pci0000:${node}0/0000:${node}0:00.0" "$( ((node % 2)) && echo $nic || echo $gpu)" numa_node=$node
done | make_tree "$tree"
make_tree "$tree" <<'EOF'
sys/devices/system/node/node0/distance = 10 12 32 32
sys/devices/system/node/node2/distance = 32 32 10 12
EOF
pci pci0000:50/0000:50:00.0 $gpu numa_node=5
load -i "$tree"
has 'gpus | map([.numa_node, .nics])' '[[0,["nic0"]],[2,["nic1"]],[null,["nic0","nic1"]]]'

# 36 nodes, of which the first four have CPUs. Node 4 + 8n is nearest to node n.
new_tree
for node in {0..35}; do
	distances=()
	for to in {0..35}; do
		distances+=($((to == node ? 10 : to < 4 && node >= 4 && to == (node - 4) / 8 ? 80 : 120)))
	done
	echo "sys/devices/system/node/node$node/distance = ${distances[*]}"
	echo "sys/devices/system/node/node$node/cpulist = $( ((node >= 4)) || echo $((2 * node))-$((2 * node + 1)))"
done | make_tree "$tree"
for node in 02 12 35; do pci "pci0000:00/0000:$node:00.0" $gpu "numa_node=${node#0}"; done
load -i "$tree"
has 'gpus | map([.numa_node, .cpus])' '[[2,"4-5"],[12,"2-3"],[35,"6-7"]]'

new_tree
make_tree "$tree" <<'EOF'
sys/devices/system/node/online = 0,8,250-255
sys/devices/system/node/node0/cpulist = 0-3
sys/devices/system/node/node8/cpulist = 4-7
sys/devices/system/node/node8/distance = 40 10 81 82 83 84 85 86
sys/devices/system/node/node253/distance = 90 80 80 80 80 10 80 80
EOF
pci pci0000:00/0000:01:00.0 $gpu numa_node=253
load -i "$tree"
has '[.numa_nodes[].id], .numa_nodes[1].distances' $'[0,8,250,251,252,253,254,255]\n[40,10,81,82,83,84,85,86]'
has 'gpus[0].cpus' '"4-7"'

# Four cards of six partitions, whose numbers are in the function bits or above the address.
for shift in 0 28; do
	new_tree
	for card in 0 1 2 3; do
		pci "pci0000:00/0000:0$((card + 1)):00.0" 0x120000 vendor=0x1002
		for part in {0..5}; do kfd_gpu "$tree" $((2 + 6 * card + part)) $(((card + 1) << 8 | part << shift)); done
	done
	load -i "$tree"
	has 'gpus | length' 24
	has 'gpus | map(select(.pci == "0000:03:00.0") | [.id, .partition, .rocm_index] | join(" "))' \
		'["gpu12 0 12","gpu13 1 13","gpu14 2 14","gpu15 3 15","gpu16 4 16","gpu17 5 17"]'
done

# KFD's order is the reverse of PCI's, and the BMC is card0.
new_tree
pci pci0000:00/0000:01:00.0 0x030000 vendor=0x1a03 drm/card0/dev=226:0
node=9
for bus in 03 43 83 c7; do
	pci pci0000:00/0000:$bus:00.0 0x038000 vendor=0x1002
	kfd_gpu "$tree" $((node + 3)) $((0x$bus << 8))
	node=$((node - 1))
done
load -i "$tree"
has 'gpus | map([.pci[5:7], .rocm_index, .partition, .compute_units])' \
	'[["03",3,null,2],["43",2,null,2],["83",1,null,2],["c7",0,null,2]]'
