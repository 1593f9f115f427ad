package router

import (
	"fmt"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/call/invoke"
)

// deliver runs a call that was routed and admitted when it was stored.
func (r *Router) deliver(w http.ResponseWriter, req *http.Request, stored *invoke.Stored) {
	out := &outcomeWriter{ResponseWriter: w}
	c := r.newCall(out, req)
	out.call, c.caller, c.invoked = c, auth.Caller{Tenant: stored.Tenant}, true
	c.namespace, c.function = stored.Tenant, stored.Function
	c.storedAnonymously = stored.Anonymous
	for _, header := range stored.Headers {
		c.addHeader(string(header[0]), escapeControls(string(header[1])))
	}
	switch t := r.tenants.Get(stored.Tenant); {
	case t == nil, string(t.terms.Load().tenant.UID) != stored.TenantUID:
		c.refuse(http.StatusServiceUnavailable, "the router does not serve the tenant yet")
	case r.opts.Cluster.Functions.Get(c.namespace, c.function) == nil:
		c.refuse(http.StatusNotFound, fmt.Sprintf("the function is gone\n\nThere is no function %q; make it again, and then replay the call if it is a dead letter.", c.function))
	default:
		c.run(min(stored.Covered, len(req.URL.Path)))
	}
}

// isPrivate reports whether a function is there, and closed to callers with no credential.
func (r *Router) isPrivate(namespace, function string) bool {
	fn := r.opts.Cluster.Functions.Get(namespace, function)
	return fn != nil && r.opts.Cluster.Settings.Get(namespace, function).Private(fn)
}

// outcomeWriter tells whose answer it is. It has the last word on that header, and sees the status that a refusal had before it became 502.
type outcomeWriter struct {
	http.ResponseWriter
	call *call
	// tracked is set if the caller wants to hear when the function has been sent the call.
	tracked bool
}

// track has the call answered as [invoke.Target.Track] asks.
func (c *call) track() { c.w = &outcomeWriter{ResponseWriter: c.w, call: c, tracked: true} }

// announceSent tells a caller that tracks the call that its function has it, unless stop comes first. An
// instance that refuses a call does so at once, so one that is silent for longer has taken it.
// Nothing else may use the response until stop has returned.
func (c *call) announceSent() (stop func()) {
	w, ok := c.w.(*outcomeWriter)
	if !ok || !w.tracked {
		return func() {}
	}
	written := make(chan struct{})
	timer := time.AfterFunc(invoke.SentAfter, func() {
		defer close(written)
		w.ResponseWriter.WriteHeader(http.StatusProcessing)
	})
	return func() {
		if !timer.Stop() {
			<-written
		}
	}
}

func (w *outcomeWriter) WriteHeader(status int) {
	outcome := invoke.Failed
	switch w.call.status {
	case http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests, http.StatusServiceUnavailable, statusCallerGone:
		outcome = invoke.Unsent
	}
	if !w.call.answeredAt.IsZero() && w.call.cause == nil {
		outcome = invoke.Answered
	}
	w.Header().Set(invoke.OutcomeHeader, outcome)
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for [http.ResponseController].
func (w *outcomeWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
