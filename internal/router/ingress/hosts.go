package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
)

// operatorHosts holds the hosts that the operator or other applications use, which limit what tenants may ask for.
type operatorHosts struct {
	// reserved hosts lead to something other than the router, such as the console.
	reserved hostSet
	// guarded hosts have an Ingress of the operator's that keeps some callers out.
	guarded hostSet
	// routed hosts have an Ingress of the operator's to the router, and named hosts are listed in some plan. Tenants
	// share both kinds.
	routed, named hostSet
	// foreign holds, for each host of an Ingress outside Tenon's namespace, the namespaces that have one.
	foreign map[string][]string
}

func newOperatorHosts() operatorHosts {
	return operatorHosts{hostSet{}, hostSet{}, hostSet{}, hostSet{}, map[string][]string{}}
}

type hostSet map[string]bool

// covers reports whether the set has the host or its wildcard. As in an Ingress's rule, * stands for one label.
func (s hostSet) covers(host string) bool { return s[host] || s[wildcardOf(host)] }

func wildcardOf(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}

// addOperators records the hosts of an Ingress in Tenon's namespace that Tenon did not make. One that Fission has left
// behind belongs to a tenant, and is ignored.
func (h operatorHosts) addOperators(ingress *networkingv1.Ingress) {
	if ingress.Labels[namespaceLabel] != "" {
		return
	}
	elsewhere := func(p networkingv1.HTTPIngressPath) bool {
		return p.Backend.Service == nil || p.Backend.Service.Name != routerService
	}
	for _, rule := range ingress.Spec.Rules {
		if rule.HTTP == nil || slices.ContainsFunc(rule.HTTP.Paths, elsewhere) {
			h.reserved[rule.Host] = true
		} else {
			h.routed[rule.Host] = true
		}
		for name := range ingress.Annotations {
			if accessAnnotations.MatchString(name) {
				h.guarded[rule.Host] = true
			}
		}
	}
}

// addForeign records the hosts of an Ingress in another namespace. One that Fission has left behind is ignored: it
// stands for a trigger, which competes for its host like any other.
func (h operatorHosts) addForeign(ingress *networkingv1.Ingress) {
	if ingress.Labels[namespaceLabel] != "" && ingress.Labels[TenantLabel] == "" {
		return
	}
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	for _, tls := range ingress.Spec.TLS {
		// A wildcard certificate serves many applications, and claims none of their hosts.
		for _, host := range tls.Hosts {
			if !strings.HasPrefix(host, "*") {
				hosts = append(hosts, host)
			}
		}
	}
	for _, host := range hosts {
		if host != "" && !slices.Contains(h.foreign[host], ingress.Namespace) {
			h.foreign[host] = append(h.foreign[host], ingress.Namespace)
		}
	}
}

// heldOutside reports whether an application outside the namespace has an Ingress for exactly this host or wildcard.
func (h operatorHosts) heldOutside(namespace, host string) bool {
	return slices.ContainsFunc(h.foreign[host], func(holder string) bool { return holder != namespace })
}

// anyHeldOutside reports whether an application outside the namespace has an Ingress for any host.
func (h operatorHosts) anyHeldOutside(namespace string) bool {
	for host := range h.foreign {
		if h.heldOutside(namespace, host) {
			return true
		}
	}
	return false
}
