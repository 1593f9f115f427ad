package router

import (
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/record/usage"
)

// socketPeriod is how often the use of a socket is recorded, since one can outlast the router.
const socketPeriod = 2 * time.Second

// Meter is told of each call that reached a function. It must not block.
type Meter interface {
	Record(usage.Call)
}

// bill is what a call has used. Until it is opened, the call is Tenon's failure or refusal, and costs nothing.
type bill struct {
	open, failed, cold bool
	memory             int64
	// The time from since, and the bytes beyond counted, are not recorded yet.
	since   time.Time
	counted int64
	// end is set where the call ended before its answer could be written.
	end       time.Time
	continued bool
	// stopSocket returns once nothing else records the call.
	stopSocket func()
}

func (c *call) openBill(failed bool) {
	c.bill.open, c.bill.failed, c.bill.cold, c.bill.memory = true, failed, c.lease.Cold(), c.lease.Memory()
	if c.status == http.StatusSwitchingProtocols && c.bill.stopSocket == nil {
		c.meterSocket()
	}
}

func (c *call) meterSocket() {
	stop, stopped := make(chan struct{}), make(chan struct{})
	c.bill.stopSocket = func() {
		close(stop)
		<-stopped
	}
	c.record(time.Now())
	go func() {
		defer close(stopped)
		for ticks := time.Tick(socketPeriod); ; {
			select {
			case now := <-ticks:
				c.record(now)
			case <-stop:
				return
			}
		}
	}()
}

func (c *call) closeBill(now time.Time) {
	if c.bill.stopSocket != nil {
		c.bill.stopSocket()
	} else if !c.bill.end.IsZero() {
		now = c.bill.end
	}
	if c.bill.open {
		c.bill.failed = c.bill.failed || c.exchange.Broken()
		c.record(now)
	}
}

func (c *call) record(now time.Time) {
	b, t, sent := &c.bill, &c.terms.tenant, c.exchange.BytesRead()
	c.router.opts.Meter.Record(usage.Call{
		Tenant: t.Name, TenantUID: t.UID, Plan: c.terms.plan, Function: c.function, End: now,
		Ran: now.Sub(b.since), Memory: b.memory, BytesOut: sent - b.counted, Failed: b.failed, Cold: b.cold, Continued: b.continued,
	})
	b.since, b.counted, b.continued = now, sent, true
}
