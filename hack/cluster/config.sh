# shellcheck shell=bash
# Writes the credentials and the configuration of the node. Sourced by cluster.sh.

# certificate NAME SUBJECT [SUBJECT_ALT_NAMES]
certificate() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
		-CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -subj "$2" -keyout "$PKI/$1.key" -out "$PKI/$1.crt" \
		-addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
		${3:+-addext "subjectAltName=$3"} 2>>"$LOGS/boot.log"
}

# kubeconfig NAME SUBJECT [SUBJECT_ALT_NAMES]: write $RUN/NAME.kubeconfig.
kubeconfig() {
	certificate "$@"
	cat >"$RUN/$1.kubeconfig" <<YAML
apiVersion: v1
kind: Config
current-context: tenon
contexts: [{name: tenon, context: {cluster: tenon, user: $1}}]
clusters:
- name: tenon
  cluster:
    server: https://$NODE_IP:6443
    certificate-authority-data: $(base64 -w0 "$PKI/ca.crt")
users:
- name: $1
  user:
    client-certificate-data: $(base64 -w0 "$PKI/$1.crt")
    client-key-data: $(base64 -w0 "$PKI/$1.key")
YAML
	chmod 600 "$RUN/$1.kubeconfig"
}

write_credentials() {
	install -d -m 700 "$PKI"
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
		-subj /CN=tenon-test-ca -addext keyUsage=critical,keyCertSign,digitalSignature \
		-keyout "$PKI/ca.key" -out "$PKI/ca.crt" 2>>"$LOGS/boot.log"
	openssl genrsa -out "$PKI/service-account.key" 2048 2>>"$LOGS/boot.log"
	certificate apiserver /CN=kube-apiserver \
		"IP:$NODE_IP,IP:$API_SERVICE_IP,IP:127.0.0.1,$(printf 'DNS:%s,' kubernetes{,.default{,.svc{,.cluster.local}}})DNS:localhost"
	kubeconfig admin /O=system:masters/CN=admin
	kubeconfig controller-manager /CN=system:kube-controller-manager
	kubeconfig scheduler /CN=system:kube-scheduler
	kubeconfig proxy /CN=system:kube-proxy
	kubeconfig kubelet "/O=system:nodes/CN=system:node:$NODE_NAME" "IP:$NODE_IP,DNS:$NODE_NAME"
}

write_node_config() {
	mkdir -p "$RUN/cni"
	cat >"$RUN/cni/10-bridge.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "tenon", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "$POD_CIDR"}]]}
}]}
JSON
	cat >"$RUN/containerd.toml" <<TOML
version = 2
[plugins."io.containerd.internal.v1.opt"]
  path = "/var/lib/containerd/opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "$IMAGE_PREFIX/pause:local"
  disable_apparmor = true
  disable_hugetlb_controller = true
  # Lowering an OOM score needs CAP_SYS_RESOURCE, and pods should go first anyway.
  restrict_oom_score_adj = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "$CLUSTER_TOOLS/conda/lib/cni"
    conf_dir = "$RUN/cni"
TOML
	cat >"$RUN/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {x509: {clientCAFile: "$PKI/ca.crt"}}
tlsCertFile: "$PKI/kubelet.crt"
tlsPrivateKeyFile: "$PKI/kubelet.key"
clusterDNS: [$DNS_IP]
clusterDomain: cluster.local
resolvConf: ""
maxPods: 250
volumePluginDir: /var/lib/kubelet/volume-plugins
cgroupDriver: cgroupfs
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
protectKernelDefaults: true
oomScoreAdj: 0
evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
imageGCHighThresholdPercent: 100
YAML
}

dns_manifest() {
	cat <<YAML
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: coredns, namespace: kube-system}}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: coredns}
  rules:
  - apiGroups: ["", discovery.k8s.io]
    resources: [endpoints, endpointslices, namespaces, pods, services]
    verbs: [list, watch]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: coredns}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: coredns}
  subjects: [{kind: ServiceAccount, name: coredns, namespace: kube-system}]
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: coredns, namespace: kube-system}
  data:
    Corefile: |
      cluster.local in-addr.arpa {
        errors
        ready
        kubernetes {
          pods insecure
        }
      }
      . {
        template ANY ANY {
          rcode NXDOMAIN
        }
      }
- apiVersion: v1
  kind: Service
  metadata: {name: kube-dns, namespace: kube-system, labels: {k8s-app: kube-dns}}
  spec:
    clusterIP: $DNS_IP
    selector: {k8s-app: kube-dns}
    ports: [{name: dns, port: 53, protocol: UDP}, {name: dns-tcp, port: 53, protocol: TCP}]
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: coredns, namespace: kube-system}
  spec:
    selector: {matchLabels: {k8s-app: kube-dns}}
    template:
      metadata: {labels: {k8s-app: kube-dns}}
      spec:
        serviceAccountName: coredns
        priorityClassName: system-cluster-critical
        dnsPolicy: Default
        containers:
        - name: coredns
          image: $IMAGE_PREFIX/coredns:local
          args: [-conf, /etc/coredns/Corefile]
          resources: {requests: {cpu: 100m}}
          startupProbe: {httpGet: {path: /ready, port: 8181}, periodSeconds: 1, failureThreshold: 120}
          volumeMounts: [{name: config, mountPath: /etc/coredns}]
        volumes: [{name: config, configMap: {name: coredns}}]
YAML
}
