#!/bin/bash
# Our own descriptions of known machines give the matrices that those machines publish.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

dgx1=$srcdir/tests/fixtures/dgx1.xml
same DGX-1 "$(labels -i "$dgx1")" "\
X NV1 NV1 NV2 NV2 SYS SYS SYS PIX PHB SYS SYS
NV1 X NV2 NV1 SYS NV2 SYS SYS PIX PHB SYS SYS
NV1 NV2 X NV2 SYS SYS NV1 SYS PHB PIX SYS SYS
NV2 NV1 NV2 X SYS SYS SYS NV1 PHB PIX SYS SYS
NV2 SYS SYS SYS X NV1 NV1 NV2 SYS SYS PIX PHB
SYS NV2 SYS SYS NV1 X NV2 NV1 SYS SYS PIX PHB
SYS SYS NV1 SYS NV1 NV2 X NV2 SYS SYS PHB PIX
SYS SYS SYS NV1 NV2 NV1 NV2 X SYS SYS PHB PIX
PIX PIX PHB PHB SYS SYS SYS SYS X PHB SYS SYS
PHB PHB PIX PIX SYS SYS SYS SYS PHB X SYS SYS
SYS SYS SYS SYS PIX PIX PHB PHB SYS SYS X PHB
SYS SYS SYS SYS PHB PHB PIX PIX SYS SYS PHB X"
load -i "$dgx1"
has 'between("gpu0"; "gpu3") | [.pcie, .hops, .bytes_per_second, .peer]' '["PHB",1,50000000000,"direct"]'
has 'between("gpu0"; "nic0") | [.hops, .bytes_per_second, .acs, .peer]' '[4,15753846153,null,null]'
has 'gpus[4] | [.cpus, .nics, .architecture, .nvml_index]' '["20-39,60-79",["nic2"],"Volta",4]'
has '.paths | length' $((8 * 7 / 2 + 8 * 4))

same Polaris "$(labels -i "$srcdir/tests/fixtures/polaris.xml" | cut -d' ' -f4-)" "\
NV4 SYS SYS
NV4 PHB SYS
NV4 SYS SYS
X SYS PHB
SYS X SYS
PHB SYS X"

load -i "$srcdir/examples/machines/dgx-a100.xml"
has '[.paths[] | select(.b | startswith("gpu")) | [.label, .bytes_per_second]] | unique' '[["NV12",300000000000]]'
has 'gpus | map(.numa_node)' '[3,3,1,1,7,7,5,5]'
has '[between("gpu2"; "nic1", "nic2", "nic3") | .label]' '["SYS","PXB","PXB"]'
has 'gpus[0] | [.cpus, .nics]' '["48-63,176-191",["nic0","nic1"]]'
exits 0 '"label": "PHB"' ./gpu-topo path -J gpu0 NODE3 -i "$scratch/json"
exits 0 '"label": "SYS"' ./gpu-topo path -J nic0 node2 -i "$scratch/json"
exits 0 '"label": "PIX"' ./gpu-topo path -J nic8 nic9 -i "$scratch/json"
