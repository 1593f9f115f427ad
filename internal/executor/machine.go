package executor

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/upstream"
)

// reclaimPeriod is how often a start looks for an idle instance on a full machine.
const reclaimPeriod = 100 * time.Millisecond

// instance is an Instance, and what the executor knows of it.
type instance struct {
	Instance
	// One of these is set: conns for a Local instance, shared for a Shared one.
	conns  *upstream.Pool
	shared Shared
	// life ends when the instance takes no more calls.
	life context.Context
	// drainTime is how long a Shared instance's calls may go on after that, for its owner.
	owner     atomic.Pointer[function]
	drainTime atomic.Int64

	// The rest belongs to the function that the instance is loaded with, under its lock.
	revision *revision
	// calls counts those that have no answer yet; open counts their bodies too.
	calls, open        int
	admitted, lastUsed time.Time
	// longestCall is the longest timeout that a call was given, or 0 before the first.
	longestCall time.Duration
	retired     bool
	// probed is set while a Shared instance is asked whether it is idle.
	probed bool
}

// keeper is the pool or function that has an instance.
type keeper interface {
	// idleSince reports whether i could be given up, and since when.
	idleSince(i *instance) (time.Time, bool)
	// giveUp stops i if it is still idle.
	giveUp(i *instance)
}

// machine bounds how many instances there are, and how many start at once.
// Only cold starts come here.
type machine struct {
	backend Backend
	metrics *metrics
	slots   chan struct{}
	starts  chan struct{}

	mu      sync.Mutex
	keepers map[*instance]keeper
}

func newMachine(backend Backend, size, starts int, metrics *metrics) *machine {
	return &machine{
		backend: backend, metrics: metrics, keepers: map[*instance]keeper{},
		slots: make(chan struct{}, size), starts: make(chan struct{}, starts),
	}
}

// roomForSpares keeps pools to half the machine, and leaves the rest to instances that have work.
func (m *machine) roomForSpares() bool { return 2*len(m.slots) <= cap(m.slots) }

// start returns a generic instance. It asks wanted before it displaces another,
// and after each wait, and gives up with ErrNoRoom once that is false.
func (m *machine) start(ctx context.Context, t *tenantState, template Template, wanted func() bool, delayed func(*Error)) (*instance, error) {
	if err := t.tenant.Guards.Wait(ctx); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrTenant, err)
	}
	if err := m.reserve(ctx, wanted); err != nil {
		return nil, err
	}
	started, err := m.launch(ctx, t, template, wanted, delayed)
	if err != nil {
		<-m.slots
		return nil, err
	}
	return m.track(t, started), nil
}

// track follows an instance that has a slot, until it is gone.
func (m *machine) track(t *tenantState, started Instance) *instance {
	life, end := context.WithCancel(context.Background())
	i := &instance{Instance: started, life: life}
	if i.shared, _ = started.(Shared); i.shared == nil {
		i.conns = upstream.NewPool(started.(Local).Dial)
	}
	m.metrics.instances.Inc()
	t.busy.Go(func() {
		select {
		case <-i.Done():
			end()
			i.drain(t.life)
		case <-t.life.Done():
		}
		i.Stop()
		if i.conns != nil {
			i.conns.Close()
		}
		end()
		m.assign(i, nil)
		m.metrics.instances.Dec()
		<-m.slots
	})
	return i
}

func (i *instance) drain(ctx context.Context) {
	if i.shared != nil {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(i.drainTime.Load()))
		defer cancel()
		if ending := i.shared.Drain(ctx); ending != nil && i.Ending() == nil {
			if f := i.owner.Load(); f != nil {
				f.crashed(i, ending)
			}
		}
	}
}

func (m *machine) launch(ctx context.Context, t *tenantState, template Template, wanted func() bool, delayed func(*Error)) (Instance, error) {
	select {
	case m.starts <- struct{}{}:
		defer func() { <-m.starts }()
		if wanted() {
			return m.backend.Start(ctx, t.tenant, template, delayed)
		}
	case <-ctx.Done():
	}
	return nil, ErrNoRoom
}

func (m *machine) tryReserve() bool {
	select {
	case m.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (m *machine) reserve(ctx context.Context, wanted func() bool) error {
	for wanted() {
		if m.tryReserve() {
			return nil
		}
		m.reclaim()
		select {
		case m.slots <- struct{}{}:
			return nil
		case <-time.After(reclaimPeriod):
		case <-ctx.Done():
			return ErrNoRoom
		}
	}
	return ErrNoRoom
}

// assign records who has i, or that nobody has.
func (m *machine) assign(i *instance, k keeper) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if k == nil || i.life.Err() != nil {
		delete(m.keepers, i)
	} else {
		m.keepers[i] = k
	}
}

// reclaim stops the instance that has been idle the longest, if there is one.
func (m *machine) reclaim() {
	type kept struct {
		instance *instance
		keeper   keeper
	}
	m.mu.Lock()
	all := make([]kept, 0, len(m.keepers))
	for i, k := range m.keepers {
		all = append(all, kept{i, k})
	}
	m.mu.Unlock()

	var oldest kept
	oldestSince := time.Now()
	for _, k := range all {
		if since, ok := k.keeper.idleSince(k.instance); ok && since.Before(oldestSince) {
			oldest, oldestSince = k, since
		}
	}
	if oldest.keeper != nil {
		oldest.keeper.giveUp(oldest.instance)
	}
}
