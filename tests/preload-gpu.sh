#!/bin/bash
# The preloaded library changes nothing that a program can see of the real driver, and the
# frameworks that are installed compute the same with it. The checks run side by side.
# shellcheck source=tests/preload/checks.sh
. "${srcdir:-.}/tests/preload/checks.sh"

[ -e /dev/nvidiactl ] || skip "it needs an NVIDIA GPU"

# computes_the_same NAME COMMAND...: it prints the same, and something was accelerated.
computes_the_same() {
	local report=$scratch/$1.json status=0
	timeout 300 "${@:2}" >"$scratch/$1.plain" &
	timeout 300 ./gpu-topo run --accelerate --report-file "$report" "${@:2}" >"$scratch/$1.accelerated" || status=$?
	if ! wait $! && [ $status = 77 ]; then
		echo "skipped: $1: $(<"$scratch/$1.plain")"
		return
	fi
	[ $status = 0 ] || fail "$1: status $status after: $(tail -n 3 "$scratch/$1.accelerated")"
	diff "$scratch/$1".{plain,accelerated} || fail "$1 gives other results"
	[ -s "$scratch/$1.plain" ] || fail "$1 printed nothing"
	same "the report of $1" "$(jq -sc '[(map(.accelerated.calls) | add > 0), (map(.failure // empty))]' "$report")" '[true,[]]'
	jq -c --arg name "$1" '[$name, .accelerated.calls, .unknown_functions, (.passed_through | map_values(.calls))]' "$report"
}

# built_by_nvcc NAME OPTION...
built_by_nvcc() {
	nvcc -arch=native "${@:2}" -o "$scratch/$1" "$srcdir/$programs/runtime.cu"
	computes_the_same "$1" "$scratch/$1"
}

declare -A started
start() {
	{
		"$@"
		echo "passed: $*"
	} &
	started[$!]=$*
}

for seed in 1 2 3; do start agrees $seed "${PRELOAD_STEPS:-300}" 1; done
start agrees 4 $((${PRELOAD_STEPS:-300} / 4)) 6
for name in torch-training torch-graphs torch-compile torch-nccl cupy jax numba; do
	start computes_the_same $name python3 "$srcdir/$programs/frameworks.py" $name
done
if command -v nvcc >/dev/null; then
	start built_by_nvcc static-runtime -cudart static
	start built_by_nvcc shared-runtime -cudart shared -default-stream per-thread \
		-Xlinker -rpath="$(dirname "$(realpath "$(command -v nvcc)")")/../lib64"
else
	echo "skipped: the runtime's own program needs nvcc"
fi
for check in "${checks[@]}"; do report=$scratch/$check.json start "$check"; done

failed=()
for process in "${!started[@]}"; do
	wait "$process" || failed+=("${started[$process]};")
done
same "checks that failed" "${failed[*]}" ""
