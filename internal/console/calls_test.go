package console

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAFunctionNeverSeesTheCallersCredential(t *testing.T) {
	u := newFixture(t).newTenant("f")
	u.function = func(w http.ResponseWriter, r *http.Request, _ invoke.Target) {
		w.WriteHeader(http.StatusTeapot)
		_, _ = fmt.Fprintln(w, r.Method, r.URL.RequestURI(), r.Header)
	}
	a := u.send("PUT", "/fn/a%2Fb/f?q=1", nil, "Authorization", "Basic its-own", api.EnvHeader, "test")
	a.want(418, "PUT /a%2Fb/f?q=1 ", "Basic its-own").omits(u.token, "X-Auth")
	testenv.Equal(t, "the policy", a.Header().Get("Content-Security-Policy"), "sandbox")
	u.as("").get("/fn/f", "Authorization", "Bearer "+u.token).want(418).omits(u.token)
	u.send("POST", "/functions/f/invoke?q=1", nil, "Authorization", "Bearer "+u.token).
		want(200, `"status":418`, "POST /?q=1 ").omits(u.token)
	u.send("POST", "/functions/f/invoke", nil, api.MethodHeader, "delete", api.PathHeader, "users/1?a=b").
		want(200, "DELETE /users/1?a=b ").omits("X-Invoke")
}

func TestInvokeWrapsAnAnswerAndPassesOnARefusal(t *testing.T) {
	u := newFixture(t).newTenant("f")
	invokeFor := func(body string, headers ...string) answer {
		u.function = func(w http.ResponseWriter, _ *http.Request, _ invoke.Target) {
			w.Header().Set("X-Own", "yes")
			w.Header().Set(invoke.ColdHeader, "true")
			_, _ = io.WriteString(w, body)
		}
		return u.send("POST", "/functions/f/invoke", nil, headers...)
	}
	invokeFor("text").want(200, `"response_raw":"text"`, `"cold":true`, `"headers":{"X-Own":["yes"]}`).omits("base64", "truncated")
	invokeFor("\xff\x00\x01").want(200, `"response_base64":"/wAB"`)
	cut := decoded[api.Invoked](invokeFor(strings.Repeat("€", minInvoked), api.LimitHeader, fmt.Sprint(minInvoked)).want(200))
	if !cut.Truncated || cut.ResponseRaw != strings.Repeat("€", minInvoked/len("€")) || cut.ResponseBase64 != nil {
		t.Errorf("want whole characters up to the limit, and got %d bytes, truncated=%t", len(cut.ResponseRaw), cut.Truncated)
	}
	invokeFor("", api.LimitHeader, "1").refused(400, api.LimitHeader)
	invokeFor("", api.MethodHeader, "CONNECT").refused(400, api.MethodHeader)

	u.function = func(w http.ResponseWriter, _ *http.Request, _ invoke.Target) {
		invoke.Refuse(w, apierror.New(http.StatusBadGateway, "the function exited"))
	}
	u.send("POST", "/functions/f/invoke", nil).refused(502, "the function exited")
	testenv.Equal(t, "the memory that is still reserved", u.memory.Used(), 0)
}
