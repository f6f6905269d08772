#!/bin/bash
# Programs sleep and wake on the fake driver, and lose nothing. The checks run side by side,
# and the arguments choose among them.
# shellcheck source=tests/preload/sleep-checks.sh
. "${srcdir:-.}/tests/preload/sleep-checks.sh"

use_fake_driver
export FAKE_CUDA_GPUS=0000:10:00.0,0000:20:00.0
mkdir "$scratch/nvml"
ln -s "$PWD/tests/fake-cuda/.libs/libcuda.so.1" "$scratch/nvml/libnvidia-ml.so.1"
LD_LIBRARY_PATH=$scratch/nvml:$LD_LIBRARY_PATH

check_device_memory() {
	export FAKE_CUDA_OTHERS=$scratch/others
	start
	for option in --json --release-context; do
		sleeps $option
		: >"$scratch/waking"
		echo 500 >"$FAKE_CUDA_OTHERS"
		wakes 2>"$scratch/waking" &
		order check
		stays_silent
		[ $option = --release-context ] || becomes waking
		[ $option = --release-context ] || same "why it waits" "$(state '.waits_because | test("it needs .* on its CUDA device 0, which has 12 MiB free")')" true
		until [ -s "$scratch/waking" ]; do sleep 0.02; done
		exits 0 "cannot wake yet: it needs" cat "$scratch/waking"
		rm "$FAKE_CUDA_OTHERS"
		wait $!
		answers
	done
	# It needs no room to end.
	sleeps
	echo 512 >"$FAKE_CUDA_OTHERS"
	ends
}

check_what_stays() {
	start
	does enable-peer
	does managed
	does unmapped
	same "what stays" "$(./gpu-topo sleep --json "$pid" | jq -c '.processes[0].sleep | [.bytes, (.stays | map([.kind, .bytes]))]')" \
		'[29360128,[["managed",3145728],["mapping",4194304]]]'
	wakes
	does copy-to-peer
	exits 1 "since it has managed memory; leave out --release-context" ./gpu-topo sleep --release-context "$pid"
	does check
	does future-capture
	exits 1 "a version of cuStreamBeginCaptureOfTheFuture that" ./gpu-topo sleep "$pid"
	does check
	ends

	FAKE_CUDA_STAGES=1 FAKE_CUDA_REFUSES=cuCheckpointProcessCheckpoint start
	does copy-to-peer plainly
	exits 1 "the driver would not release its context" ./gpu-topo sleep --release-context "$pid"
	does check
	does reset-second
	sleeps
	same "what sleeps after a reset" "$(state '[.bytes, (.stays | map(.bytes))]')" '[18874368,[2097152]]'
	wakes
	does check
	ends
	FAKE_CUDA_REFUSES=cuMemCreate start
	exits 0 "stays, since the driver's virtual memory calls did not give it" ./gpu-topo sleep "$pid"
	wakes
	does check
	ends
}

# A refused command must not turn an idle program's sleep into one that no call ends.
check_refusal_when_idle() {
	start --sleep-after 100ms
	does managed
	becomes asleep
	exits 1 "since it has managed memory" ./gpu-topo sleep --release-context "$pid"
	does check
	ends
}

check_stopped() {
	start
	sleeps
	kill -STOP "$pid"
	exits 1 "may be stopped" ./gpu-topo wake --timeout 1 "$pid"
	wakes 2>"$scratch/stopped" &
	until grep -qs "may be stopped; waiting" "$scratch/stopped"; do
		kill -0 $!
		sleep 0.05
	done
	kill -CONT "$pid"
	wait $!
	does check
	ends
}

# A launcher has started CUDA and has no GPU, and its child has one.
check_launcher() {
	allowed+=(python3 -c 'import ctypes, os, subprocess, sys
own = dict(os.environ)
os.environ["CUDA_VISIBLE_DEVICES"] = ""
ctypes.CDLL("libcuda.so.1").cuInit(0)
sys.exit(subprocess.call(sys.argv[1:], env=own))')
	if is_sanitized; then
		echo "skipped: Python cannot take a sanitized preloaded library"
		return
	fi
	start
	same "released" "$(./gpu-topo sleep --json --release-context "$parent" | jq -c '[.processes[].sleep.context_released] | sort')" \
		'[false,true]'
	./gpu-topo wake "$parent" >/dev/null
	does check
	ends
}

# A job sleeps whole or not at all.
check_job() {
	export SLURM_JOB_ID=$((4000000000 + BASHPID))
	start
	local first=("$pid" "$parent" "$to" "$from")
	start
	same "sleepers" "$(./gpu-topo sleep --json --job $SLURM_JOB_ID | jq -c '[.processes[].sleep.state]')" '["asleep","asleep"]'
	./gpu-topo wake --job $SLURM_JOB_ID >/dev/null
	does managed
	exits 1 "process $pid cannot sleep" ./gpu-topo sleep --release-context --job $SLURM_JOB_ID
	does check
	ends
	read -r pid parent to from <<<"${first[*]}"
	does check
	ends
}

check_mistakes() {
	exits 2 "sleep takes either a PID or --job" ./gpu-topo sleep
	exits 2 "wake takes either a PID or --job" ./gpu-topo wake 1 --job 1
	exits 2 'a PID is a number from 1, not "x"' ./gpu-topo sleep x
	exits 1 "there is no process 2147483647" ./gpu-topo sleep 2147483647
	exits 1 "no process of job 4294967295" ./gpu-topo wake --job 4294967295
	for time in 0 -1 10x 1e3 ""; do
		exits 125 "--sleep-after takes a time such as" ./gpu-topo run --sleep-after "$time" true
	done
	# A sanitized library can go only into sanitized programs.
	is_sanitized || prints "the time" 1.5M ./gpu-topo run --sleep-after 1.5M printenv GPUTOPO_SLEEP_AFTER
	is_sanitized || exits 0 "GPUTOPO_SLEEP_MEMORY is ignored" env GPUTOPO_SLEEP_MEMORY=lots ./gpu-topo run --allow-sleep true
	exits 125 "cannot save to the folder" ./gpu-topo run --sleep-folder "$scratch/none" true
	start
	if [ $EUID = 0 ] && setpriv --reuid=65534 ./gpu-topo --version >/dev/null 2>&1; then
		exits 1 "process $pid is another user's" setpriv --reuid=65534 ./gpu-topo sleep "$pid"
		does check
	else
		echo "skipped: only root can ask as another user"
	fi
	ends
	allowed=(./gpu-topo run --accelerate)
	start
	exits 1 "was started with gpu-topo run --allow-sleep" ./gpu-topo sleep "$pid"
	ends
}

steps=${PRELOAD_STEPS:-16}
[ $# != 0 ] || set -- "${sleep_checks[@]}" check_{device_memory,what_stays,refusal_when_idle,stopped,launcher,job,mistakes} \
	"agrees_asleep 1 $steps 1" "agrees_asleep 2 $((steps / 4)) 2 --accelerate"
side_by_side "$@"
