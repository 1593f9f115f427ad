package host_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/executor/worker/host"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// fetcher is a function that answers with what a URL answers.
const fetcher = `
module.exports = ({ request }) => fetch(request.query.what).then(
  async (answer) => answer.status + " " + (await answer.text()), () => "no connection");
`

// tellPasses answers each request with the pass that was shown on its connection. It listens on every address.
func tellPasses(t *testing.T) (port string) {
	var passes sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pass := r.Header.Get(auth.PassHeader); pass != "" {
			passes.Store(r.RemoteAddr, pass)
			w.WriteHeader(http.StatusNoContent)
			return
		}
		pass, _ := passes.LoadOrStore(r.RemoteAddr, "no pass")
		_, _ = fmt.Fprint(w, pass)
	}))
	everywhere, err := net.Listen("tcp4", ":0")
	testenv.Must(t, err)
	testenv.Must(t, server.Listener.Close())
	server.Listener = everywhere
	server.Start()
	t.Cleanup(server.Close)
	_, port, _ = net.SplitHostPort(everywhere.Addr().String())
	return port
}

func TestARealSandboxReachesTheRoutersAndWhatItsPlanAllows(t *testing.T) {
	if !host.InOwnNetwork(t) {
		return
	}
	port := tellPasses(t)
	service, public, private := "10.96.0.1:"+port, "203.0.113.5:"+port, "10.1.0.5:"+port
	w := newWorker(t, func(s *settings) { s.RouterAddr = service })
	function := w.run(fetcher)
	want := func(rules wire.Tenant, answers map[string]string) {
		t.Helper()
		rules.Name, rules.UID, rules.Pass = "shop", "uid-shop", "the pass"
		testenv.Must(t, w.ask(wire.PutTenant, "uid-shop", rules, nil))
		for address, answer := range answers {
			testenv.Equal(t, address, function.call(url.QueryEscape("http://"+address)), answer)
		}
	}
	want(wire.Tenant{Version: 1, Network: []plan.Rule{{Zone: plan.Internet}}}, map[string]string{
		"router.fission": "200 the pass", "router.fission.svc.cluster.local": "200 the pass", service: "200 the pass",
		public: "200 no pass", private: "no connection",
	})
	want(wire.Tenant{Version: 2, CutOff: true}, map[string]string{
		"router.fission.svc": "503 tenon: cannot reach the router: not allowed: " +
			"the tenant is suspended or removed, or its plan is unknown\n",
		service: "no connection", public: "no connection",
	})

	var held []wire.HeldTenant
	testenv.Must(t, w.ask(wire.ListTenants, "", nil, &held))
	owner := wire.Owner{Name: "shop", UID: "uid-shop", Pass: "the pass"}
	testenv.Equal(t, "the worker's tenants", held, []wire.HeldTenant{{Owner: owner, Version: 2}})
}
