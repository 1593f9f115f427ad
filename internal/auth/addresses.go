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

// Addresses identifies a caller by the pod that has the request's IP address. The zero value knows no caller.
type Addresses struct {
	// Standby is the namespace of the standby pods. AssignedTenant returns the tenant that such a pod has been
	// assigned to, or "". A pod that is not assigned counts as its own namespace, which has nothing to call.
	Standby        string
	AssignedTenant func(pod types.UID) string

	// callers maps an IP address to its podCaller, if all pods that report the address agree on one. Requests read it
	// without a lock. It is written with mu held.
	callers sync.Map

	// mu guards ips and podsByIP.
	mu sync.Mutex
	// ips holds the addresses of each pod.
	ips map[podKey][]corev1.PodIP
	// podsByIP holds the pods that report each address.
	podsByIP map[string]map[podKey]podCaller
}

// podCaller is the caller that one pod stands for.
type podCaller struct {
	Caller
	// standby is the pod's UID if it is a standby pod, and blank otherwise.
	standby types.UID
	// worker is the pod's UID if it is a worker, and blank otherwise.
	worker types.UID
}

type podKey struct {
	from Pods
	name types.NamespacedName
}

// Watch watches a cache of pods. Requests from each pod then count as the caller that callerIn returns for the pod's
// namespace.
func (a *Addresses) Watch(pods Pods, callerIn func(namespace string) Caller) {
	pods.OnChange(func(namespace, name string) {
		key := podKey{pods, types.NamespacedName{Namespace: namespace, Name: name}}
		pod, who := pods.Get(namespace, name), podCaller{Caller: callerIn(namespace)}
		if pod != nil && who.Tenant != "" && who.Tenant == a.Standby {
			who.standby = pod.UID
		}
		a.set(key, pod, who)
	})
}

// WatchWorkers watches a cache of workers' pods. Many tenants share a worker's address, so it stands for no caller.
func (a *Addresses) WatchWorkers(pods Pods) {
	pods.OnChange(func(namespace, name string) {
		key := podKey{pods, types.NamespacedName{Namespace: namespace, Name: name}}
		pod, who := pods.Get(namespace, name), podCaller{}
		if pod != nil {
			who.worker = pod.UID
		}
		a.set(key, pod, who)
	})
}

// set replaces the addresses of one pod. pod is nil if it has been deleted.
func (a *Addresses) set(key podKey, pod *corev1.Pod, who podCaller) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ips == nil {
		a.ips = map[podKey][]corev1.PodIP{}
		a.podsByIP = map[string]map[podKey]podCaller{}
	}
	old := a.ips[key]
	for _, ip := range old {
		delete(a.podsByIP[ip.IP], key)
	}
	delete(a.ips, key)
	if pod != nil && ownsItsAddresses(pod) {
		a.ips[key] = pod.Status.PodIPs
	}
	for _, ip := range a.ips[key] {
		if a.podsByIP[ip.IP] == nil {
			a.podsByIP[ip.IP] = map[podKey]podCaller{}
		}
		a.podsByIP[ip.IP][key] = who
	}
	for _, ip := range slices.Concat(old, a.ips[key]) {
		a.updateCallerLocked(ip.IP)
	}
}

// ownsItsAddresses is false for a pod that has ended, whose address may be another pod's by now, and for a pod on the
// host's network, which has no address of its own.
func ownsItsAddresses(pod *corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	return !ended && !pod.Spec.HostNetwork
}

// updateCallerLocked updates the caller of an address. While pods of two callers report the address, it belongs to
// nobody: one of the pods has ended, and the watch has not said which yet.
func (a *Addresses) updateCallerLocked(ip string) {
	callers := slices.Compact(slices.Collect(maps.Values(a.podsByIP[ip])))
	if len(callers) == 1 {
		a.callers.Store(ip, callers[0])
		return
	}
	a.callers.Delete(ip)
	if len(callers) == 0 {
		delete(a.podsByIP, ip)
	}
}

// Of returns the caller at a request's remote address, given as host:port.
func (a *Addresses) Of(remote string) Caller {
	who := a.podAt(remote)
	if who.standby != "" {
		who.Tenant = cmp.Or(a.AssignedTenant(who.standby), who.Tenant)
	}
	return who.Caller
}

// Worker returns the UID of the worker's pod at a request's remote address, or "" if there is none.
func (a *Addresses) Worker(remote string) types.UID { return a.podAt(remote).worker }

func (a *Addresses) podAt(remote string) podCaller {
	ip, _, _ := net.SplitHostPort(remote)
	known, _ := a.callers.Load(ip)
	who, _ := known.(podCaller)
	return who
}
