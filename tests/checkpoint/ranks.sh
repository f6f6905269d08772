#!/bin/bash
# Checkpoints of a real mpirun's ranks, on loopback.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

command -v mpirun.openmpi mpicc.openmpi >/dev/null || skip "it needs Open MPI"
! is_sanitized || skip "Open MPI is not built for a sanitizer"
use_no_gpus
mpirun=(timeout 120 mpirun.openmpi --allow-run-as-root --oversubscribe --host localhost:3 --bind-to none
	--mca btl "self,vader" --mca pml ob1 --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1
	--mca odls_base_sigkill_timeout 0)

build() {
	mpicc.openmpi -Wall -Wextra -Werror -I"$srcdir/lib/include" "${@:2}" \
		-L.libs -Wl,-rpath,"$PWD/.libs" -lgputopo -lm -o "$scratch/$1"
}
build ranks "$srcdir/tests/checkpoint/ranks.c"
build stencil "$srcdir"/examples/stencil/*.c
cd "$scratch"

"${mpirun[@]}" -n 3 ./ranks >told
for line in '^wait 1: .*File too large' '^commit 0: done' '^commit 0: .*rank 1 of 3 has not saved' \
	'^region 0: done' '^alone 0: done' {^region,^alone}" "{1,2}": .* is rank 0's checkpoint"; do
	grep -q "$line" told || fail "no rank said '$line': $(<told)"
done
same "the newest step" "$(grep ^newest told | uniq)" "newest: 1"
same "the steps that are left" "$(ls -A line)" step-1
same "whose data the path has" "$(tr -s a <one-path)" a

# One rank is killed among the checkpoints, and each time the job goes on with another number.
stencil=(./stencil -n 12 -z 11 -c saved -e 1)
newest() {
	find saved -name record 2>/dev/null | tr -cd '0-9\n' | sort -n | tail -n 1 || true
}
last=0
for ranks in 3 2; do
	rm -f pids
	# shellcheck disable=SC2016 # for the ranks' shell
	"${mpirun[@]}" -n $ranks sh -c 'echo $$ >>pids; exec "$@"' - "${stencil[@]}" -s 1000000 >log 2>&1 &
	until [[ $(newest) -gt $((last + 2)) ]]; do
		kill -0 $! || fail "the stencil ended: $(<log)"
		sleep 0.02
	done
	kill -KILL "$(sed -n 2p pids)"
	wait $! && fail "the job did not notice"
	[ $? != 124 ] || fail "the job hung"
	last=$(newest)
done

printf 'no cell!' | dd of="$(find "saved/step-$last" -name 'rank-1-*.data')" bs=8 seek=9 conv=notrunc status=none
exits 0 "from step $((last - 1)) to" "${mpirun[@]}" -n 1 "${stencil[@]}" -s $((last + 2))
same "what is kept" "$(ls -A saved)" "$(printf 'step-%d\n' $((last + 1)) $((last + 2)) | sort)"
