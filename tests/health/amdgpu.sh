#!/bin/bash
# What doctor and ps read from amdgpu's files.
# shellcheck source=tests/health/common.sh
. "${srcdir:-.}/tests/health/common.sh"

kfd=$tree/sys/devices/virtual/kfd/kfd
make_tree "$tree" <<<"sys/devices/system/cpu/online = $(</sys/devices/system/cpu/online)"
for i in 1 2; do
	add_pci "$tree" "pci0000:00/0000:${i}0:00.0" 0x038000 vendor=0x1002 device=0x740f mem_info_vram_used=10000000 \
		ras/{umc,gfx,xgmi_wafl}_err_count=$'ue: 0\nce: 0' "ras/gpu_vram_bad_pages=0x00000001 : 0x00001000 : R" \
		hwmon/hwmon3/temp2_{input=40000,crit=100000} pcie_replay_count=0
	ln -s amdgpu "$devices/0000:${i}0:00.0/driver"
	kfd_gpu "$tree" $i $((0x${i}000))
	echo "${i}234" >"$kfd/topology/nodes/$i/gpu_id"
done
mkdir "$kfd/proc"
keep
export GPUTOPO_CONFIG=topology=$tree

# sick FILE VALUE EXPECTED
sick() {
	put "20:00.0/$1" "$2"
	finds "$3"
	restore
}

finds ""
for check in ecc row-remap slowdown leftovers; do missed $check ""; done
sick ras/umc_err_count 'ue: 2\nce: 0' "ecc warning 20"
sick ras/gfx_err_count 'ue: 0\nce: 900' "ecc note 20"
sick ras/xgmi_wafl_err_count 'ue: 1\nce: 0' "fabric warning 20"
sick ras/gpu_vram_bad_pages '0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P' "row-remap warning 20"
sick ras/gpu_vram_bad_pages '0x00000002 : 0x00001000 : F' "row-remap warning 20"
sick hwmon/hwmon3/temp2_input 101000 "slowdown warning 20"
sick pcie_replay_count 7 "pcie-errors note 20"
put 20:00.0/max_link_speed 16.0
put 20:00.0/current_link_speed 2.5
sick gpu_busy_percent 100 "link-speed warning 20"
# Reading the start of a process's memory fails as a GPU's file does when its firmware is stuck.
ln -sf /proc/self/mem "$devices/0000:20:00.0/hwmon/hwmon3/temp2_input"
finds "health-unknown warning 20"
restore

# Three of a baseboard's four modules, by what amdgpu says or by their names.
three_with() {
	add_pci "$tree" pci0000:00/0000:30:00.0 0x038000 vendor=0x1002 device=0x740f
	ln -s amdgpu "$devices/0000:30:00.0/driver"
	sick "$@"
}
three_with board_info "type : oam" "missing-device warning"
three_with board_info "type : cem" ""
three_with product_name "AMD Instinct MI355X" "missing-device warning"
three_with product_name "AMD Instinct MI210" ""

rm -r "$devices/0000:10:00.0/ras"
finds ""
missed ecc 10

# A process has a file for each GPU that it can see, and memory on those that it uses.
make_tree "$kfd/proc/$$" <<<$'vram_1234 = 0\nvram_2234 = 4096'
take_turn_with_sleepers
./gpu-topo ps -J -o "$scratch/json"
has '[.processes[] | .pid, .gpus]' "[$$,[{\"id\":\"gpu1\",\"memory_bytes\":4096}]]"
