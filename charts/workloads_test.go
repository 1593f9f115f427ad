package charts

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestPodsAreRestricted(t *testing.T) {
	all := render(t, "")
	for _, role := range roles() {
		spec := pod(t, all, role).Spec
		outer, inner := spec.SecurityContext, spec.Containers[0].SecurityContext
		for rule, holds := range map[string]bool{
			"runs as a user":           *outer.RunAsNonRoot && *outer.RunAsUser != 0,
			"has a seccomp profile":    outer.SeccompProfile.Type == corev1.SeccompProfileTypeRuntimeDefault,
			"cannot gain privileges":   !*inner.AllowPrivilegeEscalation && inner.Privileged == nil,
			"has no capabilities":      slices.Contains(inner.Capabilities.Drop, "ALL") && len(inner.Capabilities.Add) == 0,
			"has a read-only root":     *inner.ReadOnlyRootFilesystem,
			"shares no host namespace": !spec.HostNetwork && !spec.HostPID && !spec.HostIPC,
			"mounts no host path":      !slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }),
		} {
			if !holds {
				t.Errorf("not true of %s: it %s", role, rule)
			}
		}
	}
}

func TestUninstallKeepsState(t *testing.T) {
	for key, document := range render(t, "") {
		var object metav1.PartialObjectMetadata
		testenv.Must(t, yaml.Unmarshal([]byte(document), &object))
		want := slices.Contains([]string{"CustomResourceDefinition", "PersistentVolumeClaim", "Secret"}, object.Kind)
		if got := object.Annotations["helm.sh/resource-policy"] == "keep"; got != want {
			t.Errorf("%s is kept: %t, want %t", key, got, want)
		}
	}
}

// The CLI takes a pod and the one Service with a label, and forwards to the last port's target.
func TestFissionCLIFindsItsPorts(t *testing.T) {
	all := render(t, `serviceMonitor: {enabled: true}`)
	got := map[string][]int32{}
	for key := range all {
		if strings.HasPrefix(key, "Service/") {
			service := get[corev1.Service](t, all, key)
			application, ports := service.Labels["application"], service.Spec.Ports
			got[application] = append(got[application], ports[len(ports)-1].TargetPort.IntVal)
		}
	}
	for role, want := range map[string]int32{"router": 8889, "storage": 8000} {
		application := "fission-" + role
		if !slices.Equal(got[application], []int32{want}) {
			t.Errorf("the Services labelled %s lead to %v, want only %d", application, got[application], want)
		}
		if label := pod(t, all, role).Labels["application"]; label != application {
			t.Errorf("%s is labelled application=%s, want %s", role, label, application)
		}
	}
}

func TestNetworkPolicies(t *testing.T) {
	all := render(t, `networkPolicy: {adminNamespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}`)
	router, controller := pod(t, all, "router").Labels, pod(t, all, "controller").Labels
	for _, tt := range []struct {
		caller, namespace string
		labels            map[string]string
		reaches           []string
	}{
		{"router", "fission", router, []string{"console:8080", "controller:8443", "router:8888", "storage:4222"}},
		{"controller", "fission", controller, []string{"console:8080", "router:8443", "router:8888", "storage:4222", "storage:8443"}},
		{"console", "fission", pod(t, all, "console").Labels,
			[]string{"console:8080", "controller:8444", "router:8443", "router:8888", "storage:4222", "storage:8443"}},
		{"a tenant's pod with the router's labels", "acme", router, []string{"console:8080", "router:8888"}},
		{"a worker", "monitoring", map[string]string{"tenon.dev/worker": "go"}, []string{"console:8080", "router:8888"}},
		{"Prometheus", "monitoring", nil,
			[]string{"console:8080", "console:9090", "controller:9090", "router:8888", "router:9090", "storage:9090"}},
		{"a function beside Prometheus", "monitoring", map[string]string{"tenon.dev/instance": "x"},
			[]string{"console:8080", "router:8888"}},
	} {
		admits := func(peer networkingv1.NetworkPolicyPeer) bool {
			inNamespace := tt.namespace == "fission"
			if peer.NamespaceSelector != nil {
				inNamespace = selects(t, peer.NamespaceSelector, map[string]string{corev1.LabelMetadataName: tt.namespace})
			}
			return inNamespace && (peer.PodSelector == nil || selects(t, peer.PodSelector, tt.labels))
		}
		open := map[string]bool{}
		for _, role := range roles() {
			policy := get[networkingv1.NetworkPolicy](t, all, "NetworkPolicy/tenon-"+role).Spec
			if !selects(t, &policy.PodSelector, pod(t, all, role).Labels) {
				t.Fatalf("the policy for %s does not cover its pods", role)
			}
			for _, rule := range policy.Ingress {
				if len(rule.From) == 0 || slices.ContainsFunc(rule.From, admits) {
					for _, port := range rule.Ports {
						open[role+":"+port.Port.String()] = true
					}
				}
			}
		}
		if got := slices.Sorted(maps.Keys(open)); !slices.Equal(got, tt.reaches) {
			t.Errorf("%s reaches %q, want %q", tt.caller, got, tt.reaches)
		}
	}
}

func selects(t *testing.T, selector *metav1.LabelSelector, set labels.Set) bool {
	t.Helper()
	s, err := metav1.LabelSelectorAsSelector(selector)
	testenv.Must(t, err)
	return s.Matches(set)
}
