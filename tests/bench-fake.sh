#!/bin/bash
# The bench and the example on the fake driver.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

use_fake_driver
FAKE_CUDA_MIB=80 check_bench cuda "pin-cold upload-pageable download-pageable upload-pinned download-pinned prefetch-stream"
same "size for 80 MiB" "$(jq '.cases[1].bytes' "$scratch/json")" $((32 << 20))
exits 0 '"status": "skipped"' env FAKE_CUDA_MIB=16 ./gpu-topo bench -J pin-cold
for name in $(jq -r '.cases[] | select(.device) | .name' "$scratch/json"); do
	exits 1 "wrong data" env FAKE_CUDA_CORRUPT=1 ./gpu-topo bench --size 16M "$name"
done

head -c $((100 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"
exits 0 "(cuda)" examples/kmeans/kmeans "$scratch/points" 5
head -c $((2 << 20)) <(yes '@A?BC@?A@B') >"$scratch/points"
exits 1 "differs" env FAKE_CUDA_CORRUPT=1 examples/kmeans/kmeans "$scratch/points" 1
