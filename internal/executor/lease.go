package executor

import (
	"context"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
)

const (
	// endingPatience is how long after its connections an instance may be seen to end.
	endingPatience = 500 * time.Millisecond
	// maxUnsent is how many instances a request may find gone before it was sent.
	maxUnsent = 10
)

// localLease is in a Local instance.
type localLease struct {
	fn       *fissionv1.Function
	function *function
	instance *instance
	memory   int64
	cold     bool
	answered bool
	// unsent counts the leases before it.
	unsent int
}

func (l *localLease) Function() *fissionv1.Function { return l.fn }

func (l *localLease) Tenant() types.UID { return l.function.tenant.tenant.UID }

func (l *localLease) Memory() int64 { return l.memory }

func (l *localLease) Cold() bool { return l.cold }

func (l *localLease) ColdStart() time.Duration {
	if !l.cold {
		return 0
	}
	return l.instance.startedIn
}

func (l *localLease) Send(r *upstream.Request, deadline time.Time) (*http.Response, *upstream.Exchange, error) {
	return l.instance.conns.Send(r, deadline)
}

func (l *localLease) Retry(ctx context.Context, cause error) (lease.Lease, error) {
	l.Discard()
	ending := l.Ending() // so that a crash is recorded as one, and not as a stop
	l.Release()
	if l.unsent+1 == maxUnsent {
		if ending == nil {
			ending = &lease.Error{Public: "the function takes no calls", Detail: cause.Error()}
		}
		return nil, ending
	}
	next, err := l.function.acquire(ctx)
	if err != nil {
		return nil, err
	}
	next.unsent = l.unsent + 1
	return next, nil
}

func (l *localLease) Answered() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	l.freeSlot()
}

func (l *localLease) freeSlot() {
	if !l.answered {
		l.answered = true
		if l.instance.calls--; l.function.queue.Len() > 0 {
			l.function.step()
		}
	}
}

func (l *localLease) Release() {
	f, i, now := l.function, l.instance, time.Now()
	f.mu.Lock()
	defer f.mu.Unlock()
	i.open--
	i.lastUsed = now
	f.wake(now)
	l.freeSlot()
	if f.pool != nil {
		f.pool.touch(now)
	}
	switch {
	case i.open > 0:
	case i.retired:
		f.shutDownIdle(i)
	case len(i.revision.ready) > f.spec.retain:
		f.reapBy(now.Add(f.spec.idle))
	}
}

func (l *localLease) Discard() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	f.retire(l.instance)
	f.step()
}

func (l *localLease) Ending() *lease.Error {
	select {
	case <-l.instance.Done():
		return l.instance.Ending()
	case <-time.After(endingPatience):
		return nil
	}
}
