package lease

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// ErrTimeout ends a wait that took too long.
var ErrTimeout = errors.New("no instance of the function became free in time")

// Releaser is what a call waits for.
type Releaser interface{ Release() }

// Line is a queue of calls C that each wait for an L. Its owner's lock guards it.
// The zero value is empty.
type Line[C any, L Releaser] struct{ places list.List }

// Place is one call's.
type Place[C any, L Releaser] struct {
	call    C
	line    *Line[C, L]
	element *list.Element
	// done is closed once lease or err is set.
	done  chan struct{}
	lease L
	err   error
}

// Len counts the calls.
func (l *Line[C, L]) Len() int { return l.places.Len() }

// Join adds a call, last or first.
func (l *Line[C, L]) Join(call C, first bool) *Place[C, L] {
	p := &Place[C, L]{call: call, line: l, done: make(chan struct{})}
	if p.element = l.places.PushBack(p); first {
		l.places.MoveToFront(p.element)
	}
	return p
}

// First returns the call whose turn it is. The line must not be empty.
func (l *Line[C, L]) First() C { return l.places.Front().Value.(*Place[C, L]).call }

// Grant ends that call's wait.
func (l *Line[C, L]) Grant(lease L) {
	p := l.places.Remove(l.places.Front()).(*Place[C, L])
	p.lease = lease
	close(p.done)
}

// Refuse ends the wait of the calls that match.
func (l *Line[C, L]) Refuse(matches func(C) bool, why error) {
	for element := l.places.Front(); element != nil; {
		p := element.Value.(*Place[C, L])
		if element = element.Next(); matches(p.call) {
			l.places.Remove(p.element)
			p.err = why
			close(p.done)
		}
	}
}

// Wait is called without the owner's lock, which it takes if it has to leave the line.
func (p *Place[C, L]) Wait(ctx context.Context, owner sync.Locker, timeout time.Duration, m *Metrics) (none L, err error) {
	began := time.Now()
	m.queued.Inc()
	defer func() {
		m.queued.Dec()
		m.waited.Observe(time.Since(began).Seconds())
	}()
	select {
	case <-p.done:
		return p.lease, p.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(timeout):
		err = ErrTimeout
	}
	owner.Lock()
	p.line.places.Remove(p.element)
	owner.Unlock()
	select {
	case <-p.done: // granted meanwhile
		if p.err == nil {
			p.lease.Release()
		}
	default:
	}
	return none, err
}

// Metrics count the calls of all lines.
type Metrics struct {
	queued prometheus.Gauge
	waited prometheus.Histogram
}

// NewMetrics registers them.
func NewMetrics(reg prometheus.Registerer) *Metrics {
	with := promauto.With(reg)
	return &Metrics{
		queued: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_queued_calls", Help: "Calls that wait for an instance."}),
		waited: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tenon_queue_wait_seconds", Help: "How long the calls that found no free instance waited.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 18),
		}),
	}
}
