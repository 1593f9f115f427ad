#!/usr/bin/env bash
# Does the fault suite's harm to the cluster of local-cluster.sh in CLUSTER_DIR, and to nothing else.
# usage: local-fault.sh kill CONTAINER_ID
#        local-fault.sh signal SIGNAL PROGRAM
#        local-fault.sh control-plane stop|start PROGRAM
#        local-fault.sh cut on|off [POD_IP...]
#        local-fault.sh disk mount|fill|free
set -euo pipefail
run=${CLUSTER_DIR:?}/run
read -r init _ <"$run/init"
# Its own processes, by the ids that they have inside it.
proc=/proc/$init/root/proc

inside() { nsenter --target "$init" --mount --net --pid --ipc --uts "$@"; }

pid_of() { awk -v name="$1" '$1 == name {print $2; found = 1} END {exit !found}' "$run/daemons"; }

signal() { inside sh -c "kill -s $1 $(pid_of "$2")"; }

# This etcd runs without fsync, and if killed could lose what it has acknowledged. That would be no fault of Tenon's.
stop() {
	local pid
	pid=$(pid_of "$1")
	cp "$proc/$pid/cmdline" "$run/$1.command"
	signal "$([ "$1" = etcd ] && echo TERM || echo KILL)" "$1"
	while [ -d "$proc/$pid" ]; do sleep 0.05; done
}

# It starts inside the cluster's namespaces, and so ends with the cluster.
start() {
	local command pid
	[ ! -d "$proc/$(pid_of "$1")" ] || return 0
	mapfile -d '' command <"$run/$1.command"
	# shellcheck disable=SC2016 # the inner shell expands these
	pid=$(inside sh -c 'setsid "$@" </dev/null >>"$0" 2>&1 & echo $!' "$CLUSTER_DIR/logs/$1.log" "${command[@]}")
	sed -i "s/^$1 .*/$1 $pid/" "$run/daemons"
}

# An API server that is not ready yet lists no custom kinds, so the controller manager would leave their objects behind
# in the namespaces that it deletes. It waits meanwhile, as it does behind a load balancer that probes /readyz.
start_api_server() {
	signal STOP kube-controller-manager
	trap 'signal CONT kube-controller-manager' EXIT
	start kube-apiserver
	timeout 180 sh -c 'until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 0.1; done'
}

control_plane() {
	case "$1 $2" in
	'start kube-apiserver') start_api_server ;;
	start*) start "$2" ;;
	stop*) stop "$2" ;;
	*) exit 2 ;;
	esac
}

cut() {
	local verb=$1 address
	shift
	if ! inside iptables -w -N TENON-CUT 2>/dev/null; then
		inside iptables -w -F TENON-CUT
	else
		inside iptables -w -I INPUT -p tcp --dport 6443 -j TENON-CUT
	fi
	[ "$verb" = on ] || return 0
	for address; do
		inside iptables -w -A TENON-CUT -s "$address" -p tcp -j REJECT --reject-with tcp-reset
	done
}

# Storage's volume is a tmpfs. To fill it, it is shrunk to little more than it holds.
disk() {
	local volume=$run/storage used
	if [ "$1" = mount ]; then
		inside mount -n -t tmpfs -o size=8g,uid=65532,mode=755 tenon-storage "$volume"
		return
	fi
	[ "$(inside findmnt -n -o SOURCE --mountpoint "$volume")" = tenon-storage ]
	if [ "$1" = free ]; then
		inside mount -n -o remount,size=8g "$volume"
		inside rm -f "$volume/ballast"
	else
		used=$(inside df -k --output=used "$volume" | tail -n 1)
		inside mount -n -o "remount,size=$((used + 1024))k" "$volume"
		# shellcheck disable=SC2016 # the inner shell expands it
		inside sh -c '! head -c 16M /dev/zero >>"$0"' "$volume/ballast"
	fi
}

verb=$1
shift
case $verb in
kill) ctr --address "/proc/$init/root/run/containerd/containerd.sock" --namespace k8s.io tasks kill --signal SIGKILL "$1" ;;
control-plane) control_plane "$@" ;;
signal | cut | disk) "$verb" "$@" ;;
*) exit 2 ;;
esac
