package router

import (
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/record/requests"
)

// RequestLog takes each call of a function that exists, whatever has come of it. Record must not block.
type RequestLog interface {
	Record(requests.Key, requests.Entry)
}

// logRequest enters a call that has ended in its function's request log.
func (c *call) logRequest(began, now time.Time) {
	if c.limits == nil {
		return
	}
	entry := requests.Entry{
		Time:     began,
		ID:       c.id(),
		Method:   c.in.Method,
		Path:     c.in.URL.EscapedPath(),
		Status:   c.status,
		Duration: now.Sub(began),
		Cold:     c.lease != nil && c.lease.Cold(),
	}
	if c.status == http.StatusSwitchingProtocols { // a WebSocket is not slow for staying open
		entry.Duration = c.answeredAt.Sub(began)
	}
	c.describeOutcome(&entry)
	target := c.target
	if target != nil {
		entry.Revision = target.Sequence
	} else {
		target = c.intendedTarget()
	}
	if target != nil {
		entry.Stage = target.Stage
		c.router.opts.Requests.Record(requests.Key{Tenant: c.limits.tenant.UID, Function: target.FunctionUID}, entry)
	}
}

// logRefusal is logRequest for a call that was refused before it could be run.
func (c *call) logRefusal() {
	now := time.Now()
	c.logRequest(now, now)
}

// logUnauthorized is logRefusal for a caller who may not use a route.
func (c *call) logUnauthorized(rt *route.Route) {
	if len(rt.Targets) > 0 { // the API of stored calls has a route with none
		c.namespace = rt.Tenant
		c.limits = c.router.tenants.limitsOf(rt.Tenant)
		c.setRef(rt.Targets[0].Ref)
		c.logRefusal()
	}
}

// intendedTarget returns the function and the stage of a call that has no target, or nil if there is no such function.
func (c *call) intendedTarget() *versions.Target {
	if split, err := c.router.routes.Resolve(c.namespace, c.ref()); err == nil {
		return split.Primary
	}
	if split, err := c.router.routes.Resolve(c.namespace, versions.Ref{Function: c.function}); err == nil {
		return &versions.Target{FunctionUID: split.Primary.FunctionUID} // only the stage or version is missing
	}
	return nil
}

// describeOutcome says in the entry how the call has ended, and why.
func (c *call) describeOutcome(entry *requests.Entry) {
	why := c.fault
	switch {
	case c.status == statusCallerGone && c.answeredAt.IsZero():
	case c.status >= http.StatusInternalServerError:
		entry.Outcome = requests.Failed
		if why == (fault{}) {
			why = functionError
		}
	case why != fault{}:
		entry.Outcome = requests.Refused
	case c.metering.failed && c.status != http.StatusSwitchingProtocols && !c.callerWasSlow():
		entry.Outcome = requests.Failed
		why, c.cause = c.explainBrokenAnswer(entry.Duration)
	}
	entry.Component = why.component
	entry.Reason = why.reason
	entry.Cause = c.cause
}

// explainBrokenAnswer says why an answer has ended after its status was sent, and before its body was whole.
func (c *call) explainBrokenAnswer(took time.Duration) (_ fault, cause string) {
	if took-c.lease.ColdStart() >= c.sentTimeout {
		return functionTimeout, "the function did not finish its answer within its timeout of " + c.sentTimeout.String()
	}
	return functionError, brokenOffMessage
}
