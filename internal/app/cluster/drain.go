package cluster

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

const (
	// quietPeriod is how long no request must have come before a role that shuts down closes its port.
	quietPeriod = time.Second
	// maxDelays is how many times its delay a role waits for that at most. The chart's grace periods allow for it.
	maxDelays = 4
)

// trafficGate stands in front of the handlers of a router or a console. Until the role is ready it answers 503,
// where a role that knows no tenants yet would answer 404. While the role shuts down it closes each connection
// after its response, so that callers move to another replica.
type trafficGate struct {
	open, draining atomic.Bool
	// lastRequest is when the last request came while draining, in Unix nanoseconds.
	lastRequest atomic.Int64
}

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
		if g.draining.Load() {
			g.lastRequest.Store(time.Now().UnixNano())
			if r.Header.Get("Upgrade") == "" {
				w.Header().Set("Connection", "close")
			}
		}
		next.ServeHTTP(w, r)
	})
}

// awaitQuiet returns once no request has come for quietPeriod, or at the deadline.
func (g *trafficGate) awaitQuiet(deadline time.Time) {
	for {
		quietAt := time.Unix(0, g.lastRequest.Load()).Add(quietPeriod)
		wait := min(time.Until(quietAt), time.Until(deadline))
		if wait <= 0 {
			return
		}
		time.Sleep(wait)
	}
}

// serveUntilDone opens the gate and marks the role ready. Once ctx has ended it marks the role not ready, and
// returns after delay, during which requests are still served: nodes and load balancers learn of it one by one. If
// requests still come by then, one of those is late, and the role serves on until they stop.
func (p *process) serveUntilDone(ctx context.Context, gate *trafficGate, delay time.Duration) {
	gate.open.Store(true)
	p.ready.setReady()
	p.Log.Info("serving")

	<-ctx.Done()
	p.Log.Info("shutting down")
	p.ready.setWaiting("shutting down")
	gate.draining.Store(true)
	deadline := time.Now().Add(maxDelays * delay)
	time.Sleep(delay)
	gate.awaitQuiet(deadline)
}
