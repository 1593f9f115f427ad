package console

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/console/api"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestInvokeTakesAPathAsItIsTyped(t *testing.T) {
	u := newFixture(t).newTenant("f")
	var namespace string
	u.function = func(w http.ResponseWriter, r *http.Request, target invoke.Target) {
		namespace = target.Tenant
		label, _, _ := strings.Cut(r.Host, ".")
		_, _ = fmt.Fprint(w, r.URL.RequestURI(), " ", target.Alias, target.Version, " ", route.IsFunctionLabel(label))
	}
	send := func(headers ...string) answer { return u.send("POST", "/functions/f/invoke", nil, headers...) }
	seen := func(headers ...string) string { return decoded[api.Invoked](send(headers...).want(200)).ResponseRaw }
	for typed, want := range map[string]string{
		"?name=José":                    "/?name=Jos%C3%A9",
		"?name=Jos\xe9":                 "/?name=Jos%C3%A9",
		"/100%":                         "/100%25",
		"a b/%2F%zz?c=d e&f=1%#part":    "/a%20b/%2F%25zz?c=d%20e&f=1%",
		"//a/../b/":                     "/b/",
		"HTTP://router.test/p/f?to=a/b": "/p/f?to=a/b",
		"/go?to=http://a/b":             "/go?to=http://a/b",
	} {
		testenv.Equal(t, typed, seen(api.PathHeader, typed), want+"  false")
	}
	own := "https://" + route.FunctionLabel(namespace, "f") + ".fn.test:8443"
	staged := "https://" + route.StageLabel(namespace, "f-test") + ".fn.test/a"
	testenv.Equal(t, "its own URL", seen(api.PathHeader, own), "/  true")
	testenv.Equal(t, "a stage's URL", seen(api.PathHeader, staged, api.StageHeader, "test"), "/a f-test true")
	testenv.Equal(t, "production", seen(api.StageHeader, "production"), "/  false")
	testenv.Equal(t, "a revision", seen(api.RevisionHeader, "3"), "/ f-v3 false")
	send(api.PathHeader, staged).refused(400, "another function, stage or revision")
	send(api.RevisionHeader, "latest").refused(400, api.RevisionHeader)
	send(api.RevisionHeader, "3", api.StageHeader, "test").refused(400, "not both")
	u.get("/fn/f", api.StageHeader, "test").refused(400, "its own host")
}

func TestEveryAnswerToACallHasItsRequestID(t *testing.T) {
	u := newFixture(t).newTenant("f")
	u.function = func(w http.ResponseWriter, r *http.Request, _ invoke.Target) {
		_, _ = fmt.Fprint(w, r.Header.Get(invoke.RequestIDHeader))
	}
	a := u.send("POST", "/functions/f/invoke", nil).want(200)
	invoked := decoded[api.Invoked](a)
	if id := a.Header().Get(invoke.RequestIDHeader); id == "" || invoked.RequestID != id || invoked.ResponseRaw != id {
		t.Errorf("the header has %q, and the answer is %+v", id, invoked)
	}
	refused := u.as("").get("/fn/f", invoke.RequestIDHeader, "mine").want(401)
	testenv.Equal(t, "a refusal's ID", refused.Header().Get(invoke.RequestIDHeader), "mine")
}

func FuzzAnyTypedPathGivesARequestLine(f *testing.F) {
	for _, seed := range []string{"", "%", "/%%2F\x00\xff?\n#", "*", "//host", "a:b", "/{x}/%2e%2e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		line := parseTyped(typed).RequestURI()
		if _, err := url.ParseRequestURI(line); err != nil || line[0] != '/' || strings.Contains(line, " ") {
			t.Errorf("%q gives %q: %v", typed, line, err)
		}
	})
}
