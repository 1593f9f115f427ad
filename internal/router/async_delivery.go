package router

import (
	"fmt"
	"net/http"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/invoke"
)

// deliver runs a call that was routed and admitted when it was stored.
func (r *Router) deliver(w http.ResponseWriter, req *http.Request, stored *invoke.Stored) {
	out := &outcomeWriter{ResponseWriter: w}
	c := r.newCall(out, req)
	out.call, c.caller, c.invoked = c, auth.Caller{Tenant: stored.Tenant}, true
	c.namespace, c.function = stored.Tenant, stored.Function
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

// outcomeWriter tells whose answer it is. It has the last word on that header, and sees the status that a refusal had before it became 502.
type outcomeWriter struct {
	http.ResponseWriter
	call *call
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
