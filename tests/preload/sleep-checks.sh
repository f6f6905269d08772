# shellcheck shell=bash
# The checks of sleeping programs that hold on the fake driver and on the real one alike.
# shellcheck source=tests/preload/checks.sh
. "${srcdir:-.}/tests/preload/checks.sh"

take_turn_with_sleepers
unset GPUTOPO_{ALLOW_SLEEP,SLEEP_AFTER,SLEEP_MEMORY,SLEEP_FOLDER} SLURM_JOB_ID
# A hold that was given up leaves its thread to the next.
TSAN_OPTIONS+=" report_thread_leaks=0"
allowed=(./gpu-topo run --keep-mask --allow-sleep)

# start [OPTION...]: a puppet under those options of run. It sets pid, to and from.
start() {
	local pipes
	pipes=$(mktemp -d -p "$scratch")
	mkfifo "$pipes"/{in,out}
	errors=$pipes/errors
	timeout 60 "${allowed[@]}" "$@" "$programs/puppet" <"$pipes/in" >"$pipes/out" 2>"$errors" &
	parent=$!
	exec {to}>"$pipes/in" {from}<"$pipes/out"
	read -r -u "$from" pid || fail "the puppet did not start: $(<"$errors")"
}

order() { echo "$*" >&"$to"; }

answers() {
	read -r -u "$from" answer || fail "no answer at line ${BASH_LINENO[*]}: $(<"$errors")"
}

does() {
	order "$@"
	answers
}

stays_silent() {
	! read -r -t 0.1 -u "$from" answer || fail "it went on at line ${BASH_LINENO[0]}: $answer"
}

ends() {
	local status=0
	order exit
	wait "$parent" || status=$?
	same "the puppet's status at line ${BASH_LINENO[0]}, after: $(<"$errors")" $status 7
}

sleeps() { ./gpu-topo sleep "$pid" "$@" >/dev/null; }
wakes() { ./gpu-topo wake --timeout 30 "$pid" >/dev/null; }
state() { ./gpu-topo ps --json --pid "$pid" | jq -cr ".processes[0].sleep | ${1:-.state}"; }

becomes() {
	for _ in {1..400}; do
		[ "$(state)" != "$1" ] || return 0
		sleep 0.02
	done
	fail "it is $(state), and not $1, at line ${BASH_LINENO[0]}: $(<"$errors")"
}

# pester PID [OPTION...]: puts it to sleep and wakes it at random moments, and prints how often.
pester() {
	local count=0 output
	while kill -0 "$1" 2>/dev/null; do
		sleep "0.0$((RANDOM % 8))"
		if output=$(./gpu-topo sleep "$@" 2>&1 && ./gpu-topo wake "$1" 2>&1); then
			count=$((count + 1))
		elif ! [[ $output =~ "has started CUDA"|"has ended"|"is ending"|"no process"|"GPU has failed" ]]; then
			kill "$1"
			fail "$output"
		fi
	done
	echo $count
}

# agrees_asleep SEED STEPS THREADS [OPTION...]: sleeping changes nothing that the generator prints.
agrees_asleep() {
	local sleeps
	"$programs/generator" "${@:1:3}" memory >"$scratch/plain-$1"
	same "steps of seed $1" "$(wc -l <"$scratch/plain-$1")" $(($2 * $3))
	"${allowed[@]}" "${@:4}" "$programs/generator" "${@:1:3}" memory >"$scratch/slept-$1" &
	sleeps=$(pester $!)
	wait $!
	diff "$scratch"/{plain,slept}-"$1" || fail "sleeping changed what seed $1 gives"
	[ "$sleeps" -ge 2 ] || fail "seed $1 slept $sleeps times"
	echo "seed $1 slept $sleeps times"
}

check_calls_wait() {
	start
	does begin-capture
	does end-capture
	exits 0 "Process $pid is asleep. It has freed" ./gpu-topo sleep "$parent"
	same "asleep" "$(state '[.state, .bytes >= 18874368, .host_bytes > 0, .stays]')" '["asleep",true,true,[]]'
	exits 0 " asleep:" ./gpu-topo ps --pid "$pid"
	does nothing
	does fork
	sleeps
	order check
	stays_silent
	prints "wake" "Process $pid is awake." ./gpu-topo wake "$pid"
	answers
	does replay
	wakes
	same "awake" "$(state '[.state, .bytes >= 18874368, .host_bytes]')" '["awake",true,0]'
	exits 0 " could:" ./gpu-topo ps --pid "$pid"
	ends
}

# waits_for ORDER ORDER: after the first it cannot sleep, until it has done the second.
waits_for() {
	does "$1"
	./gpu-topo sleep "$pid" >/dev/null &
	stays_silent
	same "the state after $1" "$(state)" awake
	order "$2"
	wait $!
	wakes
	answers
	does check
}

check_busy_moments() {
	start
	does begin-capture
	exits 1 "cannot sleep yet: it is capturing a graph" ./gpu-topo sleep --timeout 1 "$pid"
	waits_for nothing end-capture
	does replay
	waits_for tie untie
	waits_for "tie with a thread" untie
	ends
}

check_killed_command() {
	start
	does tie
	./gpu-topo sleep "$pid" &
	stays_silent
	kill -KILL $!
	wait $! 2>/dev/null || true
	does untie
	for delay in 0.00{2..9} 0.0{1..5}; do
		timeout --foreground -s KILL "$delay" ./gpu-topo sleep "$pid" >/dev/null || true
		timeout --foreground -s KILL "$delay" ./gpu-topo wake "$pid" >/dev/null || wakes
		does check
	done
	ends
}

check_sleep_after() {
	start --sleep-after 100ms
	for _ in 1 2; do
		becomes asleep
		does check
	done
	becomes asleep
	sleeps
	order check
	stays_silent
	wakes
	answers
	ends
}

check_host_memory() {
	start --sleep-memory 4M
	exits 1 "of host memory: the group's limit has" ./gpu-topo sleep "$pid"
	does check
	ends
	start --sleep-memory 4M --sleep-folder "$scratch"
	exits 0 "and a file of" ./gpu-topo sleep "$pid"
	wakes
	does check
	ends
}

# A library is loaded meanwhile, whose constructor waits, and which goes around preloaded exports.
check_loading() {
	if is_sanitized; then
		echo "skipped: a sanitizer refuses RTLD_DEEPBIND"
		return
	fi
	for option in --json --release-context; do
		PLUGIN_RUNS_AT_LOAD=1 start
		sleeps $option
		order plugin "$PWD/$programs/.libs/plugin.so"
		stays_silent
		wakes
		answers
		does check
		ends
	done
}

check_exit_asleep() {
	start
	sleeps
	ends
	start
	does check-at-exit
	sleeps
	ends
	answers
	same "what an exit handler has done" "$answer" saved
}

# The handler runs in the thread whose call is waiting.
check_exit_on_signal() {
	local status=0
	start
	does check-at-exit
	does exit-on-signal
	sleeps
	order check
	stays_silent
	kill -USR1 "$pid"
	wait "$parent" || status=$?
	same "the puppet's status, after: $(<"$errors")" $status 7
	answers
	same "what an exit handler has done" "$answer" saved
}

check_ipc() {
	start
	does export
	local handles=${answer% *} exporter=("$pid" "$parent" "$to" "$from") importer
	exits 0 "stays, since other processes may be using it" ./gpu-topo sleep "$pid"
	same "what stays" "$(state '.stays | map([.kind, .bytes])')" '[["shared",10485760]]'
	start
	does import "$handles"
	sleeps
	exits 1 "it has shared memory or events with other processes" ./gpu-topo sleep --release-context "$pid"
	wakes
	does write-imported
	does check
	importer=("$pid" "$parent" "$to" "$from")
	read -r pid parent to from <<<"${exporter[*]}"
	wakes
	does see-exported
	does check
	ends
	read -r pid parent to from <<<"${importer[*]}"
	ends
}

check_release() {
	start
	does begin-capture
	does end-capture
	exits 0 "It has released its context too" ./gpu-topo sleep --release-context "$pid"
	same "released" "$(state '[.state, .context_released]')" '["asleep",true]'
	does fork
	order replay
	stays_silent
	wakes
	answers
	sleeps
	sleeps --release-context
	wakes
	does check
	sleeps --release-context
	ends
}

# shellcheck disable=SC2034 # for the scripts that source this
sleep_checks=(check_{calls_wait,busy_moments,killed_command,sleep_after,host_memory,exit_{asleep,on_signal},ipc,release,loading})

# side_by_side CHECK...: each is a function and its words.
side_by_side() {
	local check failed=()
	local -A started
	for check; do
		{
			$check
			echo "passed: $check"
		} &
		started[$!]=$check
	done
	for check in "${!started[@]}"; do
		wait "$check" || failed+=("${started[$check]};")
	done
	same "checks that failed" "${failed[*]}" ""
}
