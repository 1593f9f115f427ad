package lease

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// Releaser is the part of a [Lease] that a queue needs.
type Releaser interface{ Release() }

// Queue holds the calls of one function that wait for a lease of the type L. It has no lock of its own: the lock of
// its owner must be held for each of its methods. The zero value is empty.
type Queue[L Releaser] struct {
	waiters list.List
	last    uint64
}

// Waiter is one call in a queue.
type Waiter[L Releaser] struct {
	attempt Attempt
	queue   *Queue[L]
	element *list.Element
	// done is closed once lease or err is set.
	done  chan struct{}
	lease L
	err   error
}

// Len returns how many calls wait.
func (q *Queue[L]) Len() int { return q.waiters.Len() }

// Last returns the number of the call that joined last. Numbers only rise.
func (q *Queue[L]) Last() uint64 { return q.last }

// MaySkip reports whether a call may take a free slot without joining the queue.
func (q *Queue[L]) MaySkip(a Attempt) bool { return q.Len() == 0 || a.retried }

// Join adds a call at the back, or fails with [ErrQueueFull] if depth calls wait already. A call that is retried is
// always added, at the front.
func (q *Queue[L]) Join(a Attempt, depth int) (*Waiter[L], error) {
	if q.Len() >= depth && !a.retried {
		return nil, ErrQueueFull
	}
	q.last++
	a.number = q.last
	w := &Waiter[L]{attempt: a, queue: q, done: make(chan struct{})}
	if a.retried {
		w.element = q.waiters.PushFront(w)
	} else {
		w.element = q.waiters.PushBack(w)
	}
	return w, nil
}

// Grant gives the waiting calls, in order, the leases that take returns. It stops at the first call that gets none.
func (q *Queue[L]) Grant(take func(Attempt) (L, bool)) {
	for q.Len() > 0 {
		w := q.waiters.Front().Value.(*Waiter[L])
		granted, ok := take(w.attempt)
		if !ok {
			return
		}
		q.waiters.Remove(w.element)
		w.lease = granted
		close(w.done)
	}
}

// Refuse fails the waiting calls whose number is at most last.
func (q *Queue[L]) Refuse(last uint64, why error) {
	for element := q.waiters.Front(); element != nil; {
		w := element.Value.(*Waiter[L])
		element = element.Next()
		if w.attempt.number <= last {
			q.waiters.Remove(w.element)
			w.err = why
			close(w.done)
		}
	}
}

// Wait returns the call's lease, or the reason for its refusal. It gives up when ctx ends, or fails once
// timeout has passed since the call arrived. The caller must not hold owner, the lock of the queue's owner, which
// Wait takes in order to leave the queue.
func (w *Waiter[L]) Wait(ctx context.Context, owner sync.Locker, timeout time.Duration, m *Metrics) (L, error) {
	began := time.Now()
	m.queued.Inc()
	defer func() {
		m.queued.Dec()
		m.waited.Observe(time.Since(began).Seconds())
	}()
	var err error
	select {
	case <-w.done:
		return w.lease, w.err
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(timeout - began.Sub(w.attempt.arrived)):
		err = ErrTimeout
	}
	owner.Lock()
	w.queue.waiters.Remove(w.element)
	owner.Unlock()
	select {
	case <-w.done: // the call was granted a lease, or refused, before it could leave
		if w.err == nil {
			w.lease.Release()
		}
	default:
	}
	var none L
	return none, err
}

// Metrics count the waiting calls of all queues together.
type Metrics struct {
	queued prometheus.Gauge
	waited prometheus.Histogram
}

// NewMetrics returns metrics that are registered with reg.
func NewMetrics(reg prometheus.Registerer) *Metrics {
	with := promauto.With(reg)
	return &Metrics{
		queued: with.NewGauge(prometheus.GaugeOpts{
			Name: "tenon_queued_calls", Help: "Calls that wait for an instance.",
		}),
		waited: with.NewHistogram(prometheus.HistogramOpts{
			Name: "tenon_queue_wait_seconds", Help: "How long the calls that found no free instance waited.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 18),
		}),
	}
}
