#!/bin/bash
# Output that cannot be written is a failure, and leaves a good file as it was.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

tool=$PWD/gpu-topo
cp "$srcdir"/tests/fixtures/{dgx1,polaris}.xml "$scratch"
cd "$scratch"
"$tool" -J -i dgx1.xml -o good
"$tool" -J -i dgx1.xml -o - | cmp - good
cp good kept

# The reader is gone before the command starts.
mkfifo pipe
# shellcheck disable=SC2094 # the reader is opened only so that the writer can be
exec {reader}<>pipe {closed}>pipe {reader}<&-
into_closed_pipe() { "$@" 1>&"$closed"; }
with_no_room() (ulimit -f 0 && exec "$@")

while read -ra command; do
	exits 1 "cannot write /dev/full" "$tool" "${command[@]}" -o /dev/full
	exits 1 "cannot write" with_no_room "$tool" "${command[@]}" -o good
	exits 141 "" into_closed_pipe env --default-signal=PIPE "$tool" "${command[@]}"
	exits 1 "cannot write" into_closed_pipe env --ignore-signal=PIPE "$tool" "${command[@]}"
done <<'COMMANDS'
show -i dgx1.xml
show -J -i dgx1.xml
matrix -i dgx1.xml
tree -i dgx1.xml
info -i dgx1.xml
path gpu0 gpu1 -i dgx1.xml
route gpu0 gpu5 -i dgx1.xml
draw -i dgx1.xml
plan -i dgx1.xml
doctor -i dgx1.xml
export nccl -i dgx1.xml
export gres -i dgx1.xml
diff dgx1.xml polaris.xml
config
COMMANDS
exits 1 "empty" "$tool" -J -i /dev/null -o good
cmp good kept
same drafts "$(echo good*)" good

ln -s good link
"$tool" -J -i polaris.xml -o link
"$tool" -J -i polaris.xml | cmp - good
"$tool" -J -o %h.json
test -s "$(uname -n | cut -d. -f1).json"
