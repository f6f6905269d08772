#!/bin/bash
# Checkpoints of arrays from C++ and from Fortran.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

command -v g++ >/dev/null || skip "it needs g++"
command -v gfortran >/dev/null || skip "it needs gfortran"
! is_sanitized || skip "the programs are not built for a sanitizer"
link=(-L.libs "-Wl,-rpath,$PWD/.libs" -lgputopo)
warnings=(-Wall -Wextra -pedantic -Wconversion -Werror)
use_no_gpus

g++ -std=c++17 "${warnings[@]}" -Wshadow -I"$srcdir/lib/include" -I"$srcdir/cxx" \
	"$srcdir/tests/checkpoint/calls.cc" "${link[@]}" -o "$scratch/cxx"
exits 0 "is wanted as 4 x 2 of int64" env -C "$scratch" ./cxx
exits 0 "a checkpoint has failed: " env -C "$scratch" ./cxx checkpoint
exits 0 "a copy in the background has failed: " env -C "$scratch" ./cxx write

gfortran -std=f2018 "${warnings[@]}" -fcheck=all -J "$scratch" fortran/gputopo.f90 \
	"$srcdir"/{fortran/gputopo_checkpoint,tests/checkpoint/calls}.f90 "${link[@]}" -o "$scratch/fortran"
prints "the row" "6 10 106 110" env -C "$scratch" ./fortran
cmp <(cat "$scratch"/from-cxx/*/*.data) <(cat "$scratch"/from-fortran/*/*.data)
