package console

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// burstTime is how many seconds' worth of requests a tenant can send at once.
	burstTime = 10
	// A request over the rate waits up to maxDelay for its turn, so a client that sends one after the other is slowed
	// and not refused. A refusal takes as long, which keeps a client that ignores it from spinning.
	maxDelay = 250 * time.Millisecond
)

// The kinds of requests. Each has a rate of its own.
const (
	reads   = "reads"
	changes = "changes"
	// keyRequests have the rate of reads. They count apart, so a tenant that is over its rates can revoke a key.
	keyRequests = "requests about keys"
)

type rateKey struct {
	tenant types.UID
	kind   string
}

// rates holds a token bucket for each tenant and kind that has been used lately. Its zero value is ready.
type rates struct {
	mu       sync.Mutex
	limiters map[rateKey]*rate.Limiter
	sweptAt  time.Time
}

// wait returns once a request may go on, or refuses it. A perSecond of 0 is no limit.
func (rs *rates) wait(ctx context.Context, key rateKey, perSecond int64) error {
	if perSecond == 0 {
		return nil
	}
	delay := rs.take(key, perSecond)
	if delay > 0 && !lifecycle.Sleep(ctx, min(delay, maxDelay)) {
		return context.Cause(ctx)
	}
	if delay > maxDelay {
		return apierror.Later(retryPause,
			"the tenant is over its plan's rate of %d %s a second; slow down, or ask for a larger plan", perSecond, key.kind)
	}
	return nil
}

// take returns how long it is until the next token, and takes that only if it is no longer than maxDelay.
func (rs *rates) take(key rateKey, perSecond int64) time.Duration {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	now := time.Now()
	rs.sweepLocked(now)
	limiter := rs.limiters[key]
	if limiter == nil || limiter.Limit() != rate.Limit(perSecond) {
		limiter = rate.NewLimiter(rate.Limit(perSecond), int(perSecond*burstTime))
		rs.limiters[key] = limiter
	}
	token := limiter.ReserveN(now, 1)
	delay := token.DelayFrom(now)
	if delay > maxDelay {
		token.CancelAt(now)
	}
	return delay
}

// sweepLocked forgets, now and then, the buckets that are full again.
func (rs *rates) sweepLocked(now time.Time) {
	if rs.limiters == nil {
		rs.limiters = map[rateKey]*rate.Limiter{}
	}
	if now.Sub(rs.sweptAt) < burstTime*time.Second {
		return
	}
	rs.sweptAt = now
	for key, limiter := range rs.limiters {
		if limiter.TokensAt(now) >= float64(limiter.Burst()) {
			delete(rs.limiters, key)
		}
	}
}

// awaitRate holds the request to its tenant's plan. Calls count against the routers' rate instead.
func (r *request) awaitRate() error {
	if r.tenant.Name == "" || r.op.isCall {
		return nil
	}
	limits := r.server.Functions.Plans.Of(r.tenant).Console
	kind, perSecond := reads, limits.ReadsPerSecond
	switch {
	case r.op.needs == needPerson:
		kind = keyRequests
	case r.op.audited():
		kind, perSecond = changes, limits.ChangesPerSecond
	}
	return r.server.rates.wait(r.ctx, rateKey{r.tenant.UID, kind}, perSecond)
}
