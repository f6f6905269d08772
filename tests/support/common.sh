# shellcheck shell=bash
# Sourced by each test script, which runs in the build folder with $srcdir set.
set -euo pipefail
: "${srcdir:?run this through make check}"
unset GPUTOPO_CONFIG
scratch=$(mktemp -d)
trap 'chmod -R u+rwX "$scratch"; rm -rf "$scratch"' EXIT

fail() {
	echo "FAIL: $*" >&2
	exit 1
}

skip() {
	echo "skipped: $*"
	exit 77
}

# same WHAT ACTUAL EXPECTED
same() {
	[ "$2" = "$3" ] || fail "$1: got '$2', expected '$3'"
}

# exits STATUS TEXT COMMAND...: its output, with stderr, must contain the text.
exits() {
	local status=0 output
	output=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $output == *"$2"* ]] || fail "${*:3}: status $status, output: $output"
}

use_fake_driver() {
	[ -e tests/fake-cuda/.libs/libcuda.so.1 ] || skip "this build has no CUDA back end"
	export LD_LIBRARY_PATH=$PWD/tests/fake-cuda/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# make_tree FOLDER: builds it from lines of "path = content" and "path -> target" on stdin.
make_tree() {
	local path kind value
	while read -r path kind value; do
		[[ $path && $path != '#'* ]] || continue
		mkdir -p "$(dirname "$1/$path")"
		if [ "$kind" = '->' ]; then
			ln -s "$value" "$1/$path"
		else
			printf '%b\n' "$value" >"$1/$path"
		fi
	done
}

# check_bench BACKEND OPTION...: every case runs, and its figures agree with each other.
check_bench() {
	./gpu-topo bench --json --rounds 2 "${@:2}" >"$scratch/json"
	same cases "$(jq -r --arg backend "$1" '[.cases[] | select(.status == "ok" and
		.backend == $backend and .ours_range[0] <= .ours and .ours <= .ours_range[1] and
		(if .unit == "s" then .baseline / .ours else .ours / .baseline end / .ratio - 1 |
		fabs < 0.001)) | .name] | join(" ")' "$scratch/json")" \
		"pin-cold upload-pageable download-pageable upload-pinned download-pinned prefetch-stream"
}
