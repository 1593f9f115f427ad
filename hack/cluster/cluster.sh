#!/usr/bin/env bash
# A real single-node Kubernetes cluster for tests, without Docker or an image
# registry. It lives in its own network, mount, pid and cgroup namespaces and has
# no route out. docs/contributor/test-cluster.md says what works and what does not.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

SELF=$(readlink -f "${BASH_SOURCE[0]}")
CLUSTER_DIR=$(readlink -m "${CLUSTER_DIR:-/var/tmp/tenon-cluster}")
CLUSTER_TOOLS=$(readlink -m "${CLUSTER_TOOLS:-/var/tmp/tenon-cluster-tools}")
export CLUSTER_DIR CLUSTER_TOOLS

readonly KUBE_VERSION=1.34.3
readonly NETPOL_PACKAGE=sigs.k8s.io/kube-network-policies/cmd@v0.8.0
readonly NODE_NAME=tenon-node NODE_IP=10.200.0.1
readonly POD_CIDR=10.244.0.0/22 SERVICE_CIDR=10.96.0.0/16
readonly API_SERVICE_IP=10.96.0.1 DNS_IP=10.96.0.10
readonly IMAGE_PREFIX=tenon.test

readonly RUN=$CLUSTER_DIR/run # everything that `down` removes
readonly LOGS=$CLUSTER_DIR/logs
readonly PKI=$RUN/pki
readonly IMAGES=$CLUSTER_TOOLS/images
readonly TOOL_PATH=$CLUSTER_TOOLS/bin:$PATH:/usr/sbin:/sbin
export PATH=$TOOL_PATH

usage() {
	cat <<USAGE
usage: cluster.sh VERB

  install [--control-plane-only]  fetch and build the programs (up does it too)
  up [--control-plane-only]       start the cluster and wait until it is usable
  down                            end the cluster and remove its state
  status                          say what runs; exit 0 only if all is healthy
  exec CMD...                     run CMD on the cluster's network, with kubectl set up
  load IMAGE.tar...               import docker-archive or OCI image archives
  base-images [NAME...]           build and import: static debian python node php ruby

CLUSTER_DIR=$CLUSTER_DIR (one cluster's state and logs)
CLUSTER_TOOLS=$CLUSTER_TOOLS (programs and images, shared by clusters)
USAGE
}

say() { echo "cluster: $*" >&2; }
die() { say "$*"; exit 1; }

# wait_for SECONDS WHAT CMD...: poll until CMD succeeds.
wait_for() {
	local deadline=$((SECONDS + $1)) what=$2
	shift 2
	until "$@" >/dev/null 2>&1; do
		((SECONDS < deadline)) || die "timed out waiting for $what; see $LOGS"
		sleep 0.3
	done
}

# Sets MODE from a verb's arguments.
parse_mode() {
	case "$*" in
		"") MODE=full ;;
		--control-plane-only) MODE=control-plane ;;
		*) die "unknown option: $*" ;;
	esac
}

# shellcheck source=install.sh
source "${SELF%/*}/install.sh"
# shellcheck source=images.sh
source "${SELF%/*}/images.sh"
# shellcheck source=config.sh
source "${SELF%/*}/config.sh"
# shellcheck source=cgroups.sh
source "${SELF%/*}/cgroups.sh"
# shellcheck source=boot.sh
source "${SELF%/*}/boot.sh"

# Print the pid of the cluster's process 1, or fail if it is gone. Start time
# and boot id tell it from a later process with the same number.
init_pid() {
	local pid started boot stat
	{ read -r pid started boot <"$RUN/init" && read -r -a stat <"/proc/$pid/stat"; } 2>/dev/null || return
	[[ ${stat[21]} == "$started" && ${stat[2]} != Z && $boot == "$(</proc/sys/kernel/random/boot_id)" ]] &&
		echo "$pid"
}

is_up() { init_pid >/dev/null && [[ -e $RUN/ready ]]; }
is_gone() { ! init_pid >/dev/null; }

require_full() {
	is_up || die "not up"
	[[ $(<"$RUN/mode") == full ]] || die "a control-plane-only cluster has no container runtime"
}

lock_cluster() {
	mkdir -p "$CLUSTER_DIR"
	exec 9>"$CLUSTER_DIR/lock"
	flock 9
}

# Print the names of the cluster's programs that have ended.
dead_daemons() {
	local init name pid
	init=$(init_pid)
	while read -r name pid; do
		[[ -d /proc/$init/root/proc/$pid ]] || echo "$name"
	done <"$RUN/daemons"
}

stop() {
	local pid
	if pid=$(init_pid); then
		kill -KILL "$pid"
		wait_for 120 "the cluster to end" is_gone
	fi
	wait_for 60 "the cluster's cgroups to empty" remove_cgroups
	# Only ever a directory that `up` made.
	[[ ! -e $RUN/mode ]] || rm -rf --one-file-system "$RUN"
}

cmd_up() {
	parse_mode "$@"
	case $CLUSTER_DIR/:$CLUSTER_TOOLS/ in
		/run/* | /var/l[io][bg]/* | *:/run/* | *:/var/l[io][bg]/*)
			die "the cluster has its own /run, /var/lib and /var/log: keep its directories elsewhere" ;;
	esac
	lock_cluster
	if is_up && [[ -z $(dead_daemons) ]]; then
		[[ $MODE == control-plane || $(<"$RUN/mode") == full ]] || die "up with the control plane only; run down first"
		say "already up"
		return
	fi
	cmd_install "$@" 9>&-
	stop
	[[ ! -e $RUN ]] || die "$RUN exists and is not a cluster's state"

	local started=$SECONDS group launcher
	mkdir -m 700 "$RUN"
	echo "$MODE" >"$RUN/mode"
	rm -rf "$LOGS/node"
	mkdir -p "$LOGS"
	: >"$LOGS/boot.log"
	: >"$RUN/cgroups"
	write_credentials
	printf 'nameserver %s\nsearch svc.cluster.local cluster.local\noptions ndots:3\n' "$DNS_IP" >"$RUN/resolv.conf"
	[[ $MODE != full ]] || make_cgroups
	(
		while read -r group; do echo "$BASHPID" >"$group/cgroup.procs"; done <"$RUN/cgroups"
		cd /
		umask 022
		exec setsid unshare --net --mount --pid --ipc --uts --cgroup --fork --kill-child bash "$SELF" _init
	) </dev/null >>"$LOGS/boot.log" 2>&1 9>&- &
	launcher=$!
	until [[ -e $RUN/ready ]]; do
		if ! kill -0 "$launcher" 2>/dev/null; then
			tail -n 20 "$LOGS/boot.log" >&2
			stop
			die "did not start; see $LOGS"
		fi
		sleep 0.2
	done
	say "up ($MODE) in $((SECONDS - started)) s"
}

cmd_down() {
	[[ -d $CLUSTER_DIR ]] || return 0
	lock_cluster
	stop
	say "down"
}

cmd_status() {
	is_up || { echo down; return 1; }
	local dead
	dead=$(dead_daemons)
	echo "up ($(<"$RUN/mode")), pid $(init_pid), logs in $LOGS"
	[[ -z $dead ]] || die "ended: ${dead//$'\n'/ }"
	if [[ $(<"$RUN/mode") == full ]]; then
		cmd_exec kubectl get nodes,pods --all-namespaces
	else
		cmd_exec kubectl get namespaces
	fi
}

# The command keeps the caller's files, directory and processes. Only its
# network and its resolv.conf are the cluster's.
cmd_exec() {
	(($#)) || die "exec needs a command"
	is_up || die "not up"
	local pid
	pid=$(init_pid)
	unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	export KUBECONFIG=$RUN/admin.kubeconfig KUBECACHEDIR=$RUN/kube-cache
	export CONTAINERD_ADDRESS=/proc/$pid/root/run/containerd/containerd.sock CONTAINERD_NAMESPACE=k8s.io
	# shellcheck disable=SC2016 # expanded by the inner shell
	exec nsenter -t "$pid" --net unshare --mount \
		sh -c 'mount -n --bind "$0" /etc/resolv.conf && exec "$@"' "$RUN/resolv.conf" "$@"
}

main() {
	local verb=${1:-help}
	shift || true
	case $verb in
		help | -h | --help) usage ;;
		install | up | down | status | exec | load | base-images | _init)
			((EUID == 0)) || die "must run as root"
			verb=${verb#_}
			"cmd_${verb//-/_}" "$@"
			;;
		*) usage >&2; exit 2 ;;
	esac
}

main "$@"
