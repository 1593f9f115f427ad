package router

import (
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

// webSocketPeriod is how often an open WebSocket's usage is recorded, so that little is lost if the router dies first.
const webSocketPeriod = 2 * time.Second

// Meter records the usage of each call that reached a function. Record must not block.
type Meter interface {
	Record(usage.Call)
}

// metering is the usage of one call.
type metering struct {
	// billable is set once the function has answered, or has failed by its own fault. Any other call is a refusal or
	// a failure of Tenon's, and costs nothing.
	billable     bool
	failed, cold bool
	// memory is the instance's limit in bytes.
	memory int64
	// since is the start of the time that has not been recorded yet.
	since time.Time
	// recordedBytes is how much of the answer's body has been recorded.
	recordedBytes int64
	// continued is set after the call's first record, so that the later ones do not count as calls.
	continued bool
	// endedAt is set if the function broke off. The time taken to find out why is not billed.
	endedAt time.Time
	// stopPeriodic is set for a WebSocket. It stops the periodic records, and waits for one that is under way.
	stopPeriodic func()
}

// startMetering makes the call billable.
func (c *call) startMetering(failed bool) {
	m := &c.metering
	m.billable = true
	m.failed = failed
	m.cold = c.lease.Cold()
	m.memory = c.lease.Memory()
	if c.status == http.StatusSwitchingProtocols && m.stopPeriodic == nil {
		c.recordPeriodically()
	}
}

func (c *call) recordPeriodically() {
	stop, stopped := make(chan struct{}), make(chan struct{})
	c.metering.stopPeriodic = func() {
		close(stop)
		<-stopped
	}
	c.recordUsage(time.Now())
	go func() {
		defer close(stopped)
		ticks := time.Tick(webSocketPeriod)
		for {
			select {
			case now := <-ticks:
				c.recordUsage(now)
			case <-stop:
				return
			}
		}
	}()
}

// finishMetering records what remains of a billable call's usage.
func (c *call) finishMetering(now time.Time) {
	m := &c.metering
	if m.stopPeriodic != nil {
		m.stopPeriodic()
	} else if !m.endedAt.IsZero() {
		now = m.endedAt
	}
	if m.billable {
		m.failed = m.failed || c.exchange.Broken()
		c.recordUsage(now)
	}
}

// recordUsage records the time and the bytes since the call's previous record.
func (c *call) recordUsage(now time.Time) {
	m := &c.metering
	sent := c.exchange.BytesRead()
	c.router.opts.Meter.Record(usage.Call{
		Tenant:    c.limits.tenant.Name,
		TenantUID: c.limits.tenant.UID,
		Plan:      c.limits.planName,
		Function:  c.function,
		End:       now,
		Ran:       now.Sub(m.since),
		Memory:    m.memory,
		BytesOut:  sent - m.recordedBytes,
		Failed:    m.failed,
		Cold:      m.cold,
		Continued: m.continued,
	})
	m.since = now
	m.recordedBytes = sent
	m.continued = true
}
