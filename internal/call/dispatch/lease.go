package dispatch

import (
	"context"
	"errors"
	"net"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

const (
	// How long the reason for a broken call is waited for: where the runtime is known
	// to have ended, which only the kubelet may be able to explain, and where it is not.
	lostPatience, brokenPatience = 12 * time.Second, time.Second
	// maxLost is how many times a call may wait for a new instance and find it gone.
	maxLost = 10
)

// remoteLease implements [lease.Lease]. The instance has the last word on whether there is room.
type remoteLease struct {
	function *function
	instance *instance
	attempt  *attempt
	tenant   types.UID
	limit    int
	flags    byte
	memory   int64
	cold     bool
	// guarded is set for a runtime that takes code over HTTP.
	guarded        bool
	sent, answered bool
	// lost is set if the runtime ended during the call.
	lost bool
	// conn is the call's own, once it has been sent.
	conn *link.Conn
}

func (l *remoteLease) Function() *fissionv1.Function { return l.function.fn.Load() }

func (l *remoteLease) Tenant() types.UID { return l.tenant }

func (l *remoteLease) Memory() int64 { return l.memory }

// Cold can hold for one call in each router, if several waited for an instance that has room for all.
func (l *remoteLease) Cold() bool { return l.cold }

func (l *remoteLease) ColdStart() time.Duration {
	if !l.cold {
		return 0
	}
	return l.instance.startedIn
}

func (l *remoteLease) Send(r *upstream.Request, deadline time.Time) (*http.Response, *upstream.Exchange, error) {
	if l.guarded && specializes(r.HTTP.URL.Path) {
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
	l.sent, l.lost = !errors.Is(err, upstream.ErrNotSent), errors.Is(err, link.ErrLost)
	return response, exchange, err
}

// specializes reports whether a runtime could take a decoded path for the one that
// loads code. Their routers variously ignore case, a format, parameters and slashes.
func specializes(requested string) bool {
	segments := strings.FieldsFunc(strings.ToLower(requested), func(r rune) bool { return r == '/' || r == '\\' })
	for i, segment := range segments {
		segment, _, _ = strings.Cut(segment, ";")
		segments[i] = strings.TrimSpace(segment)
	}
	loads := func(from string) bool {
		rest, ok := strings.CutPrefix(from, "specialize")
		return ok && (rest == "" || strings.ContainsAny(rest[:1], "/.?#\x00"))
	}
	if slices.Contains(segments, "..") { // they do not agree on what that takes back
		return slices.ContainsFunc(segments, loads)
	}
	return loads(strings.TrimPrefix(path.Clean("/" + strings.Join(segments, "/"))[1:], "v2/"))
}

func (l *remoteLease) Retry(ctx context.Context, cause error) (lease.Lease, error) {
	f, a := l.function, l.attempt
	f.mu.Lock()
	f.refused(l.instance, cause)
	l.release()
	full := errors.Is(cause, link.ErrFull)
	if !full || f.queue.Len() > 0 {
		f.step()
	}
	f.mu.Unlock()
	if !full && a.number > 0 && l.flags&link.FlagOnce == 0 {
		if a.lost, a.number = a.lost+1, 0; a.lost == maxLost {
			return nil, &lease.Error{Public: "the function takes no calls", Detail: cause.Error()}
		}
	}
	a.retry = true
	return f.dispatcher.acquire(ctx, a)
}

func (l *remoteLease) Answered() {
	f := l.function
	f.mu.Lock()
	defer f.mu.Unlock()
	if !l.answered {
		l.instance.fullAt = time.Time{}
	}
	if l.freeSlot(); f.queue.Len() > 0 {
		f.step()
	}
}

func (l *remoteLease) freeSlot() {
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
	answered := l.answered
	if l.release(); !answered && f.queue.Len() > 0 {
		f.step()
	}
}

func (l *remoteLease) release() {
	l.freeSlot()
	l.instance.open--
	if l.flags&link.FlagOnce != 0 && !l.sent {
		l.instance.spent = false
	}
	l.function.markActive()
	l.function.dropIfDone(l.instance)
}

func (l *remoteLease) Discard() {
	if l.sent && l.conn != nil {
		l.conn.ReportHung()
	}
	l.function.locked(func() {
		l.instance.unusable = true
		l.function.markUrgent()
	})
}

func (l *remoteLease) Ending() *lease.Error {
	l.Answered() // other calls need not wait for the explanation
	patience := brokenPatience
	if l.lost {
		patience = lostPatience
	}
	select {
	case <-l.instance.ended:
		return l.instance.ending
	case <-time.After(patience):
		return nil
	}
}
