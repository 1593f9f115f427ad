package router

import (
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/route"
)

// ServeCall implements [invoke.Router], for the console and timers.
func (r *Router) ServeCall(w http.ResponseWriter, req *http.Request, target invoke.Target) {
	if target.Stored != nil {
		r.deliver(w, req, target.Stored)
		return
	}
	if !target.MayPostpone { // such as for a queue's message, whose trigger wants the function's own answer
		_, _ = async.TakePreference(req.Header)
	}
	c := r.newCall(w, req)
	c.caller, c.invoked, c.tellCold = auth.Caller{Tenant: target.Tenant}, true, target.TellCold
	if target.Track {
		c.track()
	}
	if target.Timer != "" {
		c.addHeader(fissionPrefix+"Timer-Name", target.Timer)
	}
	for _, header := range target.Headers {
		c.addHeader(header[0], escapeControls(header[1]))
	}
	switch t, path := r.tenants.Get(target.Tenant), c.path; {
	case len(path) > MaxPath:
		c.refuse(http.StatusRequestURITooLong, longPath)
	case t == nil, route.Clean(path) != path:
		r.serveRoute(c, nil, nil)
	case target.Function != "":
		c.namespace, c.function = target.Tenant, target.Function
		c.run(0)
	default:
		c.enterOrigin(sharedOrigin) // the console's
		rt, allowed := t.tables.Load().matchUnderPrefix(c)
		r.serveRoute(c, rt, allowed)
	}
}

// matchUnderPrefix finds a route with or without the tenant's prefix. If that was
// left out, it is put into the request.
func (t *tables) matchUnderPrefix(c *call) (*route.Route, []string) {
	req, want := c.in, c.wanted()
	if prefix := "/" + t.prefix; t.prefix != "" && !strings.HasPrefix(want.Path, prefix+"/") {
		if rt, allowed := t.own.Match(route.Request{Host: want.Host, Method: want.Method, Path: prefix + want.Path}, true); rt != nil || allowed != nil {
			c.path, req.URL.Path = prefix+c.path, prefix+req.URL.Path
			if req.URL.RawPath != "" {
				req.URL.RawPath = prefix + req.URL.RawPath
			}
			return rt, allowed
		}
	}
	return t.own.Match(want, true)
}

// Has implements [live.Witness].
func (r *Router) Has(change live.Change) bool {
	t := r.tenants.Get(change.Namespace)
	if t == nil || !change.In(r.opts.Cluster) {
		return false
	}
	for _, trigger := range change.Triggers {
		t.sync(trigger.Name)
	}
	for _, trigger := range r.triggersOf.Get(change.Namespace, change.Function.Name) {
		t.sync(trigger.Name)
	}
	return true
}
