package dispatch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// UsePeriod is how often a router tells the others what its tenants have used.
const UsePeriod = 100 * time.Millisecond

// Use is a tenant's use of the limits that hold for all routers together.
// A router reports its own use, and receives the sum of the other routers'.
type Use struct {
	Namespace string
	Tenant    types.UID
	// Spent is how much of the rate limit has been used up since the last message. With a limit of 10 calls a second,
	// each call spends 100 ms.
	Spent time.Duration `json:",omitempty"`
	// InFlight counts the calls in flight. It holds until the next message about the tenant.
	InFlight int64 `json:",omitempty"`
}

// Limiter holds tenants to their plans in one router.
type Limiter interface {
	// TakeUse returns the use of each tenant that has had a call in flight since the last TakeUse.
	TakeUse() []Use
	// AddPeerUse counts what the other routers have admitted.
	AddPeerUse(Use)
	// ForgetPeers drops the other routers' counts of calls in flight, which go stale without a connection.
	ForgetPeers()
}

// uses holds a Use for each tenant, by the tenant's UID.
type uses map[types.UID]Use

// add sums Spent, and replaces InFlight.
func (u *uses) add(use Use) {
	if *u == nil {
		*u = uses{}
	}
	use.Spent += (*u)[use.Tenant].Spent
	(*u)[use.Tenant] = use
}

func (u *uses) take() []Use {
	all := slices.Collect(maps.Values(*u))
	*u = nil
	return all
}

// shareUse queues the router's use for the hub every UsePeriod, until stop is called.
func (d *Dispatcher) shareUse(ctx context.Context) (stop func()) {
	if d.opts.Limiter == nil {
		return func() {}
	}
	// The use from the time without a connection is dropped. If the other routers were charged all of it at once, they
	// would refuse the tenant's calls for as long as the connection was down.
	d.opts.Limiter.TakeUse()
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() {
		ticks := time.NewTicker(UsePeriod)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				d.queueUse(d.opts.Limiter.TakeUse())
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
		d.takeUnsentUse()
		d.opts.Limiter.ForgetPeers()
	}
}

func (d *Dispatcher) queueUse(all []Use) {
	d.useMu.Lock()
	defer d.useMu.Unlock()
	for _, use := range all {
		d.unsentUse.add(use)
		d.wake.notify()
	}
}

func (d *Dispatcher) takeUnsentUse() []Use {
	d.useMu.Lock()
	defer d.useMu.Unlock()
	return d.unsentUse.take()
}

// relayUse passes one router's use on to the others.
func (h *Hub) relayUse(from *session, all []Use) {
	if len(all) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, use := range all {
		h.relayUseLocked(from, use)
	}
}

func (h *Hub) relayUseLocked(from *session, use Use) {
	from.inFlight[use.Tenant] = use
	if use.InFlight == 0 {
		delete(from.inFlight, use.Tenant)
	}
	var total int64
	for _, s := range h.sessions {
		total += s.inFlight[use.Tenant].InFlight
	}
	for _, s := range h.sessions {
		if s != from {
			use.InFlight = total - s.inFlight[use.Tenant].InFlight
			s.unsentUse.add(use)
			s.wake.notify()
		}
	}
}

// withdrawUseLocked tells the other routers that a router which has gone has no call in flight.
func (h *Hub) withdrawUseLocked(gone *session) {
	for _, use := range gone.inFlight {
		h.relayUseLocked(gone, Use{Namespace: use.Namespace, Tenant: use.Tenant})
	}
}
