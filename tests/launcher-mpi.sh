#!/bin/bash
# Under a real mpirun, on loopback.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

command -v mpirun.openmpi mpicc.openmpi >/dev/null || skip "it needs Open MPI"
! is_sanitized || skip "Open MPI is not built for a sanitizer"
use_two_gpus
mpirun=(mpirun.openmpi --allow-run-as-root --oversubscribe --host localhost:2 -n 2
	--mca btl "self,vader" --mca pml ob1 --mca oob_tcp_if_include lo)
whoami=tests/ranks/whoami

ranks_have '[.[].gpu, apart]' '["gpu0","gpu1",true]' "${mpirun[@]}" --bind-to none ./gpu-topo run $whoami zero
ranks_have '[.[].gpu, apart]' '["gpu0","gpu1",true]' "${mpirun[@]}" --bind-to none $whoami bind
bound=$("${mpirun[@]}" --use-hwthread-cpus --bind-to hwthread $whoami | jq -sc 'sort_by(.rank) | [.[].cpus]')
ranks_have '[.[].cpus]' "$bound" "${mpirun[@]}" --use-hwthread-cpus --bind-to hwthread ./gpu-topo run $whoami zero

mpicc.openmpi -Wall -Wextra -Werror -I"$srcdir/lib/include" "$srcdir/examples/halo/halo.c" \
	-L.libs -Wl,-rpath,"$PWD/.libs" -lgputopo -o "$scratch/halo"
"${mpirun[@]}" ./gpu-topo run "$scratch/halo" | sort | sed 's/, CPUs.*:/:/' >"$scratch/out"
same halo "$(<"$scratch/out")" $'rank 0 on gpu0: 0 wrong cells\nrank 1 on gpu1: 0 wrong cells'
