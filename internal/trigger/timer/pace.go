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
	// Each call writes to the API server that all tenants share. So a tenant may make as many
	// calls in paceSeconds as its plan allows timers, or minBurst if that is more.
	paceSeconds, minBurst = 10, 100
	// A wait of over noticeableWait is reported, once in warnPeriod for a tenant.
	noticeableWait, warnPeriod = time.Second, 10 * time.Minute
)

// pace limits the rate of one tenant's calls.
type pace struct {
	warnings rate.Sometimes

	mu      sync.Mutex
	limiter *rate.Limiter
}

func newPace() *pace { return &pace{warnings: rate.Sometimes{Interval: warnPeriod}} }

// reserve takes the next turn, and returns how long it is until then. A quota of 0 is no limit.
func (p *pace) reserve(quota int64, now time.Time) time.Duration {
	if quota == 0 {
		return 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	burst := int(max(quota, minBurst))
	if p.limiter == nil || p.limiter.Burst() != burst {
		p.limiter = rate.NewLimiter(rate.Limit(burst)/paceSeconds, burst)
	}
	return p.limiter.ReserveN(now, 1).DelayFrom(now)
}

// awaitTurn returns when the tenant may make another call or ctx ends, and reports whether it had to wait.
// Turns go in the order of asking, so a fast timer does not keep out a slow one.
func (s *Scheduler) awaitTurn(ctx context.Context, t tenant.Tenant, trigger *fissionv1.TimeTrigger) bool {
	p := s.paces.Get(t.Name)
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
				max(quota, minBurst), paceSeconds))
		})
	}
	lifecycle.Sleep(ctx, wait)
	return true
}
