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
	// A router's watch can see a new function before the executor's does. The hub then offers the router's demand
	// again every offerPeriod, and refuses it after offerTimeout.
	offerPeriod  = 5 * time.Millisecond
	offerTimeout = 2 * time.Second
	// acceptPause keeps a listener that fails from spinning.
	acceptPause = 100 * time.Millisecond
)

// Executor receives the routers' demands.
type Executor interface {
	// Demand reports whether the executor knows the function.
	Demand(router string, d lease.Demand) bool
}

// Hub is the controller's end of the connections to the routers. It implements executor.Routers.
type Hub struct {
	// mu guards the fields below, and what each session has still to send.
	mu sync.Mutex
	// views and owners make up the snapshot that a router gets when it connects.
	views    map[types.UID]lease.View
	owners   map[string]podOwner
	sessions map[string]*session
	// accepted counts the connections, and so gives each session its ID.
	accepted int
}

// session is one router's connection.
type session struct {
	id   string
	wake signal

	// The hub's lock guards the next four fields. The first three are what is still to be sent.
	changedViews map[types.UID]lease.View
	pending      update
	unsentUse    uses
	// inFlight holds the router's last report of each tenant that has calls in flight.
	inFlight uses

	// mu guards the fields below.
	mu sync.Mutex
	// demands holds the router's last demand for each function in use.
	demands map[types.UID]lease.Demand
	// offered holds the time of the first offer, for each demand that the executor has not accepted yet.
	offered map[types.UID]time.Time
	retry   *time.Timer
}

// NewHub returns a hub that knows of no instance.
func NewHub() *Hub {
	return &Hub{views: map[types.UID]lease.View{}, owners: map[string]podOwner{}, sessions: map[string]*session{}}
}

// Publish sends a function's view to every router, also to those that connect later.
func (h *Hub) Publish(v lease.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(v.Instances) == 0 {
		delete(h.views, v.Function)
	} else {
		h.views[v.Function] = v
	}
	for _, s := range h.sessions {
		s.changedViews[v.Function] = v
		s.wake.notify()
	}
}

// PublishExit tells every router why an instance broke off its calls.
func (h *Hub) PublishExit(function types.UID, instance string, why *lease.Error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		s.pending.Exits = append(s.pending.Exits, exit{function, instance, why})
		s.wake.notify()
	}
}

// Refuse has one router fail the calls that were waiting when it sent d.
func (h *Hub) Refuse(router string, d lease.Demand, why error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.sessions[router]; s != nil {
		s.pending.Refusals = append(s.pending.Refusals, refusalOf(d, why))
		s.wake.notify()
	}
}

// Serve accepts routers' connections until ctx ends. The executor must have adopted its instances before Serve is
// called, because a router forgets the instances that its first update omits.
func (h *Hub) Serve(ctx context.Context, listener net.Listener, e Executor) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	for ctx.Err() == nil {
		if conn, err := listener.Accept(); err == nil {
			wg.Go(func() { h.serveConn(ctx, conn, e) })
		} else if ctx.Err() == nil {
			time.Sleep(acceptPause)
		}
	}
}

func (h *Hub) serveConn(ctx context.Context, conn net.Conn, e Executor) {
	s := &session{
		wake: newSignal(), inFlight: uses{},
		demands: map[types.UID]lease.Demand{}, offered: map[types.UID]time.Time{},
	}
	h.mu.Lock()
	h.accepted++
	s.id = strconv.Itoa(h.accepted)
	s.changedViews = maps.Clone(h.views)
	s.pending.Owners = slices.Collect(maps.Values(h.owners))
	h.sessions[s.id] = s
	h.mu.Unlock()

	_ = exchangeMessages(ctx, conn, s.wake, func(bool) update { return h.nextUpdate(s) }, func(r report) {
		h.relayUse(s, r.Uses)
		h.offer(s, e, r.Demands)
	})

	h.mu.Lock()
	delete(h.sessions, s.id)
	h.withdrawUseLocked(s)
	h.mu.Unlock()
	s.withdrawDemands(e)
}

// nextUpdate returns all that a session has still to send, and clears it.
func (h *Hub) nextUpdate(s *session) update {
	h.mu.Lock()
	defer h.mu.Unlock()
	u := s.pending
	u.Views = slices.Collect(maps.Values(s.changedViews))
	u.Uses = s.unsentUse.take()
	s.pending = update{}
	s.changedViews = map[types.UID]lease.View{}
	return u
}

// offer gives the executor a router's new demands, and the earlier ones that it has not accepted yet.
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
		known := e.Demand(s.id, d)
		if !known && d.Waiting > 0 {
			if time.Since(since) < offerTimeout {
				continue
			}
			h.Refuse(s.id, d, lease.ErrNotFound)
		}
		delete(s.offered, uid)
		if d.Calls+d.Waiting == 0 {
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

// withdrawDemands tells the executor that a router which has disconnected needs no instance.
func (s *session) withdrawDemands(e Executor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.offered)
	for _, d := range s.demands {
		e.Demand(s.id, lease.Demand{Namespace: d.Namespace, Name: d.Name, Function: d.Function})
	}
}
