#!/bin/bash
# Recorded sysfs trees of real machines, which are not ours to ship.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

machines=${GPUTOPO_TEST_MACHINES:-$srcdir/../shared/machines}
[ -d "$machines/sysfs" ] || skip "set GPUTOPO_TEST_MACHINES to a folder of recordings"

while read -r name expected; do
	mkdir "$scratch/$name"
	tar -xf "$machines/sysfs/$name".tar.* -C "$scratch/$name"
	root=$(dirname "$(find "$scratch/$name" -maxdepth 2 -name sys -not -path '*/proc/*')")
	./gpu-topo -i "$root" >/dev/null
	same "GPUs and nodes of $name" "$(./gpu-topo -i "$root" --json |
		jq -r '"\(.accelerators | length - 1) \(.numa_nodes | length)"')" "$expected"
done <<'EOF'
power9-gpu-numa 6 8
nec-8ve-2ib 0 2
xeon-phi-ib 0 2
pci-domain-32bit 0 1
r910-pci-locality 0 4
memory-side-caches 0 4
offline-node0 0 1
ghw-vm-p100 1 1
ghw-ryzen-radeon 1 1
EOF
