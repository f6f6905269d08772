#!/bin/bash
# What a user links against: the header, the exports and the manual agree.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

header=$srcdir/lib/include/gputopo.h
declared=$($CC -E -P "$header" | grep -oE '\bgputopo_[a-z0-9_]+\(' | tr -d '(' | sort -u)
same "version script" "$(grep -oE 'gputopo_\w+' "$srcdir/lib/libgputopo.sym" | sort)" "$declared"
same exports "$(nm -D --defined-only .libs/libgputopo.so |
	awk '$2 != "A" {sub(/@.*/, "", $3); print $3}' | sort)" "$declared"

readelf -d .libs/libgputopo.so >"$scratch/dynamic"
grep -q 'SONAME.*libgputopo\.so\.0' "$scratch/dynamic"
grep -q NODELETE "$scratch/dynamic"
same "libraries that it must not need" "$(grep -cE 'NEEDED.*(cuda|jansson|smartcols)' "$scratch/dynamic")" 0

echo '#include <gputopo.h>' >"$scratch/user.c"
$CC -std=c99 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I"${header%/*}" "$scratch/user.c"

./gpu-topo bench --help | grep -oE -- '--[a-z]+' | while read -r option; do
	grep -qe "$option" "$srcdir/man/gpu-topo.1.scd" || fail "$option is not in the manual"
done
./gpu-topo --json | jq -r '.accelerators[0] | keys[]' | while read -r key; do
	grep -qF "*$key*" "$srcdir"/man/gputopo-{fields.7,snapshot.5}.scd || fail "$key is not in the manual"
done
./gpu-topo config --json | jq -r '.settings[].key' | while read -r key; do
	grep -qE "(^|, )\*$key\*" "$srcdir/man/gputopo-settings.7.scd" || fail "$key is not in the manual"
done
