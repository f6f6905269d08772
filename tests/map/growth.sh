#!/bin/bash
# Large machines: output is streamed, and made in time that grows with it.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

is_sanitized && skip "a sanitizer needs more memory and time than the limits here"

# machine GPUS NICS: eight devices to a switch.
machine() {
	awk -v gpus="$1" -v nics="$2" 'BEGIN {
		print "<system version=\"1\"><cpu numaid=\"0\" arch=\"arm64\">"
		for (i = 0; i < gpus + nics; i++) {
			if (i % 8 == 0) printf "%s<pci busid=\"%04x:00:00.0\" class=\"0x060400\">\n", i ? "</pci>" : "", i / 8
			printf "<pci busid=\"%04x:%02x:00.0\" class=\"%s\"/>\n", i / 8, i % 8 + 1, i < gpus ? "0x030200" : "0x020700"
		}
		print "</pci></cpu></system>"
	}' >"$scratch/machine.xml"
}

# limited COMMAND...: with 64 MiB of data and 3 s of CPU time.
limited() (
	ulimit -d 65536 -t 3
	./gpu-topo "$@" -i "$scratch/machine.xml"
)

machine 128 512
same "paths" "$(limited matrix --json | grep -c '"label"')" $((128 * 127 / 2 + 128 * 512))
machine 1024 0
same "rows" "$(limited matrix | grep -c '^gpu')" 1024

# A node for each GPU, with four NICs.
awk 'BEGIN {
	print "<system version=\"1\">"
	for (node = 0; node < 1024; node++) {
		printf "<cpu numaid=\"%d\" arch=\"arm64\">\n", node
		for (bus = 0; bus < 5; bus++) printf "<pci busid=\"%04x:%02x:00.0\" class=\"%s\"/>\n", node, bus, bus ? "0x020700" : "0x030200"
		print "</cpu>"
	}
	print "</system>"
}' >"$scratch/machine.xml"
same "GPUs" "$(limited export nccl | grep -c '<gpu')" 1024

# Streamed, it is still the document that the snapshot has.
load -i "$srcdir/tests/fixtures/dgx1.xml"
./gpu-topo matrix --json -i "$scratch/json" | cmp - <(jq '{paths}' "$scratch/json")
echo '<system><cpu numaid="0"/></system>' | ./gpu-topo matrix --json -i - | jq -e '.paths == []'
