# shellcheck shell=bash
# Starts the cluster's programs, from inside its namespaces. Sourced by cluster.sh.

# daemon NAME CMD...: start one of the cluster's programs.
daemon() {
	local name=$1
	shift
	"$@" >"$LOGS/$name.log" 2>&1 &
	echo "$name $!" >>"$RUN/daemons"
}

isolate_mounts() {
	mount -n -t tmpfs -o mode=755 tmpfs /run
	mount -t proc proc /proc
	mount -t sysfs -o ro sysfs /sys
	mount --make-rshared / # among this namespace's own mounts only
	mkdir -p "$RUN"/{lib,sysctl} "$LOGS/node"
	mount --bind "$RUN/lib" /var/lib
	mount --bind "$LOGS/node" /var/log

	# Only the per-namespace network sysctls stay writable.
	mount --make-private /proc
	mount --bind /proc/sys /proc/sys
	mount --bind /proc/sys/net /proc/sys/net
	mount -o remount,bind,ro /proc/sys
	# The kubelet insists on these machine-wide values: show it plain files.
	local setting file
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp "$RUN/sysctl/XXXXXX")
		echo "${setting#*=}" >"$file"
		mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
	done
}

# In the cgroup namespace, these mounts show the cluster's subtree as the root.
mount_cgroups() {
	local mount controllers
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	while read -r mount controllers _; do
		[[ $controllers != name=* ]] || controllers=none,$controllers
		mkdir "$mount"
		mount -t cgroup -o "$controllers" cgroup "$mount"
	done < <(hierarchies)
}

start_network() {
	hostname "$NODE_NAME"
	ip link set lo up
	ip link add node0 type bridge
	ip address add "$NODE_IP/32" dev node0
	ip link set node0 up
	# A fixed address, or the bridge would take a new one as pods come and go.
	ip link add cni0 address 02:00:0a:f4:00:01 type bridge
	ip link set cni0 up
	ip route add "$SERVICE_CIDR" dev cni0 src "$NODE_IP"
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

start_control_plane() {
	daemon etcd etcd --data-dir "$RUN/etcd" --unsafe-no-fsync --logger zap \
		--listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
		--listen-peer-urls http://127.0.0.1:2380
	# shellcheck disable=SC2086 # the extra flags are split on purpose
	daemon kube-apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 \
		--advertise-address "$NODE_IP" --service-cluster-ip-range "$SERVICE_CIDR" \
		--tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
		--client-ca-file "$PKI/ca.crt" --authorization-mode Node,RBAC --allow-privileged \
		--enable-admission-plugins NodeRestriction \
		--service-account-issuer https://kubernetes.default.svc.cluster.local \
		--service-account-key-file "$PKI/service-account.key" \
		--service-account-signing-key-file "$PKI/service-account.key" \
		--kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
		--kubelet-certificate-authority "$PKI/ca.crt" --kubelet-preferred-address-types InternalIP \
		${CLUSTER_APISERVER_FLAGS:-}
	wait_for 180 "the API server" kubectl get --raw /readyz
	daemon kube-controller-manager kube-controller-manager \
		--kubeconfig "$RUN/controller-manager.kubeconfig" --leader-elect=false --secure-port 0 \
		--use-service-account-credentials --service-account-private-key-file "$PKI/service-account.key" \
		--root-ca-file "$PKI/ca.crt" --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins \
		--kube-api-qps 200 --kube-api-burst 400
}

# kube-network-policies judges the first packet of each connection, in user
# space. Its own rules need nftables' queue expression, which not every kernel
# has, so packets reach it through the xtables NFQUEUE target. With no listener
# they are dropped: a broken enforcer cannot pass for an open network.
#
# It is told the name of a node that has no pods. It judges every pod's packets
# all the same, and the name only picks the pods for its own rules. It would
# rewrite those at each change of a pod, and at each rewrite, even one that
# fails, the kernel drops the packets that wait for a verdict.
start_network_policy() {
	local chain account=/run/secrets/kubernetes.io/serviceaccount
	kubectl -n kube-system create serviceaccount kube-network-policies
	kubectl create clusterrole kube-network-policies --verb=list,watch \
		--resource=pods,namespaces,nodes,networkpolicies.networking.k8s.io
	kubectl create clusterrolebinding kube-network-policies --clusterrole=kube-network-policies \
		--serviceaccount=kube-system:kube-network-policies
	mkdir -p "$account"
	cp "$PKI/ca.crt" "$account/"
	kubectl -n kube-system create token kube-network-policies --duration=8760h >"$account/token"
	daemon kube-network-policies env KUBERNETES_SERVICE_HOST="$NODE_IP" KUBERNETES_SERVICE_PORT=6443 \
		kube-network-policies --hostname-override no-such-node --nfqueue-id 100 \
		--metrics-bind-address 127.0.0.1:19080 --netfilter-bug-1766-fix=false --disable-nri
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
	for chain in FORWARD INPUT; do
		iptables -w -t mangle -A "$chain" -i cni0 -m conntrack ! --ctstate ESTABLISHED,RELATED \
			-j NFQUEUE --queue-num 100
	done
}

start_runtime() {
	write_node_config
	daemon containerd containerd --config "$RUN/containerd.toml"
	wait_for 60 containerd ctr version
	ctr -n k8s.io images import "$IMAGES/pause.tar"
	ctr -n k8s.io images import "$IMAGES/coredns.tar"
}

start_node() {
	daemon kube-scheduler kube-scheduler --kubeconfig "$RUN/scheduler.kubeconfig" \
		--leader-elect=false --secure-port 0
	daemon kubelet kubelet --config "$RUN/kubelet.yaml" --kubeconfig "$RUN/kubelet.kubeconfig" \
		--node-ip "$NODE_IP"
	# Zeros leave the machine-wide connection tracking table as it is.
	daemon kube-proxy kube-proxy --kubeconfig "$RUN/proxy.kubeconfig" --proxy-mode iptables \
		--cluster-cidr "$POD_CIDR" --oom-score-adj 0 --conntrack-max-per-core 0 \
		--conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
	start_network_policy
	dns_manifest | kubectl create -f -
	wait_for 180 "cluster DNS" "$CLUSTER_TOOLS/busybox" timeout 1 \
		"$CLUSTER_TOOLS/busybox" nslookup -type=a kubernetes.default.svc.cluster.local "$DNS_IP"
}

# Process 1 of the cluster. When it ends, the kernel ends all the others.
cmd_init() {
	(($$ == 1)) || die "_init is internal"
	local stat
	read -r -a stat </proc/self/stat # still the machine's /proc, so the outer pid
	echo "${stat[0]} ${stat[21]} $(</proc/sys/kernel/random/boot_id)" >"$RUN/init"
	MODE=$(<"$RUN/mode")
	unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
	export KUBECONFIG=$RUN/admin.kubeconfig KUBECACHEDIR=$RUN/kube-cache
	export GOGC=300 # or Kubernetes' programs spend a sixth of their CPU on garbage; pods do not inherit it

	isolate_mounts
	start_network
	if [[ $MODE == full ]]; then
		mount_cgroups
		start_runtime
	fi
	start_control_plane
	[[ $MODE != full ]] || start_node
	wait_for 120 "the default ServiceAccount" kubectl get serviceaccount default
	touch "$RUN/ready"
	exec catatonit -P
}
