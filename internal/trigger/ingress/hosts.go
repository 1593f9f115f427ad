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
}

func newOperatorHosts() operatorHosts {
	return operatorHosts{hostSet{}, hostSet{}, hostSet{}, hostSet{}}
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
