#!/bin/bash
# Discovery, ACS and hot-plug under a real kernel, with an IOMMU.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

[ -n "${NUMA_GUEST_CACHE:-}" ] || skip "set NUMA_GUEST_CACHE to a folder; it needs QEMU, hwloc and udev"
NUMA_GUEST_IOMMU=1 "$srcdir/tests/numa/guest" "$srcdir/tests/numa/inside" "$srcdir" >"$scratch/json" ||
	fail "status $?"

same accelerators "$(jq -r '.accelerators[] | [.id, .pci, .numa_node, .cpus, .device_files[-1]] |
	map(. // "-") | join(" ")' "$scratch/json")" "\
gpu0 0000:00:10.0 - 0-3 /dev/dri/renderD128
gpu1 0000:23:00.0 0 0-1 /dev/dri/renderD132
gpu2 0000:24:00.0 0 0-1 /dev/dri/renderD133
gpu3 0000:26:00.0 0 0-1 /dev/dri/renderD134
gpu4 0000:43:00.0 1 2-3 /dev/dri/renderD130
gpu5 0000:44:00.0 1 2-3 /dev/dri/renderD131
gpu6 0000:61:00.0 2 2-3 /dev/dri/renderD129
cpu0 - - 0-3 -"
has '[.nics[] | {id, name, pci, numa_node}]' '[{"id":"nic0","name":"eth0","pci":"0000:25:00.0","numa_node":0}]'
has '[.numa_nodes[] | .cpus, .distances]' '["0-1",[10,21,40],"2-3",[21,10,17],"",[40,17,10]]'
has '[between("gpu1"; "gpu2", "gpu3", "gpu4", "nic0") | .label]' '["PIX","PHB","SYS","PIX"]'
has 'gpus[1] | [.driver_version, .usable]' '["0.1.0",true]'
has '.user | gpus[1].unusable_reason' '"this user may not open /dev/dri/renderD132; join its group"'
has 'between("gpu1"; "gpu3") | [.acs, .port]' '["redirect","0000:20:00.0"]'
has '.user | between("gpu1"; "gpu3").acs' null

# hwloc places a device by its CPUs, so it has no node for gpu6, whose node has none.
view='[(.numa_nodes[] | [.id, .cpus, .memory_bytes, .distances]), (.cores[] | del(.l3)), (.nics[] | [.name, .pci]),
	(.pci[] | [.address, .parent, .root, .class]), (gpus[:6][] | [.pci, .numa_node, .cpus]),
	(.paths[] | select(.a != "gpu6" and .b != "gpu6") | .label)]'
has "$view == (.lstopo | $view)" true

has '.changes | split("\n")[:4]' \
	'["unbound nic 0000:25:00.0","removed nic 0000:25:00.0","unbound gpu 0000:43:00.0","removed gpu 0000:43:00.0"]'
has '.changes | split("\n")[4:8] | sort' \
	'["added gpu 0000:43:00.0","added nic 0000:25:00.0","bound gpu 0000:43:00.0","bound nic 0000:25:00.0"]'
has '.links | split("\n")[:-1]' \
	'["0000:43:00.0-card ../../dri/card2","0000:43:00.0-nvidia ../../nvidia3","0000:43:00.0-render ../../dri/renderD130"]'
