package provision

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenon-faas/tenon/internal/agent/link"
	"github.com/tenon-faas/tenon/internal/egress"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/permission"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// planAnnotation tells a policy that is of an earlier plan from one that someone has changed.
	planAnnotation = tenant.PlanLabel
	// routerPort is the port of a router's pod.
	routerPort = 8888
)

type (
	peer = networkingv1.NetworkPolicyPeer
	port = networkingv1.NetworkPolicyPort
)

func (p *Provisioner) networkPolicy() resource[*networkingv1.NetworkPolicy] {
	return resource[*networkingv1.NetworkPolicy]{
		kind: "NetworkPolicy", name: permission.InstancePolicy,
		empty: func() *networkingv1.NetworkPolicy { return &networkingv1.NetworkPolicy{} },
		fill: func(policy *networkingv1.NetworkPolicy, t tenant.Tenant) {
			policy.Annotations = map[string]string{planAnnotation: t.Plan}
			policy.Spec = networkingv1.NetworkPolicySpec{
				PodSelector: *having(kube.InstanceLabel, metav1.LabelSelectorOpExists),
				PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
				Ingress: []networkingv1.NetworkPolicyIngressRule{
					{From: []peer{p.role("router"), p.role("executor")}, Ports: []port{tcp(link.Port)}},
				},
			}
			if p.opts.Plans.Check(t) == nil {
				policy.Spec.Egress = p.egress(egress.RulesOf(p.opts.Plans.Of(t)))
			}
		},
		fits: func(got, want *networkingv1.NetworkPolicy) bool {
			return equality.Semantic.DeepEqual(got.Spec, want.Spec)
		},
	}
}

// egress may take in other tenants' instances and Tenon's own pods, where they
// have addresses that the plan allows. Their own policies keep them closed.
func (p *Provisioner) egress(rules egress.Rules) []networkingv1.NetworkPolicyEgressRule {
	dns := []peer{
		{NamespaceSelector: namespace(metav1.NamespaceSystem)},
		{NamespaceSelector: namespace("openshift-dns")},
	}
	for _, server := range p.opts.DNS {
		dns = append(dns, peer{IPBlock: &networkingv1.IPBlock{CIDR: server.String()}})
	}
	// The empty selector is the tenant's own pods.
	open := []peer{{PodSelector: &metav1.LabelSelector{}}}
	for _, r := range rules.Ranges() {
		block := &networkingv1.IPBlock{CIDR: r.Within.String()}
		for _, except := range r.Except {
			block.Except = append(block.Except, except.String())
		}
		open = append(open, peer{IPBlock: block})
	}
	if rules.Private { // some enforcers match no pod by its address
		open = append(open, peer{NamespaceSelector: &metav1.LabelSelector{}, PodSelector: having(kube.InstanceLabel, metav1.LabelSelectorOpDoesNotExist)})
	}
	return []networkingv1.NetworkPolicyEgressRule{
		{To: dns, Ports: []port{tcp(53), {Protocol: new(corev1.ProtocolUDP), Port: new(intstr.FromInt32(53))}}},
		{To: []peer{p.role("router")}, Ports: []port{tcp(routerPort)}},
		{To: open},
	}
}

// role selects by namespace too, since a tenant can give its pods any label.
func (p *Provisioner) role(svc string) peer {
	return peer{NamespaceSelector: namespace(p.opts.Namespace), PodSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"svc": svc}}}
}

func namespace(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: name}}
}

func having(label string, operator metav1.LabelSelectorOperator) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: operator}}}
}

func tcp(number int32) port {
	return port{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(number))}
}
