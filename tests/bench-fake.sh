#!/bin/bash
# The bench and the example on the fake driver.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
FAKE_CUDA_MIB=80 check_bench cuda "pin-cold upload-pageable download-pageable upload-pinned download-pinned prefetch-stream staged-peer copy-sweep"
has '.cases[6].note | test("carries [0-9.]+ GB/s each way")' true
same "size for 80 MiB" "$(jq '.cases[1].bytes' "$scratch/json")" $((32 << 20))
exits 0 '"status": "skipped"' env FAKE_CUDA_MIB=16 ./gpu-topo bench -J pin-cold
for name in $(jq -r '.cases[] | select(.device) | .name' "$scratch/json"); do
	exits 1 "wrong data" env FAKE_CUDA_CORRUPT=1 ./gpu-topo bench --size 16M "$name"
done
exits 1 "wrong data" env FAKE_CUDA_CORRUPT=1 ./gpu-topo bench -J -o "$scratch/json" --size 16M upload-pinned
has '[.cases[].status]' '["failed"]'

check_bench cuda "prefetch-l2 scatter copy-small upload-link copy-overlap read-file read-file-one-cpu" --size 16M
for name in download-fresh copy-overlap read-file read-file-one-cpu; do
	exits 1 "wrong data" env FAKE_CUDA_CORRUPT=1 ./gpu-topo bench --size 16M $name
done

check_bench cuda "stream-packed oversubscribe-packed hash" --size 16M --rounds 1
has '.cases[0].note | test("0.(6[0-9]|7[0-2]) of the plain bytes")' true
has '.cases[1].note | test("0.[01][0-9] of the plain bytes")' true

regions=tiles-2d
[ "$(stat -f -c %T .)" = tmpfs ] || regions="tiles-2d region-file checkpoint checkpoint-out-of-core"
TMPDIR=$PWD check_bench cuda "$regions" --size 16M --rounds 1
for name in $regions; do
	exits 1 "wrong data" env TMPDIR="$PWD" FAKE_CUDA_CORRUPT=1 ./gpu-topo bench --size 16M "$name"
done

export FAKE_CUDA_GPUS=0000:06:00.0,0000:07:00.0,0000:86:00.0
GPUTOPO_CONFIG=topology=$srcdir/tests/fixtures/dgx1.xml,log-level=none ./gpu-topo bench -J --size 16M links >"$scratch/json"
has '[.links[] | select(.from == "gpu0") | [.to, .route, .expected_bytes_per_second, .falls_short == (.bytes_per_second < 0.7 * .expected_bytes_per_second)]] | .[2:]' \
	'[["gpu1","direct",25000000000,true],["gpu5","relayed",22500000000,true]]'
unset FAKE_CUDA_GPUS

head -c $((100 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"
exits 0 "(cuda)" examples/kmeans/kmeans "$scratch/points" 5
head -c $((2 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"
exits 1 "differs" env FAKE_CUDA_CORRUPT=1 examples/kmeans/kmeans "$scratch/points" 1
