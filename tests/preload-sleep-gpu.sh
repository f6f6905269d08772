#!/bin/bash
# Programs sleep and wake on the real driver, and the frameworks that are installed compute the same
# as without. The arguments choose among the checks, and each is a function and its words.
# shellcheck source=tests/preload/sleep-checks.sh
. "${srcdir:-.}/tests/preload/sleep-checks.sh"

[ -e /dev/nvidiactl ] || skip "it needs an NVIDIA GPU"

# same_asleep NAME SLEEPS [OPTION...]: it runs until it has slept that often, with those options.
same_asleep() {
	local work=(python3 "$srcdir/$programs/sleeping.py" "$1") slept=$scratch/$1.$2 status=0 count lines
	mkfifo "$slept.in"
	"${allowed[@]}" "${work[@]}" <"$slept.in" >"$slept" &
	pid=$!
	exec {to}>"$slept.in"
	until [ -s "$slept" ] || ! kill -0 "$pid" 2>/dev/null; do sleep 0.1; done
	for ((count = 0; count < $2; count++)); do
		lines=$(wc -l <"$slept")
		while [ "$(wc -l <"$slept")" = "$lines" ] && kill -0 "$pid" 2>/dev/null; do sleep 0.01; done
		./gpu-topo sleep "$pid" "${@:3}" >"$slept.said" || break
		wakes
	done
	exec {to}>&-
	wait "$pid" || status=$?
	if [ $status = 77 ]; then
		echo "skipped: $1: $(<"$slept")"
		return
	fi
	same "the status and the sleeps of $1" "$status $count" "0 $2"
	STEPS=$(wc -l <"$slept") "${work[@]}" | diff - "$slept" || fail "$1 gives other results"
	echo "$1 made $(wc -l <"$slept") steps. $(<"$slept.said")"
}

# built_by_nvcc NAME OPTION...
built_by_nvcc() {
	if ! command -v nvcc >/dev/null; then
		echo "skipped: the runtime's own program needs nvcc"
		return
	fi
	nvcc -arch=native "${@:2}" -o "$scratch/$1" "$srcdir/$programs/runtime.cu"
	"$scratch/$1" >"$scratch/$1.plain"
	"${allowed[@]}" "$scratch/$1" >"$scratch/$1.slept" &
	echo "$1 slept $(pester $!) times"
	wait $!
	diff "$scratch/$1".{plain,slept} || fail "$1 gives other results"
}

steps=${PRELOAD_STEPS:-100}
[ $# != 0 ] || set -- "same_asleep torch-training 100" "same_asleep torch-training 3 --release-context" \
	"same_asleep "{torch-expandable,torch-sharing,cupy,jax}" 10" "built_by_nvcc static-runtime -cudart static" \
	"agrees_asleep 1 $steps 1" "agrees_asleep 2 $((steps / 4)) 6 --accelerate" "${sleep_checks[@]}"
# The GPU is shared in turns of time, which makes many checks at once crawl.
while [ $# != 0 ]; do
	side_by_side "${@:1:3}"
	shift $(($# < 3 ? $# : 3))
done
