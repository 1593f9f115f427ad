package auth

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods is a cache of pods.
type Pods interface {
	Get(namespace, name string) *corev1.Pod
	OnChange(func(namespace, name string))
}

// Addresses knows callers by the pod that they come from. The zero value knows none.
type Addresses struct {
	// Standby is the namespace of the standby pods. Claimant returns the tenant that has one of them, or "".
	// Unclaimed, a pod speaks for its own namespace, which is no tenant and so has nothing to call.
	Standby  string
	Claimant func(pod types.UID) string

	// callers has a resident for each IP address whose pods agree on one.
	callers sync.Map

	mu sync.Mutex
	// ips holds each pod's addresses, and claims each address's pods.
	ips    map[podKey][]corev1.PodIP
	claims map[string]map[podKey]resident
}

// resident is who is at an address.
type resident struct {
	Caller
	// standby is the UID of a standby pod.
	standby types.UID
}

type podKey struct {
	from Pods
	name types.NamespacedName
}

// Follow takes each of the pods for the caller that its namespace stands for.
func (a *Addresses) Follow(pods Pods, callerIn func(namespace string) Caller) {
	pods.OnChange(func(namespace, name string) {
		a.set(podKey{pods, types.NamespacedName{Namespace: namespace, Name: name}}, pods.Get(namespace, name), callerIn(namespace))
	})
}

func (a *Addresses) set(key podKey, pod *corev1.Pod, caller Caller) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ips == nil {
		a.ips, a.claims = map[podKey][]corev1.PodIP{}, map[string]map[podKey]resident{}
	}
	old := a.ips[key]
	for _, ip := range old {
		delete(a.claims[ip.IP], key)
	}
	// A pod that has ended has given its address back, and one on the host's network has none of its own.
	if delete(a.ips, key); pod != nil && !pod.Spec.HostNetwork && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		a.ips[key] = pod.Status.PodIPs
	}
	who := resident{Caller: caller}
	if pod != nil && caller.Tenant != "" && caller.Tenant == a.Standby {
		who.standby = pod.UID
	}
	for _, ip := range a.ips[key] {
		if a.claims[ip.IP] == nil {
			a.claims[ip.IP] = map[podKey]resident{}
		}
		a.claims[ip.IP][key] = who
	}
	for _, ip := range slices.Concat(old, a.ips[key]) {
		a.settle(ip.IP)
	}
}

// settle gives an address to nobody while two pods show it, one of which has yet to be reported as ended.
func (a *Addresses) settle(ip string) {
	callers := slices.Compact(slices.Collect(maps.Values(a.claims[ip])))
	if len(callers) == 1 {
		a.callers.Store(ip, callers[0])
		return
	}
	if a.callers.Delete(ip); len(callers) == 0 {
		delete(a.claims, ip)
	}
}

// Of returns who is at a request's remote address.
func (a *Addresses) Of(remote string) Caller {
	ip, _, _ := net.SplitHostPort(remote)
	known, _ := a.callers.Load(ip)
	who, _ := known.(resident)
	if who.standby != "" {
		who.Tenant = cmp.Or(a.Claimant(who.standby), who.Tenant)
	}
	return who.Caller
}
