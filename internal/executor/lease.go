package executor

import (
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/upstream"
)

// endingPatience is how long after its connections an instance may be seen to end.
const endingPatience = 500 * time.Millisecond

// Lease is room for one call in one instance. It must be released.
type Lease struct {
	// Function is shared, and must not be changed.
	Function *fissionv1.Function

	function *function
	instance *instance
	answered bool
}

// Conns returns the connections to the instance.
func (l *Lease) Conns() *upstream.Pool { return l.instance.conns }

// Answered frees the call's slot while its body still flows, so that streams
// and sockets share an instance. The instance stays until Release.
func (l *Lease) Answered() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	l.freeSlot()
}

func (l *Lease) freeSlot() {
	if !l.answered {
		l.answered = true
		if l.instance.calls--; l.function.queue.Len() > 0 {
			l.function.step()
		}
	}
}

// Release ends the call.
func (l *Lease) Release() {
	f, i, now := l.function, l.instance, time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	i.open--
	i.lastUsed = now
	l.freeSlot()
	if f.pool != nil {
		f.pool.touch(now)
	}
	switch {
	case i.open > 0:
	case i.retired:
		go i.Stop()
	case len(i.revision.ready) > f.spec.retain:
		f.reapBy(now.Add(f.spec.idle))
	}
}

// Discard gives the instance no more calls, and stops it once those it has are over.
func (l *Lease) Discard() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retire(l.instance)
	f.step()
}

// Ending returns why the instance is gone, or nil if it still runs.
func (l *Lease) Ending() *Error {
	select {
	case <-l.instance.Done():
		return l.instance.Ending()
	case <-time.After(endingPatience):
		return nil
	}
}
