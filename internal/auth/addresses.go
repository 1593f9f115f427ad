package auth

import (
	"net"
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
	// holders has a *holder for each IP address.
	holders sync.Map

	mu   sync.Mutex
	pods map[podKey]*holder
}

type podKey struct {
	from Pods
	name types.NamespacedName
}

type holder struct {
	pod    *corev1.Pod
	caller Caller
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
	old := a.pods[key]
	delete(a.pods, key)
	// A pod that has ended has given its address back, and one on the host's network has none of its own.
	if pod != nil && !pod.Spec.HostNetwork && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		h := &holder{pod, caller}
		if a.pods == nil {
			a.pods = map[podKey]*holder{}
		}
		a.pods[key] = h
		for _, ip := range pod.Status.PodIPs {
			// Of two that show one address, the older is yet to be reported as ended.
			if other, ok := a.holders.Load(ip.IP); !ok || !pod.CreationTimestamp.Before(&other.(*holder).pod.CreationTimestamp) {
				a.holders.Store(ip.IP, h)
			}
		}
	}
	if old != nil {
		for _, ip := range old.pod.Status.PodIPs {
			a.holders.CompareAndDelete(ip.IP, old)
		}
	}
}

// Of returns who is at a request's remote address.
func (a *Addresses) Of(remote string) Caller {
	ip, _, _ := net.SplitHostPort(remote)
	if h, ok := a.holders.Load(ip); ok {
		return h.(*holder).caller
	}
	return Caller{}
}
