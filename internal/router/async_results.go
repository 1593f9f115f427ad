package router

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// inquiry is a request about a tenant's stored calls. A tenant that has no console has only this way to them.
type inquiry struct {
	*call
	Async
	owner tenant.Tenant
	// manager is set for the tenant's own token and the operator. An API key, a person or an instance may only follow a call.
	manager bool
}

// serveResult reports whether the request was one about a stored call. It takes only the
// paths below /_tenon/calls/ that go on with a tenant's name, and leaves the rest to the triggers.
func (r *Router) serveResult(c *call) bool {
	rest, ok := strings.CutPrefix(c.in.URL.Path, async.RouterPath)
	if !ok || r.opts.Async.Store == nil {
		return false
	}
	namespace, rest, _ := strings.Cut(rest, "/")
	t := r.tenants.Get(namespace)
	if t == nil {
		return false
	}
	c.namespace, c.terms = namespace, t.terms.Load()
	q := inquiry{call: c, Async: r.opts.Async, owner: c.terms.tenant, manager: c.caller.Owns(namespace) && !c.fromInstance}
	if refused, ok := errors.AsType[*apierror.Error](q.serve(rest)); ok {
		c.w.Header().Set("Cache-Control", "no-store")
		refused.Write(c.w)
	}
	return true
}

func (q inquiry) serve(path string) error {
	ticket, action, _ := strings.Cut(path, "/")
	id, secret, _ := strings.Cut(ticket, ".")
	method, many := q.in.Method, action == "" && (ticket == "replay" || ticket == "discard")
	reads := method == http.MethodGet || method == http.MethodHead
	switch {
	case q.caller.Known() && !q.caller.Owns(q.namespace):
		return async.NotFound(id)
	case reads && ticket != "" && !many && (action == "" || action == "result"):
		return q.follow(id, secret, action == "result")
	case !q.manager:
		return unauthorized("send the tenant's token, or the operator's, as Authorization: Bearer. An API key or a person does this at the console's " + async.ConsolePath)
	case q.owner.Suspended:
		return q.terms.halted
	case reads && path == "":
		return q.list()
	case method == http.MethodPost && many:
		return q.changeAll(ticket)
	case method == http.MethodPost && action == "replay":
		stored, err := q.Store.Replay(q.in.Context(), q.owner, id)
		return q.changed("replayCall", id, stored, err)
	case method == http.MethodDelete && ticket != "" && action == "":
		stored, err := q.Store.Discard(q.in.Context(), q.owner, id)
		return q.changed("discardCall", id, stored, err)
	}
	return apierror.New(http.StatusNotFound, "below %s%s there are only: GET /, POST /replay, POST /discard, GET and DELETE /{id}, GET /{id}/result and POST /{id}/replay", async.RouterPath, q.namespace)
}

// follow asks for what would have been needed to make the call, before it asks storage anything.
func (q inquiry) follow(id, secret string, result bool) error {
	switch {
	case secret != "":
		if !q.admit(&route.Route{Tenant: q.namespace}) {
			return nil
		}
	case q.loggedIn() && !q.owner.Console: // which can call any of its functions by name
	case q.prove(q.namespace, route.AnyCredential) != nil:
		return unauthorized("send the credential with which the call was made, or use the whole Location of a call to a public route")
	}
	if q.owner.Suspended {
		return q.terms.halted
	}
	ctx, sight := q.in.Context(), q.sight()
	stored, err := q.Store.Get(ctx, q.owner, id)
	switch {
	case err != nil:
		return err
	case secret != "" && !stored.OpensTo(secret):
		return async.NotFound(id)
	case secret != "" && sight == async.Stranger && q.router.isPrivate(q.namespace, stored.Function):
		return q.router.askFor(route.AnyCredential)
	case result:
		return q.Store.WriteResult(ctx, q.w, stored, sight)
	case q.manager:
		sight = async.Reader
	}
	shown, err := q.Store.Show(ctx, stored, sight)
	q.w.Header().Set(async.StateHeader, string(stored.State))
	return q.answer(shown, err)
}

func (q inquiry) list() error {
	query, err := async.ParseQuery(q.in.URL.Query())
	if err != nil {
		return err
	}
	return q.answer(q.Store.List(q.in.Context(), q.owner, query))
}

func (q inquiry) changeAll(verb string) error {
	change, function := q.Store.ReplayAll, q.in.URL.Query().Get("function")
	if verb == "discard" {
		change = q.Store.DiscardAll
	}
	count, err := change(q.in.Context(), q.owner, function)
	if count.Count > 0 { // so that is a function's name, or blank
		q.audit(verb+"DeadCalls", function, err, fmt.Sprintf("count=%d", count.Count))
	} else {
		q.audit(verb+"DeadCalls", "", err)
	}
	return q.answer(count, err)
}

func (q inquiry) changed(action, id string, stored *async.Call, err error) error {
	if apierror.Has(err, http.StatusNotFound) {
		id = ""
	}
	if q.audit(action, id, err); err != nil {
		return err
	}
	return q.answer(stored.Summary(async.Reader), nil)
}

func (q inquiry) audit(action, object string, err error, changes ...string) {
	e := audit.Entry{
		Tenant: q.owner.Name, TenantUID: q.owner.UID, Actor: audit.Actor{Kind: audit.Token}, Address: q.router.opts.Proxies.Client(q.in).String(),
		Action: action, Object: object, Changes: changes, Status: http.StatusOK,
	}
	if q.caller.Operator {
		e.Actor.Kind = audit.Operator
	}
	if refused, ok := errors.AsType[*apierror.Error](err); ok {
		e.Status = refused.Status
	}
	q.Trail.Record(e)
}

func (q inquiry) answer(value any, err error) error {
	if err == nil {
		async.WriteJSON(q.w, http.StatusOK, value)
	}
	return err
}
