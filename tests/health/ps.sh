#!/bin/bash
# gpu-topo ps, with real processes that the fake NVML lists. Each of two CPUs is a node with a GPU.
# shellcheck source=tests/health/common.sh
. "${srcdir:-.}/tests/health/common.sh"

use_fake_nvml 10 20
take_turn_with_sleepers
read -r a b _ < <(for cpu in $(seq 0 $(($(nproc --all) - 1))); do ! taskset -c "$cpu" true 2>/dev/null || echo "$cpu"; done | xargs)
[ "$b" ] || skip "it needs two CPUs"
make_tree "$tree" <<TREE
sys/devices/system/cpu/online = $a,$b
sys/devices/system/node/node0/cpulist = $a
sys/devices/system/node/node1/cpulist = $b
TREE
add_nvidia "$tree" pci0000:00/0000:10:00.0 0 0
add_nvidia "$tree" pci0000:00/0000:20:00.0 1 1
export GPUTOPO_CONFIG=topology=$tree
unset "${!SLURM_@}"
grep -q /job_ /proc/self/cgroup && skip "it cannot make up jobs inside one of Slurm's"

# The processes read this, and so end with the test.
mkfifo -m 644 "$scratch/wait"
exec {waiting}<>"$scratch/wait"
# Outside the host's namespace, a listed pid counts only if its process has the driver loaded.
cp "$(command -v cat)" "$scratch/libcuda.so"

has_started() {
	[[ $(readlink "/proc/$1/exe") == */libcuda.so ]]
}

# start BUSES CPUS COMMAND...: a process on those GPUs, in $pid. The command is env's, or a prefix.
start() {
	local bus
	taskset -c "$2" env "${@:3}" "$scratch/libcuda.so" <"$scratch/wait" {waiting}>&- &
	pid=$!
	eventually has_started $pid
	for bus in $1; do echo $pid >>"$FAKE_NVML/$bus/processes"; done
}

# shows FILTER EXPECTED OPTION...: for each process.
shows() {
	./gpu-topo ps -J "${@:3}" -o "$scratch/json"
	has "[.processes[] | $1]" "$2"
}

forget() {
	rm -f "$FAKE_NVML"/*/*
}

exits 0 "No process was found" ./gpu-topo ps
job=(SLURM_JOB_ID=7 SLURM_GPUS_ON_NODE=2 SLURM_NODEID=0 SLURM_STEP_TASKS_PER_NODE=2)
start 10 "$b" "${job[@]}" SLURM_LOCALID=0
first=$pid
start 20 "$a" "${job[@]}" SLURM_LOCALID=1
shows '[.pid, .user, .job, .rank, .gpus[].id, .cpus, .marks[]]' \
	"[[$first,\"$(id -un)\",7,0,\"gpu0\",\"$b\",\"far\"],[$pid,\"$(id -un)\",7,1,\"gpu1\",\"$a\",\"far\"]]"
shows .pid "[$pid]" --pid $pid
shows .pid "[$first,$pid]" --pid $$
shows .pid "[$first,$pid]" --job 7
shows .pid "[]" --job 8
exits 0 "srun --cpu-bind=none gpu-topo run COMMAND" ./gpu-topo ps

# Its commands do what it says.
./gpu-topo ps | grep taskset | sh >/dev/null
shows '.cpus, .marks[], .fix.now[], .fix.next' "[\"$a\",null,\"$b\",null]"

forget
start 10 "$a" "${job[@]}" SLURM_LOCALID=0
start 10 "$a" "${job[@]}" SLURM_LOCALID=1
shows '.marks[], .fix.now[]' '["shared-cores","piled","shared-cores","piled"]'
shows '.marks[]' '["shared-cores","piled"]' --pid $pid

# Two ranks on a GPU are meant if the job has no other, and another job's rank is no pile.
forget
for rank in 0 1; do start 10 "$a" "${job[@]}" SLURM_GPUS_ON_NODE=1 SLURM_LOCALID=$rank; done
start 10 "$a" "${job[@]}" SLURM_JOB_ID=4000000000
shows '.marks[]' '["shared-cores","shared-cores","shared-cores"]'
exits 0 " 4000000000 " ./gpu-topo ps

# Every rank has opened device 0 as well as its own.
forget
torchrun=(TORCHELASTIC_RUN_ID=x LOCAL_WORLD_SIZE=2)
start 10 "$a" "${torchrun[@]}" LOCAL_RANK=0
start "10 20" "$b" "${torchrun[@]}" LOCAL_RANK=1
shows '.marks[], (.fix.next == "gpu-topo run --narrow-mask COMMAND")' '["piled",true,"piled",true]'

# gpu-topo run goes before a Python launcher.
for launcher in LOCAL_SIZE=2 "TORCHELASTIC_RUN_ID=x LOCAL_WORLD_SIZE=2"; do
	forget
	# shellcheck disable=SC2086 # several variables
	start 10 "$b" $launcher LOCAL_RANK=0
	# shellcheck disable=SC2086
	start 20 "$a" $launcher LOCAL_RANK=1 SLURM_JOB_ID=7
	shows .fix.next '["gpu-topo run COMMAND","gpu-topo run COMMAND"]'
done

# Ranks that share all the cores keep them all, and each gets its even share.
forget
for rank in 0 1; do start 10 "$a,$b" "${job[@]}" SLURM_GPUS_ON_NODE=1 SLURM_LOCALID=$rank; done
shows '.marks[], (.fix.now[] | split(" ")[2])' "[\"unbound\",\"shared-cores\",\"$a\",\"unbound\",\"shared-cores\",\"$b\"]"

# A rank that the library has bound may have near and far cores.
forget
start 10 "$a,$b" "${job[@]}" SLURM_LOCALID=0
shows .marks '[[]]'

forget
start 10 "$a,$b"
shows '.job, .rank, .marks[], .fix.now[]' "[null,null,\"unbound\",\"taskset -acp $a $pid\"]"
shows .fix.next '["gpu-topo run --near-cores-only COMMAND"]'
mv "$FAKE_NVML"/10/{processes,graphics}
shows '.marks' '[[]]'

# The memory of a machine with one node is all on node 0.
if [ -e /proc/self/numa_maps ] && [ ! -e /sys/devices/system/node/node1 ]; then
	forget
	mkdir "$scratch/large"
	cp "$(command -v dd)" "$scratch/large/libcuda.so"
	# start_large COMMAND...: a process on the second GPU that has much memory.
	start_large() {
		rm -f "$scratch/filled"
		"$@" "$scratch/large/libcuda.so" if=/dev/zero bs=96M count=1 {waiting}>&- 2>/dev/null > >(exec {waiting}>&-; head -c 1 >"$scratch/filled"; cat "$scratch/wait") &
		eventually test -s "$scratch/filled"
		echo $! >"$FAKE_NVML/20/processes"
	}
	# Memory beside the far cores that run has given to a rank is where it belongs.
	start_large env "GPUTOPO_RANK_CPUS=$a,$b" taskset -c "$a,$b"
	shows .marks '[[]]'
	start_large taskset -c "$b"
	shows '.marks[], .fix.now[], (.memory[] | .numa_node, .bytes >= 96 * 1048576)' "[\"far-memory\",\"migratepages $! 0 1\",0,true]"
fi

# Processes that have ended, and that end while it looks.
forget
start 10 "$a"
kill $pid
wait $pid || true
shows 'select(.user)' '[]'
exits 1 "there is no process $pid" ./gpu-topo ps --pid $pid
for _ in {1..20}; do
	for _ in 1 2 3; do
		sleep 0.00$((RANDOM % 10)) &
		echo $! >>"$FAKE_NVML/10/processes"
	done
	./gpu-topo ps -J >"$scratch/json"
	has '[.processes[] | select(.user and (.name | not))]' '[]'
done

# A process without a GPU, a name that would drive a terminal, and a GPU that cannot be asked.
forget
start "" "$a"
shows '.gpus, .cpus' "[[],\"$a\"]" --pid $pid
printf '\033[2J\377' >/proc/$$/comm
exits 0 "?[2J?" ./gpu-topo ps --pid $$
echo 4 >"$FAKE_NVML/20/handle_error"
exits 0 "there may be more on gpu1: NVML does not offer" ./gpu-topo ps

# One's own jobs need no root.
if [ "$(id -u)" = 0 ] && ! is_sanitized; then
	forget
	cp gpu-topo tests/fake-nvml/.libs/libnvidia-ml.so.1 "$scratch"
	chmod -R a+rX "$scratch"
	as_user=(setpriv --reuid=65534 --regid=65534 --clear-groups)
	start 10 "$b" "${job[@]}" "${as_user[@]}"
	start 20 "$b" "${job[@]}"
	LD_LIBRARY_PATH=$scratch "${as_user[@]}" "$scratch/gpu-topo" ps -J >"$scratch/json"
	has '[.processes[] | [.user, .job, .marks[0]]]' "[[\"root\",null,\"shared-cores\"],[\"$(id -un 65534)\",7,\"far\"]]"
fi
