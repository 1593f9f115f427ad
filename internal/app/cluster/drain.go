package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// trafficGate stands in front of the handlers of a router or a console. Until the role is ready it answers 503,
// where a role that knows no tenants yet would answer 404. While the role shuts down it closes each connection
// after its response, so that callers move to another replica.
type trafficGate struct{ open, draining atomic.Bool }

func (g *trafficGate) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.open.Load() {
			notReady := &apierror.Error{
				Status:     http.StatusServiceUnavailable,
				Message:    "this replica is not ready; its /readyz says why",
				RetryAfter: time.Second,
			}
			notReady.Write(w)
			return
		}
		if g.draining.Load() && r.Header.Get("Upgrade") == "" {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// serveUntilDone opens the gate and marks the role ready. Once ctx has ended it marks the role not ready, and
// returns after delay, during which requests are still served: nodes and load balancers learn of it one by one.
func (p *process) serveUntilDone(ctx context.Context, gate *trafficGate, delay time.Duration) {
	gate.open.Store(true)
	p.ready.setReady()
	p.Log.Info("serving")

	<-ctx.Done()
	p.Log.Info("shutting down")
	p.ready.setWaiting("shutting down")
	gate.draining.Store(true)
	time.Sleep(delay)
}
