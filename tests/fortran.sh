#!/bin/bash
# The Fortran module agrees with the header, and it and its example work.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

command -v gfortran >/dev/null || skip "it needs gfortran"
module=$srcdir/fortran/gputopo.f90
# An instrumented library needs its sanitizer's runtime to be loaded first.
mapfile -t runtimes < <(ldd .libs/libgputopo.so | awk '$1 ~ /^lib[a-z]+san\./ {print $3}')
fortran=(gfortran -std=f2018 -pedantic -Wall -Wextra -Wconversion -Wimplicit-interface -Werror
	-fimplicit-none -fcheck=all -g -J "$scratch")

sed -nE 's/.*parameter, public :: (.*) = (.*)/_Static_assert(\1 == \2, "\1");/p' "$module" >"$scratch/constants.c"
same constants "$(wc -l <"$scratch/constants.c")" "$(grep -c ':: GPUTOPO_' "$module")"
$CC -fsyntax-only -include "$srcdir/lib/include/gputopo.h" "$scratch/constants.c" ||
	fail "a constant differs from the header's"

"${fortran[@]}" -c "$module" -o "$scratch/gputopo.o"
for program in tests/fortran/calls examples/fortran/field; do
	"${fortran[@]}" "$srcdir/$program.f90" "$scratch/gputopo.o" -Wl,--no-as-needed "${runtimes[@]}" \
		-L.libs -Wl,-rpath,"$PWD/.libs",--allow-shlib-undefined -lgputopo -o "$scratch/${program##*/}"
done
if nm -D .libs/libgputopo.so | grep -E ' U __[a-z]+san_' >/dev/null && [ ${#runtimes[@]} = 0 ]; then
	skip "gfortran cannot link this compiler's sanitizer"
fi

# A machine without GPUs, whatever this one has.
make_tree "$scratch/plain" <<<"sys/devices/system/cpu/online = $(</sys/devices/system/cpu/online)"
export GPUTOPO_CONFIG=topology=$scratch/plain,backend=host
version=$(./gpu-topo --version | sed -n 's/^gpu-topo //p')
exits 0 "$version"$'\n0 of 1 on cpu0 by host' "$scratch/calls"
exits 0 ": 0 wrong cells" "$scratch/field"
exits 1 'field: LOCAL_RANK is "x"' env LOCAL_RANK=x "$scratch/field"

[[ $(./gpu-topo --version) == *", CUDA"* ]] || exit 0
use_two_gpus
export LOCAL_RANK=1 LOCAL_WORLD_SIZE=2
exits 0 "1 of 2 on gpu1 by cuda" "$scratch/calls"
exits 0 "rank 1 on gpu1, CPUs" "$scratch/field"
