// Package work runs a function for each key that needs attention, and retries it with backoff.
//
// A key is never worked on twice at once, and one that is added again meanwhile runs again afterwards. An idle key
// costs no goroutine and no timer. Keys that belong to a namespace are served round-robin by namespace, so one
// tenant's backlog delays no other tenant.
package work

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
)

const firstBackoff = 20 * time.Millisecond

// Options configure a Queue.
type Options struct {
	// Workers is the most keys worked on at once. With 0 there is no limit, so
	// that a slow key delays no other.
	Workers int
	// MaxBackoff caps the wait before a failed key is tried again. The default is 30 s.
	MaxBackoff time.Duration
	Log        *slog.Logger
}

// Queue collects keys from the start, and works on them while Run runs.
type Queue[K comparable] struct {
	opts  Options
	do    func(context.Context, K) error
	queue workqueue.TypedRateLimitingInterface[K]
}

// NewQueue returns a queue that calls do, and retries a key for which that fails.
func NewQueue[K comparable](opts Options, do func(context.Context, K) error) *Queue[K] {
	if opts.MaxBackoff == 0 {
		opts.MaxBackoff = 30 * time.Second
	}
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstBackoff, opts.MaxBackoff)
	order := &roundRobin[K]{keys: map[string][]K{}}
	fair := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Queue: order})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Queue: fair})
	config := workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying}
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(limiter, config)
	return &Queue[K]{opts: opts, do: do, queue: queue}
}

// Add asks for key to be worked on. It never blocks.
func (q *Queue[K]) Add(key K) { q.queue.Add(key) }

// AddAfter asks for key to be worked on after a delay.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) { q.queue.AddAfter(key, delay) }

// Backoff returns how long key waits if the work on it fails now.
func (q *Queue[K]) Backoff(key K) time.Duration {
	return min(firstBackoff<<min(q.queue.NumRequeues(key), 30), q.opts.MaxBackoff)
}

// Run works until ctx ends, and returns when no work is under way.
func (q *Queue[K]) Run(ctx context.Context) {
	defer context.AfterFunc(ctx, q.queue.ShutDown)()
	var wg sync.WaitGroup
	defer wg.Wait()
	for range q.opts.Workers {
		wg.Go(func() { q.each(ctx, func(key K) { q.work(ctx, key) }) })
	}
	if q.opts.Workers == 0 {
		q.each(ctx, func(key K) { wg.Go(func() { q.work(ctx, key) }) })
	}
	<-ctx.Done()
	q.queue.ShutDown()
}

func (q *Queue[K]) each(ctx context.Context, visit func(K)) {
	for {
		key, closed := q.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		visit(key)
	}
}

func (q *Queue[K]) work(ctx context.Context, key K) {
	defer q.queue.Done(key)
	if err := q.do(ctx, key); err != nil {
		q.opts.Log.Debug("will retry", "key", key, "error", err)
		q.queue.AddRateLimited(key)
		return
	}
	q.queue.Forget(key)
}
