#!/usr/bin/env bash
# Runs a command on a sealed Kubernetes node, and then removes the node, however the command ends.
#
#   test/cluster/node/run.sh CACHE WORK COMMAND...
#
# The command finds the checkout at /src, WORK at /work and a kubeconfig at /work/kubeconfig. WORK must
# hold the archives of images.sh, and gets the node's logs. CACHE is that of scripts/fetch-programs.sh.
#
# The node has its own user, network, mount, PID, UTS, IPC and cgroup namespaces, and no route out. All
# that it changes on this machine is WORK, and one new cgroup below the caller's in each hierarchy.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
work=$2
export CONTROLLERS="blkio cpu cpuacct cpuset devices freezer memory pids"

fail() {
	echo "The sealed node needs $*. CONTRIBUTING.md says how to use kind instead." >&2
	exit 1
}
[ "$(id -u)" = 0 ] || fail "root"
for controller in $CONTROLLERS; do
	grep -q "^[0-9]*:$controller:" /proc/self/cgroup || fail "cgroup v1, with a hierarchy for $controller alone"
done
for program in /usr/sbin/iptables /usr/lib/cni/bridge /usr/bin/{crun,ip,openssl}; do
	[ -x $program ] || fail "$program, which .ci/run installs"
done

cgroups=()
node=

remove_node() {
	trap '' INT TERM HUP
	# unshare takes the node's first process with it, and the kernel then ends all the others.
	if [ -n "$node" ]; then
		kill -KILL "$node" 2>/dev/null || true
		wait "$node" 2>/dev/null || true
	fi
	local cgroup deadline=$((SECONDS + 120))
	for cgroup in "${cgroups[@]}"; do
		# A cgroup is busy until its last process has gone.
		until find "$cgroup" -depth -type d -delete 2>/dev/null; do
			if ((SECONDS > deadline)); then
				echo "Could not remove $cgroup" >&2
				exit 1
			fi
			sleep 0.2
		done
	done
	rm -rf --one-file-system "$work/root"
}
trap remove_node EXIT
trap 'exit 130' INT TERM HUP

# Below the caller's cgroups, the caller's limits still apply.
for controller in $CONTROLLERS; do
	parent=/sys/fs/cgroup/$controller$(grep "^[0-9]*:$controller:" /proc/self/cgroup | cut -d: -f3-)
	cgroup=$parent/inferscale-node-$$
	mkdir "$cgroup"
	cgroups+=("$cgroup")
	case $controller in
	cpuset)
		# A new cpuset is empty, and admits no process.
		cat "$parent/cpuset.cpus" >"$cgroup/cpuset.cpus"
		cat "$parent/cpuset.mems" >"$cgroup/cpuset.mems"
		;;
	cpu)
		# On a busy machine, the whole node would otherwise get the time of one process.
		echo 8192 >"$cgroup/cpu.shares"
		;;
	esac
done

# The kubelet leaves the machine's settings alone only in a user namespace. A range of ids can only be
# mapped from outside one, so the node waits for that. It ends with this script, even if that is killed.
# shellcheck disable=SC2016 # The inner shell expands these.
unshare --user setpriv --pdeathsig KILL bash -c '
	until grep -q . /proc/self/gid_map; do sleep 0.1; done
	exec setpriv --pdeathsig KILL \
		unshare --net --mount --pid --uts --ipc --cgroup --propagation private --kill-child "$@"
' bash "$here/seal.sh" "$@" &
node=$!

for cgroup in "${cgroups[@]}"; do
	echo $node >"$cgroup/cgroup.procs"
done
while [ "$(readlink /proc/$node/ns/user)" = "$(readlink /proc/self/ns/user)" ]; do
	sleep 0.1
done
echo "0 0 65536" >/proc/$node/uid_map
echo "0 0 65536" >/proc/$node/gid_map

status=0
wait $node || status=$?
node=
exit $status
