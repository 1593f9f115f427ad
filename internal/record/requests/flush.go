package requests

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	flushPeriod = time.Second
	// functionsPerFlush bounds what storing costs the router and the disk, which syncs each write. If more functions
	// than this are being called, each is stored less often.
	functionsPerFlush = 20
	// tenantMemory is how long the recorder remembers when a tenant had its turn.
	tenantMemory = time.Minute
	// stopTimeout is how long Run tries to store the last calls.
	stopTimeout = 2 * time.Second
)

// Run stores what is recorded until ctx ends, and then the rest.
func (r *Recorder) Run(ctx context.Context) {
	for lifecycle.Sleep(ctx, flushPeriod) {
		if err := r.flush(ctx, functionsPerFlush); err != nil && ctx.Err() == nil {
			r.warnings.Do(func() { r.log.Warn("the storage of requests is away", "error", err) })
		}
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	if err := r.flush(last, math.MaxInt); err != nil {
		r.log.Warn("stopping with requests that could not be stored", "error", err)
	}
}

// turn is a tenant that has functions to store.
type turn struct {
	tenant *tenantCalls
	// functions is how many were waiting when the flush began. One that is called again waits for the next flush.
	functions int
}

// flush stores the calls of up to limit functions. The tenants take turns, one function at a time, so a tenant with
// many busy functions delays mostly its own. It stops at the first failure.
func (r *Recorder) flush(ctx context.Context, limit int) error {
	turns := r.waiting()
	for ; limit > 0 && len(turns) > 0; limit-- {
		next := turns[0]
		turns = turns[1:]
		next.tenant.servedAt = time.Now()
		if err := r.storeNext(ctx, next.tenant); err != nil {
			return err
		}
		if next.functions > 1 {
			turns = append(turns, turn{next.tenant, next.functions - 1})
		}
	}
	return nil
}

// waiting returns the tenants that have something to store, first those whose last turn is longest ago. It removes the
// tenants that have gone idle.
func (r *Recorder) waiting() (turns []turn) {
	r.tenants.Range(func(_, found any) bool {
		t := found.(*tenantCalls)
		t.mu.Lock()
		defer t.mu.Unlock()
		functions := len(t.queue)
		if t.writing != nil {
			functions++
		}
		if functions > 0 {
			turns = append(turns, turn{t, functions})
		} else if time.Since(t.servedAt) > tenantMemory {
			t.functions = nil
			r.tenants.Delete(t.uid)
		}
		return true
	})
	slices.SortFunc(turns, func(a, b turn) int { return a.tenant.servedAt.Compare(b.tenant.servedAt) })
	return turns
}

// storeNext stores the calls of a tenant's function that has waited longest. After a failure, the next attempt goes on
// with the part that has failed.
func (r *Recorder) storeNext(ctx context.Context, t *tenantCalls) error {
	if t.writing == nil {
		r.lastWrite.Number++
		t.writing = t.take()
		t.writing.id = r.lastWrite
	}
	f := t.writing
	if f.minutes != nil {
		if err := r.store.addMinutes(ctx, f.key, f.id, f.minutes); err != nil {
			return err
		}
		f.minutes = nil
	}
	for c := range classes {
		calls := &f.samples[c]
		if calls.empty() {
			continue
		}
		if err := r.store.appendBatch(ctx, f.key, c, f.id, calls); err != nil {
			return err
		}
		r.release(t, c, len(calls.entries))
		*calls = sample{}
	}
	t.writing = nil
	return nil
}

// take removes the first function from the queue, which must not be empty.
func (t *tenantCalls) take() *functionCalls {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := t.queue[0]
	t.queue = slices.Delete(t.queue, 0, 1)
	delete(t.functions, f.key.Function)
	return f
}

// release gives back the space of entries that have been stored.
func (r *Recorder) release(t *tenantCalls, c class, entries int) {
	r.entries.Add(int64(-entries))
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries[c] -= entries
}
