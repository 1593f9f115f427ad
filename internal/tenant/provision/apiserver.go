package provision

import (
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// formerAddresses is how many addresses are remembered beside those that the API server has now.
const formerAddresses = 16

// apiServer knows the API server's public addresses, which the policies close to tenants. A replica of the API server
// takes its own address off the list while it restarts. So former addresses are remembered, and no policy opens
// meanwhile.
type apiServer struct {
	services  *kube.Store[*corev1.Service]
	endpoints *kube.Store[*discoveryv1.EndpointSlice]

	// mu guards known.
	mu sync.Mutex
	// known has the most recently listed addresses first.
	known []netip.Addr
}

// watchAPIServer adds the watches of the API server's Service and EndpointSlice, and calls changed when either
// changes.
func watchAPIServer(cluster *kube.Cluster, changed func()) *apiServer {
	utilruntime.Must(discoveryv1.AddToScheme(cluster.Client.Scheme()))
	a := &apiServer{
		services:  kube.Watch(cluster, &corev1.Service{}, corev1.NamespaceDefault, byName(rbac.APIService)),
		endpoints: kube.Watch(cluster, &discoveryv1.EndpointSlice{}, corev1.NamespaceDefault, byName(rbac.APIService)),
	}
	notify := func(_, _ string) {
		a.addresses() // so that they are remembered while there is no tenant
		changed()
	}
	a.services.OnChange(notify)
	a.endpoints.OnChange(notify)
	return a
}

func (a *apiServer) addresses() []netip.Addr {
	var listed []string
	if service := a.services.Get(corev1.NamespaceDefault, rbac.APIService); service != nil {
		listed = append(listed, service.Spec.ClusterIPs...)
	}
	if slice := a.endpoints.Get(corev1.NamespaceDefault, rbac.APIService); slice != nil {
		for _, endpoint := range slice.Endpoints {
			listed = append(listed, endpoint.Addresses...)
		}
	}
	return a.remember(listed)
}

// remember returns the public addresses that are listed or lately were, sorted.
func (a *apiServer) remember(listed []string) []netip.Addr {
	var now []netip.Addr
	for _, text := range listed {
		if addr, err := netip.ParseAddr(text); err == nil && !egress.Private(addr) {
			now = append(now, addr.Unmap())
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	former := slices.DeleteFunc(a.known, func(addr netip.Addr) bool { return slices.Contains(now, addr) })
	a.known = slices.Concat(now, former[:min(len(former), formerAddresses)])
	return slices.Compact(slices.SortedFunc(slices.Values(a.known), netip.Addr.Compare))
}
