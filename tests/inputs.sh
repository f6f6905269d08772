#!/bin/bash
# The file formats, hints, and what is said of a bad file.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

cp "$srcdir"/tests/fixtures/*.xml "$scratch"
guest=$scratch/guest-hwloc.xml hint=$scratch/guest-hint.xml

load -i "$scratch/hwloc-v1.xml"
has '[.numa_nodes[] | [.id, .cpus, .distances]]' '[[0,"0-1",[10,16]],[8,"2-3",[21,10]]]'
has 'gpus | map([.pci, .numa_node])' '[["0001:81:00.0",8]]'

load -i "$guest"
has '[.numa_nodes[] | [.cpus, .distances[0]]]' '[["0-1",10],["64-65",21],["",null]]'
has '[.paths[] | [.label, .pcie]], .nics[0].name' $'[["NV4",null],[null,null],[null,null]]\n"rdmap0"'
cp "$scratch/json" "$scratch/snapshot"
sed 's/version="2.0"/version="3.0"/; s/osdev_type="3"/osdev_type="48"/; s/osdev_type="2"/osdev_type="16"/' \
	"$guest" | ./gpu-topo -J -i - | cmp - "$scratch/snapshot"

for input in "$guest" "$scratch/snapshot"; do
	load -i "$input" --hint "$hint"
	has '[.paths[] | [.pcie, .bytes_per_second]]' '[["SYS",100000000000],["SYS",15753000000],["PIX",15753000000]]'
	has 'gpus | map([.numa_node, .cpus])' '[[0,"0-1"],[1,"64-65"]]'
done
exits 1 "none of its PCI addresses" ./gpu-topo -i "$guest" --hint "$scratch/dgx1.xml"
exits 1 "not NCCL's <system>" ./gpu-topo -i "$guest" --hint "$guest"
exits 1 "none of its PCI addresses" env GPUTOPO_CONFIG="topology=$guest,hint=$scratch/dgx1.xml" ./gpu-topo bench pin-cold
exits 1 "only gpu-topo reads a snapshot" env GPUTOPO_CONFIG="topology=$scratch/snapshot" ./gpu-topo bench pin-cold

for file in "$guest" "$scratch/dgx1.xml" "$scratch/snapshot"; do
	./gpu-topo -J -i "$file" >"$scratch/clean"
	{ printf '\357\273\277\r\n'; sed -E 's/$/\r/; s/0000:0[0-9a-f]:0[0-9a-f]/\U&/' "$file"; } |
		./gpu-topo -J -i - | cmp - "$scratch/clean"
	head -c 700 "$file" >"$scratch/bad"
	exits 1 "is cut off" ./gpu-topo -i "$scratch/bad"
done

# refused FILE SED_SCRIPT MESSAGE: one line, which starts with the file's name.
refused() {
	sed -E "$2" "$1" >"$scratch/bad"
	exits 1 "gpu-topo: $scratch/bad: $3" ./gpu-topo -i "$scratch/bad"
	same "lines of the error" "$(./gpu-topo -i "$scratch/bad" 2>&1 | wc -l)" 1
}
refused "$guest" 's/00:0b.0/00:0a.0/' "line 20: PCI address 0000:00:0a.0 is already on line 15"
refused "$guest" 's/00:0b.0/00:0b/' 'line 20: pci_busid="0000:00:0b" is not a PCI address'
refused "$guest" 's/os_index="2"/os_index="1"/' "line 7: NUMA node 1 appears twice"
refused "$guest" 's/10 21 20 10/10 21 20/' "line 29: the matrix has the wrong number of values"
refused "$guest" 's/>1 0 </>1 7 </' "line 29: the matrix has NUMA node 7"
refused "$guest" 's/version="2.0"/version="4.0"/' "line 4: format 4.0 is newer"
refused "$guest" 's/SYSTEM "hwloc2.dtd"/[<!ENTITY a "b">]/' "line 2: entity declarations are refused"
refused "$guest" 's/<(.?)topology/<\1html/' "line 4: the root is <html>"
refused "$hint" 's/numaid="."/& affinity="3"/' "line 6: CPU 0 is in both NUMA nodes 0 and 1"
refused "$hint" 's/link_width="16"/link_width="wide"/' 'line 7: link_width="wide" is not a number'
refused "$hint" 's/0x060400/0x030200/' "line 8: ffff:ff:01.0 is a device"
refused "$hint" 'd' "it is empty"
refused "$hint" 's/</[/' "line 1: it is not a snapshot"
refused "$scratch/snapshot" 's/"format": 1/"format": 2/' "format: 2 is newer"
refused "$scratch/snapshot" 's/"64-65"/"65-64"/' "numa_nodes[1]: cpus: it must be a list"
refused "$scratch/snapshot" 's/"id": "gpu1"/"id": "gpu0"/' "accelerators[1]: id: it must be gpu1"
refused "$scratch/snapshot" 's/"pci": "0000:00:0b/"pci": "0000:00:0d/' 'accelerators[1]: pci: it must be in "pci" too'
refused "$scratch/snapshot" 's/"parent": null/"parent": "0000:00:0a.0"/' "pci: the bridges above 0000:00:0a.0 loop"
refused "$scratch/snapshot" 's/"numa_node": null/"numa_node": 7/' 'pci[0]: numa_node: it must be in "numa_nodes"'
refused "$scratch/polaris.xml" '0,/count="4"/s//count="3"/' "line 40: 0000:07:00.0 has 4 NVLinks to 0000:c7:00.0"
refused "$scratch/polaris.xml" 's|</gpu>|&<gpu/>|' "line 12: 0000:c7:00.0 has a second <gpu>"
sed 's/class="0x030200"/& vendor="0x1002"/' "$hint" >"$scratch/bad"
exits 1 "bad: line 8: 0000:00:0b.0 is another kind" ./gpu-topo -i "$guest" --hint "$scratch/bad"
echo '<system><cpu numaid="-1" affinity="f0"/><cpu numaid="0" affinity="f"/></system>' | load -i -
sed 's/numaid="1"/numaid="5"/' "$hint" >"$scratch/bad"
exits 1 "bad: line 8: 0000:00:0b.0 is on NUMA node 5" ./gpu-topo -i "$guest" --hint "$scratch/bad"

# What users stored with a release opens whole: every value in it comes back.
for file in "$srcdir"/tests/fixtures/snapshot-*.json; do
	./gpu-topo -J -i "$file" >"$scratch/json"
	same "what is lost of $file" "$(jq -c --slurpfile now "$scratch/json" '[del(.format) | tostream |
		select(length == 2) | . as [$path, $value] | select($now[0] | getpath($path) != $value)]' "$file")" "[]"
done
