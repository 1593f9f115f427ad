package console

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// burstSeconds is how many seconds' worth of requests a tenant can send at once.
	burstSeconds = 10
	// A request over the rate waits up to maxDelay for a token, so a client that sends one request after another is
	// slowed and not refused. A refusal takes as long, which keeps a client that ignores refusals from spinning.
	maxDelay = 250 * time.Millisecond
)

// The kinds of requests, as a refusal names them. Each kind has a token bucket of its own.
const (
	readRequests   = "reads"
	changeRequests = "changes"
	// keyRequests have the rate of reads. They count apart, so a tenant that is over its rates can revoke a key.
	keyRequests = "requests about keys"
)

type rateKey struct {
	tenant types.UID
	kind   string
}

// rateLimiter holds each tenant to a rate for each kind of request. The zero value is ready to use.
type rateLimiter struct {
	buckets fair.Buckets[rateKey]
}

// wait returns nil once a request may go on, or else its refusal. A perSecond of 0 is no limit.
func (l *rateLimiter) wait(ctx context.Context, key rateKey, perSecond int64) error {
	if perSecond == 0 {
		return nil
	}
	rate := fair.Rate{PerSecond: int(perSecond), Burst: int(perSecond * burstSeconds)}
	decision := l.buckets.Take(key, rate, 1, maxDelay)
	if decision.Delay > 0 && !lifecycle.Sleep(ctx, min(decision.Delay, maxDelay)) {
		return context.Cause(ctx)
	}
	if !decision.Allowed {
		return apierror.TooManyRequests(retryPause,
			"the tenant is over its plan's rate of %d %s a second; slow down, or ask for a larger plan",
			perSecond, key.kind)
	}
	return nil
}

// awaitRate holds the request to the rate of its tenant's plan. Calls count against the routers' rate instead.
func (r *request) awaitRate() error {
	if r.tenant.Name == "" || r.op.isCall {
		return nil
	}
	limits := r.server.Functions.Plans.Of(r.tenant).Console
	kind, perSecond := readRequests, limits.ReadsPerSecond
	switch {
	case r.op.needs == needPerson:
		kind = keyRequests
	case r.op.audited():
		kind, perSecond = changeRequests, limits.ChangesPerSecond
	}
	return r.server.rates.wait(r.ctx, rateKey{r.tenant.UID, kind}, perSecond)
}
