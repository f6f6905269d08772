#!/bin/bash
# What was written for a release, or stored with it, still works. Only the layout of released/VERSION may
# change: its programs and header are the release's own, and its answers are what that printed.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

old=$(cd "$srcdir/tests/released/0.1.0" && pwd)
read -ra flags < <(sed -n 's/^CFLAGS = //p' Makefile)
link=(-L.libs "-Wl,-rpath,$PWD/.libs" -lgputopo)

# Plans are the old ones after the upgrade step in NEWS.md. Two variables differ on purpose: NCCL
# is given all the node's NICs, and OpenMP gets places only if the job binds its threads. The default
# of the setting threads is higher too, since that now counts all of a context's threads.
sed 's/^gpu-topo plan .*/& --near-cores-only/' "$old/commands" >"$scratch/commands"
jq -c 'del(.output.ranks[]?.env | .NCCL_IB_HCA, .OMP_PLACES) |
	(.output.settings[]? | select(.key == "threads" and .from == "preset").value) = "24"' "$old/answers" >"$scratch/old-answers"

# Keys and list items may have been added. Prose may be reworded, but stays text.
PATH=$PWD:$PATH "$srcdir/tests/released/answer" "$scratch/commands" >"$scratch/answers"
# shellcheck disable=SC2016 # the variables are jq's
prints_nothing "answers that have changed" jq -nc --slurpfile old "$scratch/old-answers" --slurpfile new "$scratch/answers" '
	def keeps($old):
		if ($old | type) != type then false
		elif type == "object" then . as $new | all($old | to_entries[]; . as $entry | $new[.key] | keeps($entry.value))
		elif type == "array" then . as $new | all($old[]; . as $item | any($new[]; keeps($item)))
		else . == $old or (type == "string" and ($old | test("[a-z]+ [a-z]+ [a-z]+")))
		end;
	range($old | length) as $i | select($new[$i] | keeps($old[$i] | del(.command)) | not) | $old[$i].command'

# Built with the release's header a program is as good as one of that time, and it builds with today's.
for headers in old:"$old/include" new:"$srcdir/lib/include"; do
	$CC "${flags[@]}" -ffp-contract=off -I"${headers#*:}" -DKERNELS="\"$old/kmeans/\"" "$old"/kmeans/*.c "${link[@]}" -ldl \
		-o "$scratch/kmeans-${headers%%:*}"
done
head -c $((20 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"
use_no_gpus
exits 0 "(host)" "$scratch/kmeans-old" "$scratch/points" 5
exits 0 "(host)" "$scratch/kmeans-new" "$scratch/points" 5

if command -v g++ >/dev/null && command -v gfortran >/dev/null && ! is_sanitized; then
	g++ -std=c++17 -I"$srcdir/lib/include" "$old/pinned-vector.cc" "${link[@]}" -o "$scratch/pinned-vector"
	exits 0 "went to cpu0 and back" "$scratch/pinned-vector"
	gfortran -J "$scratch" fortran/gputopo.f90 "$old/field.f90" "${link[@]}" -o "$scratch/field"
	exits 0 ": 0 wrong cells" "$scratch/field"
else
	echo "skipped: the programs in C++ and Fortran need g++, gfortran and a build without a sanitizer"
fi

[[ $(./gpu-topo --version) == *", CUDA"* ]] || exit 0
use_two_gpus
exits 0 "(cuda)" "$scratch/kmeans-old" "$scratch/points" 5
