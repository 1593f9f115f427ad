# shellcheck shell=bash
# Fetches and builds the programs of the cluster. Sourced by cluster.sh.

# once STEP CMD...: run CMD unless STEP is already done. Output goes to a log.
once() {
	local step=$1 started=$SECONDS
	shift
	[[ -e $CLUSTER_TOOLS/done/$step ]] && return
	mkdir -p "$CLUSTER_TOOLS"/{bin,done,logs,images}
	local log=$CLUSTER_TOOLS/logs/$step.log
	(
		flock 8
		[[ -e $CLUSTER_TOOLS/done/$step ]] && exit
		say "installing $step"
		TMP=$(mktemp -d "$CLUSTER_TOOLS/tmp.XXXXXX")
		# Not `"$@" || ...`: that would switch `set -e` off inside the step.
		trap 'rm -rf "$TMP"; [[ -e $CLUSTER_TOOLS/done/$step ]] || { tail -n 20 "$log"; say "$step failed"; } >&2' EXIT
		(umask 022 && cd "$TMP" && "$@") >"$log" 2>&1
		touch "$CLUSTER_TOOLS/done/$step"
		say "installed $step in $((SECONDS - started)) s"
	) 8>"$CLUSTER_TOOLS/done/$step.lock"
}

apt_get() { DEBIAN_FRONTEND=noninteractive apt-get -y -q -o DPkg::Lock::Timeout=300 "$@"; }

# conda_env DIR PACKAGE...
conda_env() {
	local dir=$1
	shift
	command -v micromamba >/dev/null || die "micromamba is needed"
	rm -rf "$dir"
	micromamba create -q -y -p "$dir" -c conda-forge "$@"
}

install_conda() {
	local env=$CLUSTER_TOOLS/conda program
	conda_env "$env" kubernetes-{server,node,client}="$KUBE_VERSION" \
		kubernetes-helm etcd runc cni-plugins coredns
	for program in etcd etcdctl kube-{apiserver,controller-manager,scheduler,proxy} kubelet kubectl helm runc; do
		ln -sf "$env/bin/$program" "$CLUSTER_TOOLS/bin/"
	done
}

# containerd is unpacked, not installed, so the machine gains no service.
install_debian() {
	apt_get update || say "some apt sources did not update"
	apt_get install --no-install-recommends --no-upgrade iproute2 iptables openssl jq
	apt_get download containerd catatonit busybox-static
	local deb
	for deb in ./*.deb; do dpkg-deb -x "$deb" root; done
	cp -f root/usr/bin/{containerd,containerd-shim-runc-v2,ctr,catatonit} "$CLUSTER_TOOLS/bin/"
	cp -f root/bin/busybox "$CLUSTER_TOOLS/busybox"
}

# Nearly all of the compile time is client-go, so that is left unoptimised.
install_netpol() {
	CGO_ENABLED=0 GOBIN=$PWD go install -ldflags='-s -w' \
		-gcflags='k8s.io/...=-N -l -dwarf=false' "$NETPOL_PACKAGE"
	mv cmd "$CLUSTER_TOOLS/bin/kube-network-policies"
}

install_system_images() {
	install -D "$CLUSTER_TOOLS/bin/catatonit" pause/pause
	pack_image pause '{"Entrypoint": ["/pause", "-P"], "User": "65535:65535"}' pause
	install -D "$CLUSTER_TOOLS/conda/bin/coredns" coredns/coredns
	pack_image coredns '{"Entrypoint": ["/coredns"]}' coredns
}

cmd_install() {
	parse_mode "$@"
	local compile=
	if [[ $MODE == full ]]; then
		once netpol install_netpol &
		compile=$!
	fi
	once "kubernetes-$KUBE_VERSION" install_conda
	once debian install_debian
	if [[ $MODE == full ]]; then
		once system-images install_system_images
		wait "$compile"
	fi
}
