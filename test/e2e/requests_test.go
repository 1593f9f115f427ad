package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

// awaitRequests returns the calls that a query selects from a function's request log, once there are so many.
func (u *user) awaitRequests(function, query string, count int) []api.Request {
	u.t.Helper()
	var page api.Requests
	testenv.Eventually(u.t, func() error {
		a := u.api("GET", "/functions/"+function+"/requests?"+query, nil)
		if err := cmp.Or(a.is(200), json.Unmarshal([]byte(a.body), &page)); err != nil || len(page.Requests) == count {
			return err
		}
		return fmt.Errorf("want %d calls in %s", count, a.body)
	})
	return page.Requests
}

func TestRequestsAreTracedFromTheirIDToTheirCause(t *testing.T) {
	t.Parallel()
	const header = invoke.RequestIDHeader
	const code = `module.exports = async ({ request }) => {
		if (request.query.exit) process.exit(3);
		const body = [request.headers["x-fission-request-id"], request.headers["x-fission-params-id"], request.query.name].join();
		return { status: 200, body, headers: { "X-Fission-Request-ID": "forged" } };
	};`
	s := sharedPlain(t)
	sh, u := s.signedInShell(t)
	other := s.user(t)
	url := u.addFunction("users", "nodejs", code, object{"route": "/users/{id}", "public": true})["url"].(string)

	first := u.public("/users/7?name=secret").want(t, 200)
	equal(t, "what the function saw", first.body, first.header.Get(header)+",7,secret")
	through := u.send("GET", "/fn/users/7", nil, header, "through").want(t, 200, "through,7,")
	equal(t, "the IDs of an answer at /fn/", fmt.Sprint(through.header[header]), "[through]")
	for _, path := range []string{"/users/100%?name=José", url[:len(url)-len("{id}")] + "100%25?name=Jos%C3%A9"} {
		invoked := u.api("POST", "/functions/users/invoke", nil, api.PathHeader, path).object(t, 200)
		equal(t, path, invoked["response_raw"], any(fmt.Sprint(invoked["request_id"], ",100%,José")))
	}
	u.send("GET", "/fn/users/7", nil, header, "stored", prefer, respondAsync).want(t, 202)
	equal(t, "the status of the stored call", u.awaitRequests("users", "request_id=stored", 1)[0].Status, 200)
	crashed := u.public("/users/7?exit=1").want(t, 500, `"component":"function"`).header.Get(header)

	oldest := u.awaitRequests("users", "", 6)[5]
	equal(t, "the first call", fmt.Sprint(oldest.RequestID, " ", oldest.Path, " ", oldest.Stage),
		first.header.Get(header)+" "+u.prefix+"/users/7 production")
	out, notes := sh.pipe("", 0, "requests", "users", "--failed")
	contains(t, out, crashed, "exited with status 3")
	omits(t, out, "through")
	contains(t, notes, "tenon logs users --request "+crashed)
	other.api("GET", "/functions/users/requests", nil).refused(t, 404)
	u.api("POST", "/functions/users/invoke", nil, api.StageHeader, "absent").refused(t, 404, "no stage")

	// A function of the same name starts with nothing, and its failures to load count although they are not billed.
	u.api("DELETE", "/functions/users", nil).want(t, 200)
	u.deploy(function{name: "users", code: "\n\nfunction ("})
	testenv.Eventually(t, func() error { return u.api("POST", "/functions/users/invoke", nil).is(502, "specialization_failed") })
	contains(t, u.awaitRequests("users", "", 1)[0].Cause, "SyntaxError")
	hasFields(t, u.api("GET", "/functions/users/metrics", nil).object(t, 200), object{"total.calls": 1, "total.errors": 1})
	hasFields(t, u.api("GET", "/metrics?range=30d", nil).object(t, 200), object{"functions.users.total.calls": 1})
}
