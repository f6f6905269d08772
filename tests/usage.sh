#!/bin/bash
# The command line and its exit statuses.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

exits 0 "Usage:" ./gpu-topo bench --help
exits 0 "back ends: host" ./gpu-topo --version
exits 0 '"format"' env POSIXLY_CORRECT=1 ./gpu-topo show --json
exits 2 'no command "shwo"' ./gpu-topo shwo
exits 2 'no command "?[2J"' ./gpu-topo $'\033[2J'
exits 2 "no option --jason" ./gpu-topo show --jason
exits 2 "--input needs a value" ./gpu-topo --input
exits 2 "takes 0 arguments" ./gpu-topo show gpu0
exits 2 "takes 2 arguments" ./gpu-topo path gpu0
exits 1 'no GPU, NIC or node "gpu99"' ./gpu-topo path node0 gpu99
exits 1 'no device "gpu99"' ./gpu-topo info gpu99
exits 2 "bench does not take --input" ./gpu-topo -i / bench
exits 2 "use pin-cold, " ./gpu-topo bench pin
exits 2 "--rounds takes" ./gpu-topo bench --rounds 0
exits 2 "at least 16 MiB" ./gpu-topo bench --size 1K
exits 1 'no device "gpu99"' ./gpu-topo bench --device gpu99
exits 1 "GPUTOPO_CONFIG: " env GPUTOPO_CONFIG=speed=11 ./gpu-topo bench
exits 1 "cannot write" bash -c './gpu-topo >/dev/full'
exits 2 "there is no option --rank" ./gpu-topo plan --rank 2
exits 2 'no check "memlok"' ./gpu-topo doctor --silence memlok
printf '#!/bin/sh\r\n' >"$scratch/crlf"
chmod +x "$scratch/crlf"
exits 127 CRLF ./gpu-topo run "$scratch/crlf"
