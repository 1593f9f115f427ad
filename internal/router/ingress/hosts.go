package ingress

import (
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
)

// operatorHosts are those on which the operator has had a say.
type operatorHosts struct {
	// reserved lead to something other than the router, such as the console.
	reserved hostSet
	// guarded have an Ingress that not every caller gets through.
	guarded hostSet
	// routed have an Ingress to the router, and named are in some plan. Tenants share both kinds.
	routed, named hostSet
	// foreign holds, for each host of an Ingress outside Tenon's namespace, the namespaces that have one.
	foreign map[string][]string
}

func newOperatorHosts() operatorHosts {
	return operatorHosts{hostSet{}, hostSet{}, hostSet{}, hostSet{}, map[string][]string{}}
}

type hostSet map[string]bool

// covers goes by an Ingress's rule, in which * stands for one label.
func (s hostSet) covers(host string) bool { return s[host] || s[wildcardOf(host)] }

func wildcardOf(host string) string {
	_, parent, _ := strings.Cut(host, ".")
	return "*." + parent
}

// learn takes in an Ingress that Tenon did not make. Those that Fission has left are tenants', and say nothing.
func (h operatorHosts) learn(ingress *networkingv1.Ingress) {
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
			if guarding.MatchString(name) {
				h.guarded[rule.Host] = true
			}
		}
	}
}

// learnForeign takes in an Ingress of another namespace. One that Fission has left stands for a trigger,
// whose host is contested like any other.
func (h operatorHosts) learnForeign(ingress *networkingv1.Ingress) {
	if ingress.Labels[namespaceLabel] != "" && ingress.Labels[TenantLabel] == "" {
		return
	}
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
	}
	for _, tls := range ingress.Spec.TLS {
		// A wildcard certificate serves many applications, and claims none of their hosts.
		hosts = append(hosts, slices.DeleteFunc(slices.Clone(tls.Hosts), func(host string) bool { return strings.HasPrefix(host, "*") })...)
	}
	for _, host := range hosts {
		if host != "" && !slices.Contains(h.foreign[host], ingress.Namespace) {
			h.foreign[host] = append(h.foreign[host], ingress.Namespace)
		}
	}
}

// heldOutside reports whether an application outside the namespace has the host, or the wildcard, as it is written.
func (h operatorHosts) heldOutside(namespace, host string) bool {
	return slices.ContainsFunc(h.foreign[host], func(holder string) bool { return holder != namespace })
}

// anyHeldOutside reports whether one has any host.
func (h operatorHosts) anyHeldOutside(namespace string) bool {
	for host := range h.foreign {
		if h.heldOutside(namespace, host) {
			return true
		}
	}
	return false
}
