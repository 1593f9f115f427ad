package router

import (
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// smallBody is the size up to which a request's body is read whole before the call is admitted.
const smallBody = 32 << 10

// admit applies the tenant's limits to the call, and returns the refusal if there is one.
//
// A small body is read before the call is counted, so that a caller who sends it slowly holds none of the tenant's
// slots.
func (c *call) admit(now time.Time) error {
	tenants := c.router.tenants
	c.tenant = tenants.byName.Get(c.namespace)
	if c.tenant == nil {
		return lease.ErrNotFound
	}
	c.limits = c.tenant.limits.Load()
	if c.limits.errBlocked != nil {
		return c.limits.errBlocked
	}
	if c.in.ContentLength != 0 {
		if err := c.prepareBody(); err != nil {
			return err
		}
		now = time.Now()
	}
	if refusal := c.tenant.counters.admit(c.limits, now.Sub(tenants.epoch)); refusal != nil {
		return refusal
	}
	c.counted = true
	if c.limits.replica && (c.limits.errTooFast != nil || c.limits.errTooMany != nil) {
		tenants.markForReport(c.tenant)
	}
	if !c.reserveRequestMemory() {
		return errRequestMemory
	}
	c.setEvictable(false)
	return nil
}

// prepareBody reads a small body into memory, and sets any other up to be streamed.
func (c *call) prepareBody() error {
	size := c.in.ContentLength
	limit := plan.Cap(c.router.opts.MaxBody, c.limits.calls.BodySize)
	control := http.NewResponseController(c.w)
	switch {
	case size > limit:
		return &http.MaxBytesError{Limit: limit}
	case size > 0 && size <= smallBody:
		httpserve.ReserveBody(c.in, size)
		c.body = make([]byte, size)
		_, err := io.ReadFull(c.in.Body, c.body)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errSlowBody
		}
		if err != nil {
			return errBadBody
		}
		_ = control.SetReadDeadline(time.Time{})
	default:
		_ = control.EnableFullDuplex()
		c.upload = newUpload(http.MaxBytesReader(nil, c.in.Body, limit), control, c.router.opts.Clients.Timeout)
	}
	return nil
}

// limits is a tenant and what its plan allows its calls. Only the buckets change once it is in use.
type limits struct {
	tenant tenant.Tenant
	// planName is that of the plan in force, which is the default if the tenant names one that does not exist.
	planName     string
	calls        plan.Calls
	sharedRoutes bool
	// replica is set if other routers admit the tenant's calls too.
	replica bool

	// callCost is the time in which the plan's rate earns one call, or 0 if there is no rate. burst is the time in
	// which it earns a full bucket.
	callCost, burst time.Duration
	// ownBucket counts this router's calls. clusterBucket counts those of all routers, and only in a replica.
	ownBucket, clusterBucket tokenBucket

	// The refusals are made in advance, because a flood needs many. errBlocked is nil unless the tenant is suspended or
	// has reached a monthly cap. The others are nil if the plan has no such limit.
	errBlocked, errTooFast, errTooMany *apierror.Error
}

func newLimits(t tenant.Tenant, planName string, calls plan.Calls) *limits {
	l := &limits{tenant: t, planName: planName, calls: calls}
	if calls.PerSecond > 0 {
		burst := calls.Burst
		if burst == 0 {
			burst = calls.PerSecond
		}
		l.callCost = time.Second / time.Duration(calls.PerSecond)
		l.burst = l.callCost * time.Duration(min(burst, 1<<31))
		l.errTooFast = tooManyRequests(
			"the tenant is over its plan's rate of %d calls a second; slow down, or ask for a larger plan",
			calls.PerSecond)
	}
	if calls.InFlight > 0 {
		l.errTooMany = tooManyRequests(
			"the tenant has its plan's %d calls in flight; wait for one to end, or ask for a larger plan",
			calls.InFlight)
	}
	if t.Suspended {
		l.errBlocked = apierror.New(http.StatusForbidden,
			"the tenant is suspended; its functions are kept, and the operator can resume it")
	} else if t.Capped != "" {
		l.errBlocked = apierror.New(http.StatusForbidden,
			"the tenant has reached a monthly cap of its plan; it is served again next month, or on a larger plan")
	}
	return l
}

// tooManyRequests returns a 429 that asks the caller to wait a second, in which any rate earns at least one call.
func tooManyRequests(format string, limit int64) *apierror.Error {
	e := apierror.New(http.StatusTooManyRequests, format, limit)
	e.RetryAfter = time.Second
	return e
}

// tokenBucket is a token bucket in one word, so that it needs no lock. Its tokens are measured in time.
// The zero value is full.
type tokenBucket struct {
	// fullAt is when the bucket will be full again, as a duration since Tenants.epoch.
	fullAt atomic.Int64
}

// take removes cost from a bucket that holds at most size, and reports whether there was that much in it.
func (b *tokenBucket) take(now, cost, size time.Duration) bool {
	for {
		fullAt := b.fullAt.Load()
		next := max(time.Duration(fullAt), now) + cost
		if next-now > size {
			return false
		}
		if b.fullAt.CompareAndSwap(fullAt, int64(next)) {
			return true
		}
	}
}

// charge removes cost as of a past moment, even if that puts the bucket into debt.
func (b *tokenBucket) charge(at, cost time.Duration) { b.take(at, cost, math.MaxInt64) }

// refund undoes take.
func (b *tokenBucket) refund(cost time.Duration) { b.fullAt.Add(-int64(cost)) }

// counters is one tenant's current use of this router.
type counters struct {
	inFlight atomic.Int64
	// memory is the bytes that the tenant's large requests and answers hold.
	memory atomic.Int64
	peers  peerCounters
}

// admit counts a call against the limits, or returns its refusal. An admitted call must end with release.
// now is the time since Tenants.epoch.
func (c *counters) admit(l *limits, now time.Duration) *apierror.Error {
	// The other routers' count is a moment old. So it never refuses this router's only call, which may well be from
	// a caller whose previous call, at another router, has just ended.
	own := c.inFlight.Add(1)
	if l.errTooMany != nil && own > 1 && own+c.peers.inFlight.Load() > l.calls.InFlight {
		c.release()
		return l.errTooMany
	}
	if l.callCost == 0 {
		return nil
	}
	if !l.ownBucket.take(now, l.callCost, l.burst) {
		c.release()
		return l.errTooFast
	}
	if l.replica {
		if !l.clusterBucket.take(now, l.callCost, l.burst+peerSlack) {
			l.ownBucket.refund(l.callCost)
			c.release()
			return l.errTooFast
		}
		c.peers.unreportedCost.Add(int64(l.callCost))
	}
	return nil
}

func (c *counters) release() { c.inFlight.Add(-1) }
