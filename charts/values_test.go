package charts

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func TestBadValuesAreRefusedByName(t *testing.T) {
	for _, tt := range []struct{ values, want string }{
		{`routerServiceType: NodePort`, "routerServiceType"},
		{`router: {replica: 3}`, "replica"},
		{`controller: {replicas: -1}`, "replicas"},
		{`domain: "https://example.com"`, "domain"},
		{`tenants: {namespaces: ["a,b"]}`, "namespaces"},
		{`tenants: {removalStrategy: delete}`, "removalStrategy"},
		{`functions: {memory: 256MB}`, "memory"},
		{`functions: {poolIdle: "5"}`, "poolIdle"},
		{`functions: {dnsCIDRs: [169.254.20.10]}`, "dnsCIDRs"},
		{`router: {service: {nodePort: 31314}}`, "router.service.type"},
		{`credentials: {existingTLSSecrets: {router: mine}}`, "one CA"},
		{`ingress: {enabled: true, wildcard: false}`, "ingress.hosts"},
		{`workers: {enabled: true, resources: {limits: {memory: 0.5G}}}`, "512Mi or more"},
		{`{workers: {enabled: true}, router: {trustedNamespaces: [fission-workers]}}`, "trustedNamespaces"},
		{`workers: {enabled: true, min: 11}`, "workers.min is 11"},
		{`workers: {enabled: true, languages: [java]}`, "languages"},
		{`workers: {enabled: true, resources: {limits: {memory: null}}}`, "memory"},
	} {
		t.Run(tt.values, func(t *testing.T) {
			t.Parallel()
			if _, err := template(t, tt.values); err == nil || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("error = %v, want %q in it", err, tt.want)
			}
		})
	}
}

func TestKubernetesVersions(t *testing.T) {
	for version, want := range map[string]bool{"1.29.9": false, "1.30.4-eks-a737599": true} {
		if _, err := template(t, "", "--kube-version="+version); (err == nil) != want {
			t.Errorf("Kubernetes %s: error = %v, want it accepted: %t", version, err, want)
		}
	}
}

func TestOptionalParts(t *testing.T) {
	standard := render(t, "")
	for _, tt := range []struct {
		values, object string
		byDefault      bool
	}{
		{`crds: {install: false}`, "CustomResourceDefinition/functions.fission.io", true},
		{`networkPolicy: {enabled: false}`, "NetworkPolicy/tenon-router", true},
		{`storage: {persistence: {existingClaim: mine}}`, "PersistentVolumeClaim/tenon-storage", true},
		{`ingress: {enabled: true}`, "Ingress/tenon", false},
		{`serviceMonitor: {enabled: true}`, "ServiceMonitor/tenon", false},
		{`prometheusRule: {enabled: true}`, "PrometheusRule/tenon", false},
		{`dashboard: {enabled: true}`, "ConfigMap/tenon-dashboard", false},
	} {
		t.Run(tt.values, func(t *testing.T) {
			t.Parallel()
			_, before := standard[tt.object]
			_, after := render(t, tt.values)[tt.object]
			if before != tt.byDefault || after == tt.byDefault {
				t.Errorf("%s is there by default: %t, and with the value: %t", tt.object, before, after)
			}
		})
	}
}

func TestValuesReachThePods(t *testing.T) {
	all := render(t, `
image: {repository: registry.test/tenon, tag: v9}
tenants: {namespaces: []}
functions: {maxInstances: 2000000, cpu: 0.5, imagePullSecrets: [a, b]}
router: {shutdownDelaySeconds: 0, shutdownGraceSeconds: 900, extraArgs: [--log-level=debug], nodeSelector: {pool: edge}}
storage: {persistence: {existingClaim: mine}}
`)
	for role, flags := range map[string][]string{
		"controller": {
			"--agent-image=registry.test/tenon:v9", "--max-instances=2000000", "--instance-cpu=0.5",
			"--image-pull-secrets=a,b", "--accept-enabled-label=false", "--storage-addr=storagesvc.fission.svc:8443",
		},
		"router": {"--shutdown-delay=0s", "--shutdown-grace=900s", "--log-level=debug"},
	} {
		container := pod(t, all, role).Spec.Containers[0]
		for _, flag := range flags {
			if !slices.Contains(container.Args, flag) {
				t.Errorf("%s lacks %s: %q", role, flag, container.Args)
			}
		}
		if !slices.Contains(container.Env, corev1.EnvVar{Name: "FISSION_RESOURCE_NAMESPACES"}) {
			t.Errorf("%s: FISSION_RESOURCE_NAMESPACES is not set and empty, so default would be a tenant", role)
		}
	}
	router := pod(t, all, "router").Spec
	if got := *router.TerminationGracePeriodSeconds; got <= 900 {
		t.Errorf("the router is killed after %d s, while its calls have 900 s", got)
	}
	if router.NodeSelector["pool"] != "edge" {
		t.Errorf("the router's nodeSelector = %v, want pool=edge", router.NodeSelector)
	}
	if !slices.ContainsFunc(pod(t, all, "storage").Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == "mine"
	}) {
		t.Error("storage does not mount the existing claim")
	}
}

func TestIngressRoutesTenantsHosts(t *testing.T) {
	all := render(t, `{domain: fn.example.com, ingress: {enabled: true, hosts: [api.example.com]}}`)
	var hosts []string
	for _, rule := range get[networkingv1.Ingress](t, all, "Ingress/tenon").Spec.Rules {
		hosts = append(hosts, rule.Host)
		backend := rule.HTTP.Paths[0].Backend.Service
		port := get[corev1.Service](t, all, "Service/"+backend.Name).Spec.Ports[0]
		if port.Name != backend.Port.Name || port.TargetPort.IntVal != 8888 {
			t.Errorf("%s goes to %+v, want the router's public port", rule.Host, backend)
		}
	}
	if want := []string{"api.example.com", "*.fn.example.com"}; !slices.Equal(hosts, want) {
		t.Errorf("hosts = %q, want %q", hosts, want)
	}
}
