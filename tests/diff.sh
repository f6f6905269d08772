#!/bin/bash
# gpu-topo diff.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

# node NAME COMMAND...: a snapshot of a healthy node after the command has changed it.
node() {
	cp -a "$scratch/healthy" "$scratch/tree"
	(cd "$scratch/tree/sys/bus/pci/devices" && eval "${*:2}")
	./gpu-topo -J -i "$scratch/tree" -o "$scratch/$1.json"
	rm -r "$scratch/tree"
}

add_healthy_node "$scratch/healthy"
make_tree "$scratch/healthy" <<'TREE'
sys/module/nvidia/version = 550.1
sys/devices/system/node/node0/meminfo = Node 0 MemTotal: 268435456 kB
TREE
node a "echo 8 >0000:14:00.0/current_link_width"
node b :
node c "echo 2.5 >0000:13:00.0/current_link_speed; sed -i s/GPU-a/GPU-b/ ../../../../proc/driver/nvidia/gpus/*/*"
node d "sed -i s/268435456/268425456/ ../../../devices/system/node/node0/meminfo"
node e "rm 0000:13:00.0"
node f "echo 535.2 >../../../module/nvidia/version; rm 0000:{13,14,23}:00.0"
node g "sed -i s/268435456/234881024/ ../../../devices/system/node/node0/meminfo"

tool=$PWD/gpu-topo
cd "$scratch"
exits 0 "3 usual nodes" "$tool" diff {b,c,d}.json
exits 3 "" "$tool" diff {a..g}.json -o report
same report "$(<report)" "\
3 usual nodes: b.json c.json d.json
1 odd node: a.json
    GPU 0000:14:00.0: link width is x8, not x16
1 odd node: e.json
    GPU 0000:13:00.0 is missing
1 odd node: f.json
    GPU 0000:13:00.0 is missing
    GPU 0000:14:00.0 is missing
    GPU 0000:23:00.0 is missing
    GPU 0000:24:00.0: driver version is 535.2, not 550.1
1 odd node: g.json
    NUMA node 0: memory is 224 GiB, not 256 GiB"

# A node that is too sick to write its snapshot does not hide the others.
: >h.json
exits 1 "h.json: it is empty" "$tool" diff -J {b,a,h}.json -o json
has '[.groups[] | .inputs[], .differences[].value], (.unreadable | length)' $'["b.json","a.json","x8"]\n1'
exits 2 "at least 2 arguments" "$tool" diff a.json
