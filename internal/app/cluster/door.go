package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// door keeps a role that knows no tenants yet from answering 404, and has
// callers leave one that is stopping.
type door struct{ open, closing atomic.Bool }

func (d *door) before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !d.open.Load() {
			(&apierror.Error{Status: http.StatusServiceUnavailable, Message: "this replica is not ready; its /readyz says why", RetryAfter: time.Second}).Write(w)
			return
		}
		if d.closing.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// keepOpen has the role ready until ctx ends, and takes callers for a while longer.
func (d *door) keepOpen(ctx context.Context, p *process, delay time.Duration) {
	d.open.Store(true)
	p.ready.waitFor("")
	p.Log.Info("serving")

	<-ctx.Done()
	p.Log.Info("shutting down")
	p.ready.waitFor("shutting down")
	d.closing.Store(true)
	time.Sleep(delay) // nodes and load balancers learn of it one by one
}
