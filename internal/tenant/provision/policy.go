package provision

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// routerPort is the port of a router's pod.
const routerPort = 8888

type (
	peer = networkingv1.NetworkPolicyPeer
	port = networkingv1.NetworkPolicyPort
)

// networkPolicy describes one of Tenon's NetworkPolicies. spec also reports whether the tenant should have it.
func networkPolicy(
	name string, spec func(tenant.Tenant) (networkingv1.NetworkPolicySpec, bool),
) resource[*networkingv1.NetworkPolicy] {
	return resource[*networkingv1.NetworkPolicy]{
		kind: "NetworkPolicy", name: name,
		empty: func() *networkingv1.NetworkPolicy { return &networkingv1.NetworkPolicy{} },
		fill: func(policy *networkingv1.NetworkPolicy, t tenant.Tenant) (wanted bool) {
			policy.Spec, wanted = spec(t)
			return wanted
		},
		fits: func(got, want *networkingv1.NetworkPolicy) bool {
			return equality.Semantic.DeepEqual(got.Spec, want.Spec)
		},
	}
}

// instancePolicySpec returns the policy of Tenon's pods. With an unknown plan they reach nothing. Nor do they while
// the tenant is suspended, since the tenant can give a pod of its own their label.
func (p *Provisioner) instancePolicySpec(t tenant.Tenant) (networkingv1.NetworkPolicySpec, bool) {
	spec := p.closedInstances()
	if p.opts.Plans.Check(t) == nil && !t.Suspended {
		spec.Egress = p.egress(p.rulesOf(t), ownPods())
	}
	return spec, true
}

// closedInstances returns a policy that lets only Tenon's roles reach the instances, and lets nothing out.
func (p *Provisioner) closedInstances() networkingv1.NetworkPolicySpec {
	return networkingv1.NetworkPolicySpec{
		PodSelector: *having(kube.InstanceLabel, metav1.LabelSelectorOpExists),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		Ingress: []networkingv1.NetworkPolicyIngressRule{
			{From: []peer{p.role("router"), p.role("executor")}, Ports: []port{tcp(podnames.AgentPort)}},
		},
	}
}

// ownPods selects the pods of the policy's own namespace.
func ownPods() peer { return peer{PodSelector: &metav1.LabelSelector{}} }

// egressPolicySpec returns the policy that holds every other pod of the tenant to its plan, so that neither a pod of
// its own nor an instance that has lost its label is a way round. While the tenant is suspended those pods reach
// nothing.
func (p *Provisioner) egressPolicySpec(t tenant.Tenant) (spec networkingv1.NetworkPolicySpec, wanted bool) {
	if !p.confinesEgress(t) && !t.Suspended {
		return spec, false
	}
	spec = networkingv1.NetworkPolicySpec{
		PodSelector: *having(kube.InstanceLabel, metav1.LabelSelectorOpDoesNotExist),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress},
	}
	if !t.Suspended {
		spec.Egress = p.egress(p.rulesOf(t), ownPods())
	}
	return spec, true
}

func (p *Provisioner) confinesEgress(t tenant.Tenant) bool {
	return !egress.Rules{Allowed: p.opts.Plans.Of(t).Network}.Open()
}

func (p *Provisioner) rulesOf(t tenant.Tenant) egress.Rules {
	return egress.Rules{Allowed: p.opts.Plans.Of(t).Network, APIServer: p.APIServer()}
}

// egress returns the rules that open DNS, the routers, what rules allow, and every port of the anyPort peers. They may
// take in other tenants' instances and Tenon's own pods, where those have addresses that the plan allows. The ingress
// rules of those pods keep them closed.
func (p *Provisioner) egress(rules egress.Rules, anyPort ...peer) []networkingv1.NetworkPolicyEgressRule {
	dns := []peer{
		{NamespaceSelector: namespace(metav1.NamespaceSystem)},
		{NamespaceSelector: namespace("openshift-dns")},
	}
	for _, server := range p.opts.DNS {
		dns = append(dns, peer{IPBlock: &networkingv1.IPBlock{CIDR: server.String()}})
	}
	var somePorts []networkingv1.NetworkPolicyEgressRule
	for _, opening := range rules.Openings() {
		switch to := peersOf(opening); {
		case len(to) == 0: // to Kubernetes, a rule with no peer is one for all
		case len(opening.Ports) == 0:
			anyPort = append(anyPort, to...)
		default:
			rule := networkingv1.NetworkPolicyEgressRule{To: to, Ports: portsOf(opening.Ports)}
			somePorts = append(somePorts, rule)
		}
	}
	all := []networkingv1.NetworkPolicyEgressRule{
		{To: dns, Ports: portsOf([]plan.Ports{{From: 53, To: 53}})},
		{To: []peer{p.role("router")}, Ports: []port{tcp(routerPort)}},
	}
	if len(anyPort) > 0 {
		all = append(all, networkingv1.NetworkPolicyEgressRule{To: anyPort})
	}
	return append(all, somePorts...)
}

func peersOf(opening egress.Opening) (peers []peer) {
	for _, r := range opening.Ranges {
		block := &networkingv1.IPBlock{CIDR: r.Within.String()}
		for _, except := range r.Except {
			block.Except = append(block.Except, except.String())
		}
		peers = append(peers, peer{IPBlock: block})
	}
	if opening.Private { // some network plugins match no pod by its address
		notInstances := having(kube.InstanceLabel, metav1.LabelSelectorOpDoesNotExist)
		peers = append(peers, peer{NamespaceSelector: &metav1.LabelSelector{}, PodSelector: notInstances})
	}
	return peers
}

func portsOf(ranges []plan.Ports) (ports []port) {
	for _, r := range ranges {
		for _, protocol := range []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP} {
			one := port{Protocol: &protocol, Port: new(intstr.FromInt32(int32(r.From)))}
			if r.To > r.From {
				one.EndPort = new(int32(r.To))
			}
			ports = append(ports, one)
		}
	}
	return ports
}

// role selects the pods of one of Tenon's roles. It selects by namespace too, since a tenant can give its own pods any
// label.
func (p *Provisioner) role(svc string) peer {
	pods := &metav1.LabelSelector{MatchLabels: map[string]string{"svc": svc}}
	return peer{NamespaceSelector: namespace(p.opts.Namespace), PodSelector: pods}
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
