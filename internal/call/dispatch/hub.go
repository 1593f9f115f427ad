package dispatch

import (
	"context"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
)

const (
	// A router can see a function before the executor does. Its demand is offered
	// again every offerPeriod, and refused after offerPatience.
	offerPeriod   = 5 * time.Millisecond
	offerPatience = 2 * time.Second
	acceptPause   = 100 * time.Millisecond
)

// Executor takes the routers' demands.
type Executor interface {
	Demand(router string, d lease.Demand) bool
}

// Hub is the controller's end. It implements [executor.Routers].
type Hub struct {
	mu       sync.Mutex
	views    map[types.UID]lease.View
	claims   map[string]claim
	sessions map[string]*session
	accepted int
}

// session is one router's connection.
type session struct {
	id   string
	wake bell
	// What is still to be sent, under the hub's lock.
	changed   map[types.UID]lease.View
	pending   news
	unsentUse uses
	// inFlight holds the router's last report of each tenant with calls in flight, under the hub's lock.
	inFlight uses

	// mu guards the demands that stand, and those of them that the executor has not taken.
	mu      sync.Mutex
	demands map[types.UID]lease.Demand
	offered map[types.UID]time.Time
	retry   *time.Timer
}

// NewHub returns a hub that knows of no instance.
func NewHub() *Hub {
	return &Hub{views: map[types.UID]lease.View{}, claims: map[string]claim{}, sessions: map[string]*session{}}
}

// Show implements [executor.Routers].
func (h *Hub) Show(v lease.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.views[v.Function] = v; len(v.Instances) == 0 {
		delete(h.views, v.Function)
	}
	for _, s := range h.sessions {
		s.changed[v.Function] = v
		s.wake.ring()
	}
}

// Ended implements [executor.Routers].
func (h *Hub) Ended(function types.UID, instance string, why *lease.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		s.pending.Endings = append(s.pending.Endings, ending{function, instance, why})
		s.wake.ring()
	}
}

// Refuse implements [executor.Routers].
func (h *Hub) Refuse(router string, d lease.Demand, why error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.sessions[router]; s != nil {
		s.pending.Refusals = append(s.pending.Refusals, refusalOf(d, why))
		s.wake.ring()
	}
}

// Serve takes routers' connections until ctx ends. The executor must have adopted
// its instances by then, since a router forgets those that it is not told of.
func (h *Hub) Serve(ctx context.Context, listener net.Listener, e Executor) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for ctx.Err() == nil {
		if conn, err := listener.Accept(); err == nil {
			wg.Go(func() { h.serve(ctx, conn, e) })
		} else if ctx.Err() == nil {
			time.Sleep(acceptPause)
		}
	}
}

func (h *Hub) serve(ctx context.Context, conn net.Conn, e Executor) {
	s := &session{wake: newBell(), demands: map[types.UID]lease.Demand{}, offered: map[types.UID]time.Time{}}
	s.inFlight = uses{}
	h.mu.Lock()
	h.accepted++
	s.id, s.changed = strconv.Itoa(h.accepted), maps.Clone(h.views)
	s.pending.Claims = slices.Collect(maps.Values(h.claims))
	h.sessions[s.id] = s
	h.mu.Unlock()

	_ = converse(ctx, conn, s.wake, func(bool) news { return h.takeNews(s) }, func(r report) {
		h.relayUse(s, r.Uses)
		h.offer(s, e, r.Demands)
	})

	h.mu.Lock()
	delete(h.sessions, s.id)
	h.withdrawUseLocked(s)
	h.mu.Unlock()
	s.withdraw(e)
}

func (h *Hub) takeNews(s *session) news {
	h.mu.Lock()
	defer h.mu.Unlock()
	n := s.pending
	n.Views, s.pending = slices.Collect(maps.Values(s.changed)), news{}
	s.changed = map[types.UID]lease.View{}
	n.Uses = s.unsentUse.take()
	return n
}

// offer gives the executor the new demands, and those that it has not taken before.
func (h *Hub) offer(s *session, e Executor, demands []lease.Demand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range demands {
		s.demands[d.Function] = d
		if _, ok := s.offered[d.Function]; !ok {
			s.offered[d.Function] = time.Now()
		}
	}
	for uid, since := range s.offered {
		d := s.demands[uid]
		if !e.Demand(s.id, d) && d.Waiting > 0 {
			if time.Since(since) < offerPatience {
				continue
			}
			h.Refuse(s.id, d, lease.ErrNotFound)
		}
		if delete(s.offered, uid); d.Calls+d.Waiting == 0 {
			delete(s.demands, uid)
		}
	}
	if s.retry != nil {
		s.retry.Stop()
	}
	if len(s.offered) > 0 {
		s.retry = time.AfterFunc(offerPeriod, func() { h.offer(s, e, nil) })
	}
}

func (s *session) withdraw(e Executor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.offered)
	for _, d := range s.demands {
		e.Demand(s.id, lease.Demand{Namespace: d.Namespace, Name: d.Name, Function: d.Function})
	}
}
