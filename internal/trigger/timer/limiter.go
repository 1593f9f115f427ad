package timer

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// Each call writes to the API server, which all tenants share. So in rateSeconds a tenant may make
	// as many calls as its plan allows timers, or minBurst calls if that is more.
	rateSeconds, minBurst = 10, 100
	// A wait of more than noticeableWait is reported, at most once in warnPeriod for each tenant.
	noticeableWait, warnPeriod = time.Second, 10 * time.Minute
)

// callLimiter limits the rate of one tenant's calls.
type callLimiter struct {
	warnings rate.Sometimes

	mu      sync.Mutex // guards limiter, which is replaced when the quota changes
	limiter *rate.Limiter
}

func newCallLimiter() *callLimiter {
	return &callLimiter{warnings: rate.Sometimes{Interval: warnPeriod}}
}

// reserve reserves the next call, and returns how long to wait for it. A quota of 0 means no limit.
func (p *callLimiter) reserve(quota int64, now time.Time) time.Duration {
	if quota == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	burst := int(max(quota, minBurst))
	if p.limiter == nil || p.limiter.Burst() != burst {
		p.limiter = rate.NewLimiter(rate.Limit(burst)/rateSeconds, burst)
	}
	return p.limiter.ReserveN(now, 1).DelayFrom(now)
}

// awaitRateLimit returns when the tenant may make another call or ctx ends, and reports whether it had to wait. Calls
// are admitted in the order in which they asked, so a fast timer cannot starve a slow timer.
func (s *Scheduler) awaitRateLimit(ctx context.Context, t tenant.Tenant, trigger *fissionv1.TimeTrigger) bool {
	p := s.limiters.Get(t.Name)
	if p == nil || s.opts.Plans == nil {
		return false
	}
	quota := s.opts.Plans.Of(t).Quotas.TimeTriggers
	wait := p.reserve(quota, time.Now())
	if wait == 0 {
		return false
	}
	if wait > noticeableWait {
		p.warnings.Do(func() {
			s.opts.Cluster.Warn(trigger, "TicksDelayed", fmt.Sprintf(
				"The tenant's timers together can make %d calls in %d s. They take turns, and one call stands for "+
					"the ticks that pass meanwhile. Use slower schedules, or ask for a larger quotas.timeTriggers.",
				max(quota, minBurst), rateSeconds))
		})
	}
	lifecycle.Sleep(ctx, wait)
	return true
}
