#!/bin/bash
# gpu-topo export prometheus, under the real promtool and node-exporter.
# shellcheck source=tests/health/common.sh
. "${srcdir:-.}/tests/health/common.sh"

add_healthy_node "$tree"
put 25:00.0/infiniband/mlx5_2/ports/1/state "1: DOWN"
put 14:00.0/current_link_width 8
put 14:00.0/aer_dev_correctable "TOTAL_ERR_COR 3"
put 13:00.0/aer_dev_correctable "TOTAL_ERR_COR 4"
printf 'Model: \t a"b\\c\377\n' >"$tree/proc/driver/nvidia/gpus/0000:13:00.0/information"
mkdir "$scratch/textfiles"
file=$scratch/textfiles/gpu-topo.prom

# The guide's own line.
line=$(recipe "export prometheus" | sed "s|.*/opt/gpu-topo/bin|.|; s|/var/lib/prometheus/node-exporter|$scratch/textfiles|")
GPUTOPO_CONFIG=topology=$tree,silenced-checks=far-binding bash -c "ulimit -l 64; $line"
same files "$(ls "$scratch/textfiles")" gpu-topo.prom

# has_samples FILE: labels are in no fixed order, so each line here is patterns that one sample matches.
has_samples() {
	local parts part found
	while read -ra parts; do
		found=$(grep -E "^gputopo_${parts[0]}(\{.*)? ${parts[-1]}\$" "$1") || fail "$1 lacks ${parts[*]}"
		for part in "${parts[@]:1:${#parts[@]}-2}"; do
			found=$(grep -F "$part" <<<"$found") || fail "$1 lacks ${parts[*]}"
		done
	done <<-'SAMPLES'
		gpus 4
		gpu_info device="gpu0" model="a\"b\\c?" numa_node="0" 1
		pcie_link_lanes device="gpu1" pci="0000:14:00.0" 8
		pcie_link_max_lanes device="gpu1" 16
		pcie_link_transfers_per_second device="gpu1" (16000000000|1.6e\+10)
		nic_port_up device="mlx5_2" 0
		nic_port_bytes_per_second device="mlx5_1" (25000000000|2.5e\+10)
		finding check="port-down" severity="warning" device="mlx5_2" 1
		finding check="link-width" pci="0000:14:00.0" 1
		findings severity="warning" 2
		findings severity="error" 0
		unchecked check="small-bar" 1
	SAMPLES
}
has_samples "$file"
age=$(($(date +%s) - $(sed -n 's/^gputopo_last_run_timestamp_seconds //p' "$file")))
((age >= 0 && age < 600)) || fail "the time of the run is $age s ago"
sed -nE 's/^\t\{ "([a-z_]+)",.*/\1/p' "$srcdir/tools/export/prometheus.c" | while read -r name; do
	grep -qF "*$name*" "$srcdir/man/gputopo-metrics.7.scd" || fail "the manual lacks $name"
done

# A hang is news too, and a failure leaves the last file.
mkfifo "$scratch/stuck"
GPUTOPO_CONFIG=topology=$scratch/stuck exits 0 'gputopo_finding{check="driver-hang",severity="error"} 1' \
	./gpu-topo export prometheus --timeout 1
exits 1 "the expected node" ./gpu-topo export prometheus --expect "$scratch/none" -o "$file"
has_samples "$file"

exporter=$(command -v prometheus-node-exporter node_exporter | head -n 1) || true
{ [ "$exporter" ] && command -v promtool curl >/dev/null; } || skip "all else passed; the rest needs promtool and node-exporter"
promtool check metrics <"$file"
for input in "$srcdir"/{examples/machines/dgx-a100.xml,tests/fixtures/{snapshot-1.json,grace-tray.xml}}; do
	./gpu-topo export prometheus -i "$input" | promtool check metrics
done
if has_nvml; then
	(
		rm -r "$tree"
		use_two_gpus
		use_fake_nvml 10 20
		echo 2 >"$FAKE_NVML/20/uncorrected"
		./gpu-topo export prometheus --measure >"$scratch/live"
	)
	promtool check metrics <"$scratch/live"
	grep -qx 'gputopo_gpu_ecc_errors_total{device="gpu1",pci="0000:20:00.0",kind="uncorrected"} 2' "$scratch/live"
	grep -q '^gputopo_measured_bytes_per_second{from="gpu0",to="gpu1"} [1-9]' "$scratch/live"
fi

# On a port of loopback that the kernel chooses, and that it logs.
timeout 60 "$exporter" --web.listen-address=127.0.0.1:0 --collector.disable-defaults --collector.textfile \
	--collector.textfile.directory="$scratch/textfiles" 2>"$scratch/log" &
server=$!
eventually grep -qE 'address=127.0.0.1:[1-9]' "$scratch/log"
curl -sf --noproxy '*' "http://$(grep -m1 -oE '127.0.0.1:[1-9][0-9]*' "$scratch/log")/metrics" >"$scratch/scraped"
kill $server
grep -qx 'node_textfile_scrape_error 0' "$scratch/scraped" || fail "$(<"$scratch/log")"
has_samples "$scratch/scraped"
same "samples that were scraped" "$(grep -c ^gputopo_ "$scratch/scraped")" "$(grep -c ^gputopo_ "$file")"
