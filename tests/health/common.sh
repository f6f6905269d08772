# shellcheck shell=bash
# What the tests of a node's health share.
# shellcheck source=tests/support/common.sh
. "${srcdir:-.}/tests/support/common.sh"

tree=$scratch/node
devices=$tree/sys/bus/pci/devices

# finds EXPECTED OPTION...: each finding's check, severity and devices, and the status that follows.
# It leaves out the checks that depend on how the tests are started.
finds() {
	local status=0 wanted=0
	./gpu-topo doctor -J --silence acs-unknown,memlock,far-binding "${@:2}" >"$scratch/json" || status=$?
	prints findings "$1" jq -nr '[input | .findings[] | .check, .severity, (.devices[] | .[5:7])] | join(" ")' "$scratch/json"
	[[ $1 != *" warning"* && $1 != *" error"* ]] || wanted=3
	same "status for '$1'" $status $wanted
}

# missed CHECK EXPECTED: the buses at which the last run could not make that check.
missed() {
	# shellcheck disable=SC2016 # for jq
	prints "not checked for $1" "$2" jq -nr --arg check "$1" \
		'[input | .unchecked[] | select(.check == $check).devices[] | .[5:7]] | sort | join(" ")' "$scratch/json"
}

# put FILE VALUE: under the tree's devices, by a path that starts with the bus.
put() {
	mkdir -p "$(dirname "$devices/0000:$1")"
	printf '%b\n' "$2" >"$devices/0000:$1"
}

# keep, and later restore: the tree as it is now.
keep() {
	cp -a "$tree" "$scratch/kept"
}

restore() {
	rm -r "$tree"
	cp -a "$scratch/kept" "$tree"
}

# use_fake_nvml BUS...
use_fake_nvml() {
	local bus
	has_nvml || skip "this build has no NVML"
	export FAKE_NVML=$scratch/nvml LD_LIBRARY_PATH=$PWD/tests/fake-nvml/.libs${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	for bus; do mkdir -p "$FAKE_NVML/$bus"; done
}

# recipe MARK: the block of the guide that has that text.
recipe() {
	awk -v mark="$1" '/^```/ { if (inside && index(block, mark)) { printf "%s", block; found = 1; exit }; inside = !inside; block = ""; next }
		{ block = block $0 "\n" } END { exit !found }' "$srcdir/docs/health.md"
}

# eventually COMMAND...
eventually() {
	local deadline=$((SECONDS + 60))
	until "$@"; do
		((SECONDS < deadline)) || fail "it never came true: $*"
		sleep 0.1
	done
}

# booted SECONDS: ago. The node also gets a /run, in which doctor keeps its counts.
booted() {
	mkdir -p "$tree"/{proc,run}
	echo "$1.00 0.00" >"$tree/proc/uptime"
}

# use_namespaces "$@": starts the test again with its own mounts and pids.
use_namespaces() {
	[ "${1:-}" != inside ] || return 0
	is_sanitized && skip "a sanitizer needs the real /sys"
	unshare --mount --pid --fork true 2>/dev/null || skip "it needs namespaces"
	unshare --mount --pid --kill-child --mount-proc "$0" inside
	exit
}

# become_the_tree: after use_namespaces, makes the tree this machine, so that NVML describes it.
become_the_tree() {
	local folder
	mkdir -p "$tree"/{dev,run}
	touch "$tree"/dev/{null,nvidiactl}
	ln -s /proc/self/fd "$tree/dev/fd"
	mount --no-mtab --bind /dev/null "$tree/dev/null"
	for folder in sys proc/{driver,cpuinfo,uptime} run dev; do
		mount --no-mtab --rbind "$tree/$folder" "/$folder"
	done
	trap 'umount -l /dev "$tree/dev/null"; rm -rf "$scratch"' EXIT
}

# install_node_check: as $node_check, which looks for its commands in $scratch/bin first.
node_check=$scratch/share/gpu-topo/node-check
install_node_check() {
	mkdir "$scratch/bin"
	install -D "$srcdir/packaging/node-check" "$node_check"
	# The tests stay out of the system's log.
	printf '#!/bin/bash\necho "$*" >>%q\n' "$scratch/syslog" >"$scratch/bin/logger"
	chmod +x "$scratch/bin/logger"
}
