#!/bin/bash
# What a user links against and types: the header, the exports, the command and the manual agree.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

header=$srcdir/lib/include/gputopo.h
declared=$($CC -E -P -I"${header%/*}" "${header%.h}-checkpoint.h" | grep -oE '\bgputopo_[a-z0-9_]+\(' | tr -d '(' | sort -u)
same "version script" "$(grep -oE 'gputopo_\w+' "$srcdir/lib/libgputopo.sym" | sort)" "$declared"
same exports "$(nm -D --defined-only .libs/libgputopo.so |
	awk '$2 != "A" {sub(/@.*/, "", $3); print $3}' | sort)" "$declared"

readelf -d .libs/libgputopo.so >"$scratch/dynamic"
grep -q 'SONAME.*libgputopo\.so\.0' "$scratch/dynamic"
grep -q NODELETE "$scratch/dynamic"
same "libraries that it must not need" "$(grep -cE 'NEEDED.*(cuda|jansson|smartcols)' "$scratch/dynamic")" 0

echo '#include <gputopo-checkpoint.h>' >"$scratch/user.c"
$CC -std=c99 -Wall -Wextra -Wpedantic -Werror -fsyntax-only -I"${header%/*}" "$scratch/user.c"

# The command prints gputopo_version().
same "the header's version" "gpu-topo $($CC -E -P -include "$header" - \
	<<<'GPUTOPO_VERSION_MAJOR GPUTOPO_VERSION_MINOR GPUTOPO_VERSION_PATCH' | tail -n 1 | tr ' ' .)" \
	"$(./gpu-topo --version | sed -n 1p)"

same "functions with a page" "$(cd man/man3 && printf '%s\n' gputopo_*.3 | sed 's/\.3$//' | sort)" "$declared"
for function in $declared; do
	grep -qF "\\fB$function\\fR(" "man/$(sed 's/^\.so //' "man/man3/$function.3")" ||
		fail "the page for $function does not declare it"
done
sed '/The version of the library that is running/d' "$header" >"$scratch/bare.h"
exits 1 "what gputopo_version() does" awk -f "$srcdir/man/header.awk" "$scratch/bare.h"

# section PAGE HEADING: its source, up to the next heading.
section() {
	awk -v heading="# $2" '/^# / {inside = $0 == heading} inside' "$srcdir/man/$1.scd"
}

# mentions WHAT TEXT: each line of stdin is in bold there, and there is at least one.
mentions() {
	local word count=0
	while read -r word; do
		[[ $2 == *"*$word*"* ]] || fail "the $1 $word is not in the manual"
		count=$((count + 1))
	done
	[ $count -gt 0 ] || fail "found no $1 to look for"
}

# entries PAGE HEADING: the bold words that start its items.
entries() {
	section "$@" | awk '/^\t/ && last ~ /^\*/ {print last} {last = $0}' | grep -oE '\*[^*]+\*' | tr -d '*' | sort -u
}

# keys: all that the JSON on stdin has, but for those of objects that are open-ended.
keys() {
	jq -r 'del(.. | objects | .env, .capabilities) | paths | .[-1] | strings' | sort -u
}

# quoted PATTERN FILE...: the string constants that match.
quoted() {
	(cd "$srcdir" && grep -ohE "\"$1\"" "${@:2}") | tr -d '"' | sort -u
}

(cd man/man3 && printf '%s\n' gputopo-*.3) | sed 's/\.3$//' | mentions page "$(section libgputopo.3 DESCRIPTION)"

./gpu-topo --help >"$scratch/help"
same options "$(entries gpu-topo.1 OPTIONS)" \
	"$(sed -nE 's/^  (-., |    )(--[a-z-]+).*/\1\2/p' "$scratch/help" | grep -oE -- '-[A-Za-z-]+' | sort -u)"
same commands "$(entries gpu-topo.1 COMMANDS | cut -d ' ' -f 1 | sort -u)" \
	"$(sed -nE 's/^  ([a-z]+) .*/\1/p' "$scratch/help" | sort)"
same "bench cases" "$(section gpu-topo.1 COMMANDS | sed -nE 's/^\t- (\*[^:]*):.*/\1/p' | grep -oE '[a-z0-9-]+' | sort)" \
	"$({ ./gpu-topo bench none 2>&1 || true; } | sed -E 's/.*: use (.*);.*/\1/' | grep -oE '[a-z0-9-]+' | sort)"
same checks "$(entries gpu-topo.1 CHECKS)" \
	"$(sed -nE 's/^(\t\{|#define CHECK_\w+) "([a-z-]+)".*/\2/p' "$srcdir"/tools/doctor/exam.[ch] | sort)"
sed -nE 's/^#define (STATUS|EXIT)_\w+ ([0-9]+).*/\2/p' "$srcdir"/tools/{commands.h,main.c} |
	mentions status "$(section gpu-topo.1 "EXIT STATUS")"
quoted '[A-Z][A-Z0-9]+_[A-Z0-9_]+' -r lib/base lib/map/cluster lib/map/binding --include='*.[ch]' | grep -vx PCI_BUS_ID |
	mentions variable "$(section gpu-topo.1 ENVIRONMENT)"

settings=$(./gpu-topo config --json | jq -r '.settings[] | "\(.key) \(.value)"')
same settings "$(grep -E '^\*[a-z-]+\*( \(|,|$)' "$srcdir/man/gputopo-settings.7.scd" | grep -oE '\*[^*]+\*' | tr -d '*' |
	grep -v '^gpu-\?topo' | sort)" "$(cut -d ' ' -f 1 <<<"$settings" | sort)"
grep -E '^\*' "$srcdir/man/gputopo-settings.7.scd" | grep -oE '\*[a-z-]+\* \([^)]+\)' | tr -d '*()' | while read -r setting; do
	grep -qxF "$setting" <<<"$settings" || fail "the manual's default is wrong: $setting"
done
awk '/^\[\[/, /^$/ {printf "%s%s", /^:/ ? " " : "\n", $2}' "$srcdir/man/gputopo-settings.7.scd" | grep . >"$scratch/presets"
for column in 2 3 4 5; do
	GPUTOPO_CONFIG=preset=$(awk -v at=$column 'NR == 1 {print $at}' "$scratch/presets") ./gpu-topo config --json |
		jq -r '.settings[] | "\(.key) \(.value)"' >"$scratch/values"
	awk -v at=$column 'NR > 1 {print $1, $at}' "$scratch/presets" >"$scratch/documented"
	finds_nothing "presets that the manual has wrong" -vxFf "$scratch/values" "$scratch/documented"
done

dgx1=$srcdir/tests/fixtures/dgx1.xml
for input in "$dgx1" "$srcdir"/tests/fixtures/snapshot-*.json; do ./gpu-topo -J -i "$input"; done | keys |
	mentions "snapshot's key" "$(cat "$srcdir"/man/gputopo-{fields.7,snapshot.5}.scd)"
{
	./gpu-topo route -J -i "$dgx1" gpu0 gpu5
	./gpu-topo plan -J -i "$dgx1"
	./gpu-topo doctor -J -i "$dgx1" --fail-on never
	./gpu-topo ps -J --pid $$
	./gpu-topo diff -J "$dgx1" "$srcdir/tests/fixtures/polaris.xml" || [ $? = 3 ]
	./gpu-topo limits -J -d cpu0
	./gpu-topo config -J
	./gpu-topo bench -J --rounds 1 run-start
} | keys | mentions key "$(section gpu-topo.1 JSON)"
