#!/bin/bash
# What was written for a release, or stored with it, still works. Nothing in released/VERSION may change:
# its programs and header are the release's own, its answers are what that printed, and stored/ is what
# that wrote. The programs in manual/ are the blocks of its guides, each after its page's first block.
# python/test_released.py has the part for Python, and records/report.sh that for the lines of a report.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

srcdir=$(cd "$srcdir" && pwd)
released=$srcdir/tests/released
read -ra flags < <(sed -n 's/^CFLAGS = //p' Makefile)
link=(-L.libs "-Wl,-rpath,$PWD/.libs" -lgputopo)

# Keys and list items may have been added. Prose may be reworded, but stays text.
# shellcheck disable=SC2016 # the variables are jq's
keeps='def keeps($old):
	if ($old | type) != type then false
	elif type == "object" then . as $new | all($old | to_entries[]; . as $entry | $new[.key] | keeps($entry.value))
	elif type == "array" then . as $new | all($old[]; . as $item | any($new[]; keeps($item)))
	else . == $old or (type == "string" and ($old | test("[a-z]+ [a-z]+ [a-z]+")))
	end;'

# Plans are the old ones after the upgrade step in NEWS.md. Some variables differ on purpose: NCCL is
# given all the node's NICs, OpenMP's threads are bound only if the job says so, and a narrowed mask has
# indices, in the job's own order if it had some. The default of the setting threads is higher too, since
# that now counts all of a context's threads.
cat "$released"/*/commands | sed 's/gpu-topo plan .*/& --near-cores-only/' >"$scratch/commands"
jq -c 'del(.output.ranks[]?.env | .NCCL_IB_HCA, .OMP_PLACES, .OMP_PROC_BIND) |
	del(select(.command | startswith("CUDA_VISIBLE_DEVICES=")).output.ranks[].env.CUDA_DEVICE_ORDER) |
	(.output.ranks[]?.env.CUDA_VISIBLE_DEVICES | strings) |= sub("^GPU-a(?<index>[0-9])-0$"; .index) |
	(.output.settings[]? | select(.key == "threads" and .from == "preset").value) = "24"' \
	"$released"/*/answers >"$scratch/old-answers"
PATH=$PWD:$PATH "$released/answer" "$scratch/commands" >"$scratch/answers"
# shellcheck disable=SC2016 # the variables are jq's
prints_nothing "answers that have changed" jq -nc --slurpfile old "$scratch/old-answers" --slurpfile new "$scratch/answers" \
	"$keeps"'range($old | length) as $i | select($new[$i] | keeps($old[$i] | del(.command)) | not) | $old[$i].command'

for snapshot in "$released"/*/stored/snapshot.json; do
	load --input "$snapshot"
	# shellcheck disable=SC2016 # the variable is jq's
	prints "all of $snapshot is read" true jq --slurpfile old "$snapshot" "$keeps"'keeps($old[0])' "$scratch/json"
done

# Built with the release's header a program is as good as one of that time, and it builds with today's.
# build_c RELEASE NAME ARGUMENT...: makes NAME-old and NAME-new.
build_c() {
	$CC "${flags[@]}" -I"$1/include" "${@:3}" "${link[@]}" -o "$scratch/$2-old"
	$CC "${flags[@]}" -I"$srcdir/lib/include" "${@:3}" "${link[@]}" -o "$scratch/$2-new"
}

# says TEXT PROGRAM ARGUMENT...: it succeeds in the empty folder "work", where its files stay.
says() {
	rm -rf "$scratch/work"
	mkdir "$scratch/work"
	exits 0 "$1" env -C "$scratch/work" "../$2" "${@:3}"
}

old=$released/0.1.0
build_c "$old" kmeans -ffp-contract=off -DKERNELS="\"$old/kmeans/\"" "$old"/kmeans/*.c -ldl
head -c $((20 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"

programs=()
for source in "$released"/*/manual/*.c; do
	release=${source%/manual/*}
	# A block of functions for the reader's own program can only be built.
	if ! grep -q 'main(' "$source"; then
		build_c "$release" functions -shared -fPIC -Werror=implicit "$source"
		continue
	fi
	programs+=("${release##*/}-$(basename "$source" .c)")
	build_c "$release" "${programs[-1]}" "$source"
done
build_c "$released/0.2.0" regions "$released/regions.c"

# run_programs old|new
run_programs() {
	local program stored
	for program in "${programs[@]}"; do says "" "$program-$1"; done
	for stored in "$released"/*/stored; do
		says "" "regions-$1" "$stored"
		cmp {"$stored","$scratch/work"}/region.bin
		cmp {"$stored","$scratch/work"}/checkpoint.bin
	done
}

use_no_gpus
says "(host)" kmeans-old "$scratch/points" 5
says "(host)" kmeans-new "$scratch/points" 5
run_programs old
says "rank 0 has cpu0" 0.2.0-ranks-old

if command -v g++ >/dev/null && command -v gfortran >/dev/null && ! is_sanitized; then
	gfortran -J "$scratch" -c fortran/gputopo.f90 -o "$scratch/gputopo.o"
	while read -r source text; do
		case $source in
		*.cc) g++ -std=c++17 -I"$srcdir/"{lib/include,cxx} "$released/$source" "${link[@]}" -o "$scratch/program" ;;
		*) gfortran -J "$scratch" "$released/$source" "$scratch/gputopo.o" "${link[@]}" -o "$scratch/program" ;;
		esac
		says "$text" program
	done <<-'PROGRAMS'
		0.1.0/pinned-vector.cc went to cpu0 and back
		0.1.0/field.f90 : 0 wrong cells
		0.2.0/manual/matrix.cc the corner is 42
		0.2.0/manual/slabs.f90 the sum is 1000000
	PROGRAMS
else
	echo "skipped: the programs in C++ and Fortran need g++, gfortran and a build without a sanitizer"
fi

[[ $(./gpu-topo --version) == *", CUDA"* ]] || exit 0
use_two_gpus
says "(cuda)" kmeans-old "$scratch/points" 5
run_programs new
