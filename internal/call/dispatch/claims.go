package dispatch

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// claimPatience is how far the news of a claim may be behind the first call that the pod's code makes.
const claimPatience = 2 * time.Second

// claim says whose a standby pod is. With no namespace, the pod is gone.
type claim struct {
	// Pod is its UID, and UID the namespace's.
	Pod       string
	Namespace string    `json:",omitempty"`
	UID       types.UID `json:",omitempty"`
}

// Claim tells the routers that a standby pod is a tenant's.
func (h *Hub) Claim(pod, namespace string, uid types.UID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := claim{pod, namespace, uid}
	if h.claims[pod] = c; namespace == "" {
		delete(h.claims, pod)
	}
	for _, s := range h.sessions {
		s.pending.Claims = append(s.pending.Claims, c)
		s.wake.ring()
	}
}

// Release tells them that it is gone.
func (h *Hub) Release(pod string) { h.Claim(pod, "", "") }

// claims are those that a router has heard of.
type claims struct {
	// byPod holds a claim for each pod's UID.
	byPod sync.Map

	mu sync.Mutex
	// heard, if it is set, is closed by the next news.
	heard chan struct{}
}

// take applies news. With complete, a pod that it does not name is nobody's.
func (c *claims) take(news []claim, complete bool) {
	if len(news) == 0 && !complete {
		return
	}
	named := map[string]bool{}
	for _, n := range news {
		if named[n.Pod] = true; n.Namespace == "" {
			c.byPod.Delete(n.Pod)
		} else {
			c.byPod.Store(n.Pod, n)
		}
	}
	if complete {
		for pod := range c.byPod.Range {
			if !named[pod.(string)] {
				c.byPod.Delete(pod)
			}
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heard != nil {
		close(c.heard)
		c.heard = nil
	}
}

func (c *claims) next() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.heard == nil {
		c.heard = make(chan struct{})
	}
	return c.heard
}

// Claimant returns the name and UID of the namespace that a standby pod runs a function of, or
// blanks. The controller does not wait for the routers before it loads the code, so this waits a little.
func (d *Dispatcher) Claimant(pod types.UID) (namespace string, uid types.UID) {
	var heard <-chan struct{}
	var limit <-chan time.Time
	for {
		if known, ok := d.claims.byPod.Load(string(pod)); ok {
			return known.(claim).Namespace, known.(claim).UID
		}
		if heard == nil { // and then it looks once more, so that no news falls between
			heard = d.claims.next()
			continue
		}
		if limit == nil {
			limit = time.After(claimPatience)
		}
		select {
		case <-heard:
			heard = nil
		case <-limit:
			return "", ""
		}
	}
}
