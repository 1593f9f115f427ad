package console

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const storedPath = "/calls/{id}"

func (s *Server) addStoredCalls() {
	function := param("query", "function", "string", "Only this function's")
	addJSON(s, operation{
		id: "listCalls", method: http.MethodGet, path: "/calls", needs: needRead, memory: listMemory,
		summary: "List the calls that were made with Prefer: respond-async",
		params: []*huma.Param{
			param("query", "state", "string", "waiting (which has those that run), done, dead, discarded or expired"),
			function,
			param("query", "limit", "integer", "How many: 50 by default, and 500 at most"),
			param("query", "before", "string", "The next of an earlier answer"),
		},
	}, s.listCalls)
	addJSON(s, operation{
		id: "getCall", method: http.MethodGet, path: storedPath, needs: needInvokeOrRead,
		summary: "Get a stored call's state, with the start of its request and result",
	}, s.getCall)
	addJSON(s, operation{
		id: "replayCall", method: http.MethodPost, path: storedPath + "/replay", needs: needDeploy,
		summary: "Have a dead letter tried again",
	}, changeCall(s.Calls.Replay))
	addJSON(s, operation{
		id: "discardCall", method: http.MethodDelete, path: storedPath, needs: needDeploy,
		summary: "Give up a dead letter, or a call that waits",
	}, changeCall(s.Calls.Discard))
	addJSON(s, operation{
		id: "replayDeadCalls", method: http.MethodPost, path: "/calls/replay", needs: needDeploy, memory: listMemory,
		summary: "Replay all dead letters",
		params:  []*huma.Param{function},
	}, changeDeadCalls(s.Calls.ReplayAll))
	addJSON(s, operation{
		id: "discardDeadCalls", method: http.MethodPost, path: "/calls/discard", needs: needDeploy,
		memory:  listMemory,
		summary: "Discard all dead letters",
		params:  []*huma.Param{function},
	}, changeDeadCalls(s.Calls.DiscardAll))

	op := operation{
		id: "getCallResult", method: http.MethodGet, path: storedPath + "/result", needs: needInvokeOrRead,
		summary: "Get the function's own status and body; 202 until there are any, 502 for a dead letter, and " +
			"410 for one that was given up",
	}
	s.describeAccepted(s.describe(op, nil, map[string]any{anyType: nil}))
	s.mount(op.method, op.path, s.serve(op, s.getCallResult))
}

// preferParams returns the headers of a route that can store its call.
func preferParams() []*huma.Param {
	return []*huma.Param{
		param("header", async.PreferHeader, "string",
			"respond-async has the call stored, and answered with 202. respond-async; tries=1 asks for fewer "+
				"tries than the plan's"),
		param("header", async.KeyHeader, "string",
			"With respond-async: a request that is sent again under the same key is stored once"),
	}
}

func (s *Server) describeAccepted(doc *huma.Operation) {
	doc.Responses["202"] = &huma.Response{
		Description: "The call is stored", Content: s.content(map[string]any{jsonType: &async.StoredCall{}}),
	}
}

func (s *Server) listCalls(r *request, _ *none) (async.CallPage, error) {
	q, err := async.ParseQuery(r.URL.Query())
	if err != nil {
		return async.CallPage{}, err
	}
	return s.Calls.List(r.ctx, r.tenant, q)
}

// visibility returns how much of a stored call the caller may see. A key that can only invoke does not get the request,
// which may be another caller's.
func (r *request) visibility() async.Audience {
	if scopes := r.session.Scopes; scopes == nil || needRead.grantedBy(scopes) {
		return async.Reader
	}
	return async.Caller
}

func (s *Server) getCall(r *request, _ *none) (async.StoredCall, error) {
	call, err := s.Calls.Get(r.ctx, r.tenant, r.PathValue("id"))
	if err != nil {
		return async.StoredCall{}, err
	}
	r.w.Header().Set(async.StateHeader, string(call.State))
	return s.Calls.Describe(r.ctx, call, r.visibility())
}

func (s *Server) getCallResult(r *request) error {
	call, err := s.Calls.Get(r.ctx, r.tenant, r.PathValue("id"))
	if err != nil {
		return err
	}
	return s.Calls.WriteResult(r.ctx, r.w, call, r.visibility())
}

// changeCall returns the handler that replays or discards one call.
func changeCall(
	change func(context.Context, tenant.Tenant, string) (*async.Call, error),
) func(*request, *none) (async.StoredCall, error) {
	return func(r *request, _ *none) (async.StoredCall, error) {
		call, err := change(r.ctx, r.tenant, r.PathValue("id"))
		if err != nil {
			return async.StoredCall{}, err
		}
		return call.Summary(async.Reader), nil
	}
}

// changeDeadCalls returns the handler that replays or discards all dead letters.
func changeDeadCalls(
	change func(context.Context, tenant.Tenant, string) (async.CallCount, error),
) func(*request, *none) (async.CallCount, error) {
	return func(r *request, _ *none) (async.CallCount, error) {
		function := r.URL.Query().Get("function")
		count, err := change(r.ctx, r.tenant, function)
		if count.Count > 0 { // only then is the parameter known to be a function's name, or blank
			r.object = function
			r.changes = []string{fmt.Sprintf("count=%d", count.Count)}
		}
		return count, err
	}
}
