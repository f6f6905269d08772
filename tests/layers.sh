#!/bin/bash
# A folder includes only those above it in the table of docs/architecture.md.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

cd "$srcdir"
# shellcheck disable=SC2016 # the backticks are Markdown's
layers=$(sed -n '/^## Layers/,/^## [^L]/s/^| `\([^`]*\)` |.*/\1/p' docs/architecture.md)
grep -r --include='*.[ch]' --include='*.cu' '^#include "' lib backends sysfs-probe udev preload tools >"$scratch/includes"

# shellcheck disable=SC2016 # for awk
prints_nothing "includes that point the wrong way" awk -F '[:"]' -v layers="$layers" '
	BEGIN { for (i = split(layers, names, "\n"); i; i--) rank[names[i]] = i }
	function layer(path) {
		sub("/[^/]*$", "", path)
		if (path ~ /^(tools|backends|preload)\//) sub("/.*", "", path)
		return rank[path]
	}
	!layer($1) || !layer($3) || layer($3) > layer($1)' "$scratch/includes"

# Within a folder too, no two modules depend on each other, however far around.
sed -E 's/\.[a-z]+:#include "/ /; s/\.[a-z]+".*//' "$scratch/includes" | tsort >/dev/null
finds_nothing "what the examples take from inside" -rE '^#include ["<](lib|backends|tools)/' examples
