#!/bin/bash
# The node-check script with a stand-in for Slurm, whose states are then easy to set, and its units.
# shellcheck source=tests/health/common.sh
. "${srcdir:-.}/tests/health/common.sh"

add_healthy_node "$tree"
booted 9000
export GPUTOPO_CONFIG=topology=$tree,silenced-checks=memlock SLURMD_NODENAME=n0 slurm=$scratch/slurm
install_node_check
ln -s "$PWD/gpu-topo" "$scratch/bin"
cat >"$scratch/bin/sinfo" <<'SINFO'
#!/bin/bash
cat "$slurm"
# Someone else changes the state after so many questions.
echo >>"$slurm.asked"
[ "$(wc -l <"$slurm.asked")" != "${changes_after:-}" ] || echo "${changes_to:?}" >"$slurm"
SINFO
cat >"$scratch/bin/scontrol" <<'SCONTROL'
#!/bin/bash
case "$1 $2 $3" in
"show aliases ") echo n0 ;;
"update NodeName=n0 State=DRAIN") echo "drained ${4#Reason=}" >"$slurm" ;;
"update NodeName=n0 State=RESUME") [ -z "${refuses:-}" ] && grep -q ^drain "$slurm" && echo "idle none" >"$slurm" ;;
*) exit 1 ;;
esac
SCONTROL
# The prolog's wait ends with the port up.
cat >"$scratch/bin/sleep" <<SLEEP
#!/bin/bash
echo "4: ACTIVE" >"$devices/0000:15:00.0/infiniband/mlx5_0/ports/1/state"
SLEEP
chmod +x "$scratch"/bin/{sinfo,scontrol,sleep}

# turns BEFORE STATUS AFTER: the node's state and reason.
turns() {
	echo "$1" >"$slurm"
	rm -f "$slurm.asked"
	exits "$2" "" "$node_check"
	same "what became of '$1'" "$(<"$slurm")" "$3"
}

port() {
	put 15:00.0/infiniband/mlx5_0/ports/1/state "$1"
}

port "1: DOWN"
ours="drained gpu-topo: $(./gpu-topo doctor --brief || true) [auto]"
others=("drained new fans" "$ours ticket 12" "down Not responding" "draining NHC: gpu-topo: ecc" "fail ${ours#* }")
turns "mixed none" 1 "$ours"
turns "draining gpu-topo: ecc [auto]" 1 "$ours"
SLURMD_NODENAME='' turns "idle none" 1 "$ours"
for state in "${others[@]}"; do turns "$state" 1 "$state"; done

# After a reboot it is not yet known whether the port is repaired.
booted 100
turns "idle none" 0 "idle none"
turns "$ours" 0 "$ours"
SLURM_SCRIPT_CONTEXT=prolog_slurmd turns "allocated none" 0 "allocated none"
finds ""

booted 9000
turns "$ours" 0 "idle none"
for state in "${others[@]}" "${ours/drained/draining@}"; do turns "$state" 0 "$state"; done
SLURMD_NODENAME='' turns "drained gpu-topo: memlock: low [auto]" 0 "drained gpu-topo: memlock: low [auto]"
turns "draining gpu-topo: link-speed: gpu0 [auto]" 0 "draining gpu-topo: link-speed: gpu0 [auto]"
turns "" 2 ""
refuses=1 turns "$ours" 2 "$ours"
for state in "drained new fans" "drained gpu-topo: ecc [auto]" "idle none"; do
	changes_after=1 changes_to=$state turns "$ours" 0 "$state"
done
changes_after=2 changes_to="idle none" turns "$ours" 0 "idle none"

# A mistake in the settings neither drains a node nor resumes one.
GPUTOPO_CONFIG+=,expect=$scratch/none.json
turns "idle none" 2 "idle none"
turns "$ours" 2 "$ours"
SLURM_SCRIPT_CONTEXT=prolog_slurmd turns "allocated none" 0 "allocated none"
grep -q "the node was not checked" "$scratch/syslog"

# The service's own command, and what systemd makes of the units.
GPUTOPO_CONFIG=topology=$tree
sed -E "s|^ExecStart=.*/gpu-topo/node-check|ExecStart=$node_check|" packaging/systemd/gpu-topo-check.service >"$scratch/gpu-topo-check.service"
cp "$srcdir/packaging/systemd/gpu-topo-check.timer" "$scratch"
echo "$ours" >"$slurm"
(ulimit -l 64 && SLURMD_NODENAME='' sh -c "$(sed -n 's/^ExecStart=//p' "$scratch/gpu-topo-check.service")")
same "the state after the service" "$(<"$slurm")" "idle none"
if command -v systemd-analyze >/dev/null; then
	systemd-analyze verify --man=no "$scratch"/gpu-topo-check.* >"$scratch/said" 2>&1 || fail "$(<"$scratch/said")"
	finds_nothing "systemd's complaints" gpu-topo-check "$scratch/said"
else
	echo "systemd-analyze is not installed, so the units were not verified"
fi
