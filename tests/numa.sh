#!/bin/bash
# Discovery and placement under a real kernel with three NUMA nodes.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

[ -n "${NUMA_GUEST_CACHE:-}" ] || skip "set NUMA_GUEST_CACHE to a folder; it needs Debian and QEMU"
use_fake_driver
"$srcdir/tests/numa/guest" bash -c \
	"LD_LIBRARY_PATH=${LD_LIBRARY_PATH@Q} tests/numa/placement >&2 && ./gpu-topo --json" \
	>"$scratch/json" || fail "status $?"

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
same nics "$(jq -c '.nics' "$scratch/json")" \
	'[{"id":"nic0","name":"eth0","pci":"0000:25:00.0","numa_node":0}]'
same nodes "$(jq -c '[.numa_nodes[] | .cpus, .distances]' "$scratch/json")" \
	'["0-1",[10,21,40],"2-3",[21,10,17],"",[40,17,10]]'
