package dispatch

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// ownerTimeout is how long a router waits to learn who owns a standby pod that has made a call.
const ownerTimeout = 2 * time.Second

// podOwner says which tenant a standby pod has been assigned to. A blank Namespace means that the pod is gone.
type podOwner struct {
	// Pod is the pod's UID.
	Pod       string
	Namespace string `json:",omitempty"`
	// UID is the namespace's.
	UID types.UID `json:",omitempty"`
}

// AssignPod tells the routers that the standby pod with the UID pod now belongs to a tenant.
func (h *Hub) AssignPod(pod, namespace string, uid types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	owner := podOwner{pod, namespace, uid}
	if namespace == "" {
		delete(h.owners, pod)
	} else {
		h.owners[pod] = owner
	}
	for _, s := range h.sessions {
		s.pending.Owners = append(s.pending.Owners, owner)
		s.wake.notify()
	}
}

// ReleasePod tells the routers that a standby pod is gone.
func (h *Hub) ReleasePod(pod string) { h.AssignPod(pod, "", "") }

// podOwners is a router's record of which tenant owns each standby pod.
type podOwners struct {
	// byPod maps a pod's UID, as a string, to its podOwner.
	byPod sync.Map

	// mu guards updated, which is closed by the next update. It is nil while nobody waits for one.
	mu      sync.Mutex
	updated chan struct{}
}

// apply merges an update from the controller. A snapshot also clears the pods that it omits.
func (o *podOwners) apply(owners []podOwner, snapshot bool) {
	if len(owners) == 0 && !snapshot {
		return
	}
	named := map[string]bool{}
	for _, owner := range owners {
		named[owner.Pod] = true
		if owner.Namespace == "" {
			o.byPod.Delete(owner.Pod)
		} else {
			o.byPod.Store(owner.Pod, owner)
		}
	}
	if snapshot {
		for pod := range o.byPod.Range {
			if !named[pod.(string)] {
				o.byPod.Delete(pod)
			}
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.updated != nil {
		close(o.updated)
		o.updated = nil
	}
}

// nextUpdate returns a channel that the next update closes.
func (o *podOwners) nextUpdate() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.updated == nil {
		o.updated = make(chan struct{})
	}
	return o.updated
}

// PodOwner returns the name and UID of the namespace that owns a standby pod, or blanks if none does.
//
// The controller loads a function into the pod without waiting for the routers, so the function's first call to a
// router can overtake the update that names the owner. For an unknown pod, this therefore waits up to ownerTimeout.
func (d *Dispatcher) PodOwner(pod types.UID) (namespace string, uid types.UID) {
	var updated <-chan struct{}
	var timeout <-chan time.Time
	for {
		if known, ok := d.owners.byPod.Load(string(pod)); ok {
			owner := known.(podOwner)
			return owner.Namespace, owner.UID
		}
		if updated == nil {
			// Subscribe and then look again, so that no update falls between the look and the wait.
			updated = d.owners.nextUpdate()
			continue
		}
		if timeout == nil {
			timeout = time.After(ownerTimeout)
		}
		select {
		case <-updated:
			updated = nil
		case <-timeout:
			return "", ""
		}
	}
}
