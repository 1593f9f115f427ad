package router

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/record/audit"
)

// AsyncAnnotation leaves Prefer: respond-async to the function, when it is "false" on an HTTPTrigger.
const AsyncAnnotation = "tenon.dev/async"

// Async stores the calls that ask to be answered later. A router that serves no call has the zero value.
type Async struct {
	Store *async.Store
	// Trail is told when a dead letter is replayed or discarded.
	Trail *audit.Trail
}

// postpone reports whether it has answered the call, in place of running it.
func (c *call) postpone(covered int) bool {
	if c.in.Header[async.PreferHeader] == nil || !c.mayPostpone() {
		return false
	}
	stored, err := c.store(covered)
	if c.used != nil {
		c.used.leave()
	}
	switch refused, _ := errors.AsType[*apierror.Error](err); {
	case err == nil && c.invoked:
		async.WriteReceipt(c.w, stored, async.Caller, async.ConsolePath+"/"+stored.ID)
	case err == nil:
		async.WriteReceipt(c.w, stored, c.sight(), async.RouterPath+c.namespace+"/"+stored.Ticket())
	case c.invoked && apierror.Has(err, http.StatusServiceUnavailable): // which fail would make the function's 502
		c.closeIfUnread()
		c.unread = c.upload != nil
		invoke.Refuse(c.w, refused)
	default:
		c.fail(err)
	}
	if c.unread {
		httpserve.Linger(c.w, c.in)
	}
	return true
}

func (c *call) mayPostpone() bool {
	if c.router.opts.Async.Store == nil || !async.Asked(c.in.Header) || strings.EqualFold(c.in.Header.Get("Upgrade"), "websocket") {
		return false
	}
	if c.route == nil {
		return true
	}
	cluster := c.router.opts.Cluster
	trigger := cluster.HTTPTriggers.Get(c.namespace, c.route.Name)
	if trigger != nil && strings.EqualFold(trigger.Annotations[AsyncAnnotation], "false") {
		return false
	}
	if c.caller.Key != "" { // a public route has not looked at it yet
		_ = c.prove(c.namespace, route.APIKey)
	}
	if !c.anonymous() {
		return true
	}
	fn := cluster.Functions.Get(c.namespace, c.function)
	return fn == nil || cluster.Settings.Get(c.namespace, c.function).StoresPublicCalls(fn)
}

// anonymous reports whether the caller has shown no credential that is good for the function's tenant.
func (c *call) anonymous() bool {
	return c.route != nil && !c.caller.Owns(c.namespace) && !c.hasLogin
}

// store holds the call to the same terms as one that runs.
func (c *call) store(covered int) (*async.Call, error) {
	if err := c.enter(time.Now()); err != nil {
		return nil, err
	}
	if c.router.opts.Cluster.Functions.Get(c.namespace, c.function) == nil {
		return nil, lease.ErrNotFound
	}
	var body io.Reader = bytes.NewReader(c.small)
	if c.upload != nil {
		body = c.upload
	}
	submission := async.Submission{Request: c.forLater(), Body: body, Function: c.function, Covered: covered, Added: c.headers}
	submission.Anonymous = c.anonymous()
	if c.route != nil {
		submission.Route, submission.Public = c.route.Name, c.route.Needs == 0 && !c.invoked
	}
	return c.router.opts.Async.Store.Accept(c.in.Context(), c.terms.tenant, submission)
}

// forLater returns the request without what rewrite would drop, which is then neither stored nor believed at delivery.
// Tenon's tokens went when the caller was identified.
func (c *call) forLater() *http.Request {
	out, proxied := c.in.Clone(c.in.Context()), c.proxied()
	for name := range out.Header {
		if forged(name, proxied) || name == "Forwarded" && !proxied {
			delete(out.Header, name)
		}
	}
	for _, name := range [...]string{"Expect", "Upgrade", "Proxy-Authorization"} {
		delete(out.Header, name)
	}
	auth.HideCookies(out.Header)
	return out
}

func (c *call) sight() async.Sight {
	if c.caller.Owns(c.namespace) {
		return async.Caller
	}
	return async.Stranger
}
