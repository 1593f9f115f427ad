package dispatch

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// How long a call that was broken off waits for the controller to say why.
const (
	// exitedTimeout applies if the runtime is known to have exited. It is long, because the reason may have to come
	// from the kubelet.
	exitedTimeout = 12 * time.Second
	// brokenTimeout applies otherwise.
	brokenTimeout = time.Second
)

// remoteLease implements [lease.Lease] for an instance that several routers use. The slot is only this router's
// guess: the instance's agent counts the calls of all routers, and refuses the call if the instance is full.
type remoteLease struct {
	function *function
	instance *instance
	attempt  lease.Attempt
	cold     bool
	// flags are those that the agent is sent with the call.
	flags byte

	// These are copied from the view, so that they can be read without the function's lock.
	tenant      types.UID
	limit       int
	memory      int64
	specializes bool

	sent, answered bool
	// runtimeExited is set if the agent has said that the runtime exited during the call.
	runtimeExited bool
	// conn is the connection on which the call was sent.
	conn *link.Conn
}

func (l *remoteLease) Function() *fissionv1.Function { return l.function.called.Load().fn }

func (l *remoteLease) Tenant() types.UID { return l.tenant }

func (l *remoteLease) Memory() int64 { return l.memory }

// Cold can be true for one call in each router, if several routers waited for an instance that has slots for all.
func (l *remoteLease) Cold() bool { return l.cold }

func (l *remoteLease) ColdStart() time.Duration {
	if !l.cold {
		return 0
	}
	return l.instance.startedIn
}

func (l *remoteLease) Send(r *upstream.Request, deadline time.Time) (*http.Response, *upstream.Exchange, error) {
	if l.specializes && isSpecializePath(r.HTTP.URL.Path) {
		return nil, nil, lease.ErrNotFound
	}
	flags := l.flags
	if r.HTTP.Method == http.MethodHead {
		flags |= link.FlagHead
	}
	if r.Stream != nil {
		flags |= link.FlagAsk
	}
	r.Preface = func(conn net.Conn) error {
		l.conn = conn.(*link.Conn)
		return l.conn.Begin(l.limit, flags)
	}
	response, exchange, err := l.instance.conns.Send(r, deadline)
	l.sent = !errors.Is(err, upstream.ErrNotSent)
	l.runtimeExited = errors.Is(err, link.ErrLost)
	return response, exchange, err
}

func (l *remoteLease) Retry(ctx context.Context, cause error) (lease.Lease, error) {
	f := l.function
	full := errors.Is(cause, link.ErrFull)
	f.mu.Lock()
	f.recordRefusalLocked(l.instance, cause)
	l.releaseLocked()
	if !full || f.queue.Len() > 0 {
		f.reconcileLocked()
	}
	f.mu.Unlock()

	// Other routers can fill an instance, or use up a onceOnly one, and the view can list an instance that has been
	// closed since. So only an instance that the call has waited for is known to be broken.
	lost := !full && !l.onceOnly() && l.attempt.Waited()
	if err := l.attempt.Retry(cause, lost); err != nil {
		return nil, err
	}
	return f.dispatcher.acquire(ctx, f.called.Load().name, l.attempt)
}

func (l *remoteLease) onceOnly() bool { return l.flags&link.FlagOnce != 0 }

func (l *remoteLease) Answered() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	if !l.answered {
		l.instance.fullAt = time.Time{}
	}
	l.freeSlotLocked()
	if f.queue.Len() > 0 {
		f.reconcileLocked()
	}
}

func (l *remoteLease) freeSlotLocked() {
	if !l.answered {
		l.answered = true
		l.instance.calls--
		l.function.calls--
	}
}

func (l *remoteLease) Release() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	heldSlot := !l.answered
	l.releaseLocked()
	if heldSlot && f.queue.Len() > 0 {
		f.reconcileLocked()
	}
}

func (l *remoteLease) releaseLocked() {
	l.freeSlotLocked()
	l.instance.open--
	if l.onceOnly() && !l.sent {
		l.instance.spent = false
	}
	l.function.markActiveLocked()
	if l.instance.dropped {
		l.function.dropLocked(l.instance)
	}
}

// Discard also tells the instance's agent, which closes the instance to every router even if no controller runs.
func (l *remoteLease) Discard() {
	if l.sent && l.conn != nil {
		l.conn.ReportHung()
	}
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	l.instance.discarded = true
	f.markUrgentLocked()
}

func (l *remoteLease) ExitReason() *lease.Error {
	l.Answered() // frees the slot, so that other calls need not wait for the explanation
	timeout := brokenTimeout
	if l.runtimeExited {
		timeout = exitedTimeout
	}
	select {
	case <-l.instance.exited:
		return l.instance.exitReason
	case <-time.After(timeout):
		return nil
	}
}
