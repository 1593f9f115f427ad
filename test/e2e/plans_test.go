package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// endlessJS answers /stream with one line and never ends that answer. It never answers /hang.
const endlessJS = `
const { PassThrough } = require("stream");
module.exports = async ({ request }) => {
  if (request.url === "/hang") await new Promise(() => {});
  if (request.url !== "/stream") return { status: 200, body: "done" };
  const body = new PassThrough();
  body.write("open\n");
  return { status: 200, body };
};`

func TestAPlanBoundsCalls(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.tenantOnPlan(t, object{"calls": object{"perSecond": 1, "burst": 3}})
	other := s.tenant(t)
	ns.deploy(function{name: "f", code: endlessJS, spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 }})
	other.deploy(function{name: "f", code: says("other")})
	ns.await("/f", 200)

	var refused answer
	testenv.Eventually(t, func() error {
		for _, a := range concurrently(20, func() answer { return ns.get("/f") }) {
			if a.status == 429 {
				refused = a
			}
		}
		return refused.is(429, "rate of 1 calls a second")
	})
	equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	equal(t, "the other tenant", countStatuses(concurrently(1, func() answer { return other.get("/f") })), "[200:1]")
	ns.await("/f", 200)

	ns.setOwnPlan(object{"calls": object{"perSecond": "unlimited", "inFlight": 2, "bodySize": "1Ki"}})
	testenv.Eventually(t, func() error {
		return ns.do("POST", "/f", bytes.NewReader(make([]byte, 1025))).is(413, "limit of 1024 bytes")
	})
	var streams []io.Closer
	refusals := 0
	testenv.Eventually(t, func() error { // until every router refuses
		response, err := open(t.Context(), "GET", s.router+"/f/stream", nil, "Host", ns.host(), "Connection", "close")
		testenv.Must(t, err)
		if response.StatusCode == http.StatusOK {
			_, err = bufio.NewReader(response.Body).ReadString('\n')
			streams = append(streams, response.Body)
			refusals = 0
			return cmp.Or(err, fmt.Errorf("%d streams are open", len(streams)))
		}
		refusals++
		return cmp.Or(response.Body.Close(), same("refusals in a row", refusals, 1+15*(routerCount()-1)))
	})
	if len(streams) < 2 || len(streams) > 2*routerCount() { // a router learns of another's calls a moment late
		t.Errorf("%d streams are open, with a limit of 2", len(streams))
	}
	testenv.Eventually(t, func() error { return ns.get("/f").is(429, "2 calls in flight") })
	for _, stream := range streams {
		testenv.Must(t, stream.Close())
	}
	ns.await("/f", 200)

	ns.setOwnPlan(object{"calls": object{"longestTimeout": "1s"}})
	testenv.Eventually(t, func() error {
		return same("statuses", countStatuses(concurrently(10, func() answer {
			return ns.do("POST", "/f", bytes.NewReader(make([]byte, 1025)), "Connection", "close")
		})), "[200:10]")
	})
	ns.await("/f/hang", 504, "timeout of 1s")
}

func TestBadPlansLeaveTheLastGoodOnes(t *testing.T) {
	t.Parallel()
	s := alonePlain(t)
	ns := s.tenantOnPlan(t, object{"calls": object{"bodySize": 10}})
	ns.deploy(function{name: "f", code: says("served")})
	const problem = `line 4: "quotas.funtions" is no setting`
	bad := []byte("plans:\n  pro:\n    quotas:\n      funtions: 3\n")
	refused := func(state admin.PlansState) error {
		return cmp.Or(lacks(state.Error, problem), lacks(strings.Join(state.Plans, " "), ns.name))
	}
	s.awaitPlans(t, s.writePlans(t, bad), refused)
	s.awaitOutput(t, "refused the plans")
	if onCluster {
		(&testNamespace{t, s, "tenon"}).awaitEvent("PlansRefused", problem)
	}

	s.crash(t)
	s.awaitPlans(t, s.writePlans(t, bad), refused)
	ns.await("/f", 200, "served")
	ns.do("POST", "/f", strings.NewReader("eleven byte")).want(t, 413)
	file := filepath.Join(tempDir(t), "plans.yaml")
	testenv.Must(t, os.WriteFile(file, bad, 0o644))
	for _, args := range [][]string{{"plans"}, {"plans", "check", file}} {
		contains(t, s.runTenonAtController(t, 1, args...), problem)
	}
	if !onCluster {
		contains(t, (&server{flags: []string{"--plans-config", file}}).startFails(t), problem)
	}

	s.setPlan(t, ns.name, object{})
	testenv.Eventually(t, func() error { return ns.do("POST", "/f", strings.NewReader("eleven byte")).is(200) })
	contains(t, s.runTenonAtController(t, 0, "plans"), "standard\n", ns.name)
}

func TestSuspendResumeAndChangePlan(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns, late := s.tenant(t), s.tenant(t)
	name := unique("f")
	ns.deploy(function{name: name, code: testdata(t, "actions.js")})
	late.deploy(function{name: name, code: says("late")})
	late.awaitTrigger(name, "RouteTaken")
	bare := func() answer { return fetch(t.Context(), "GET", s.router+"/"+name, nil) }
	instance := bare().want(t, 200).body

	contains(t, s.runTenonAtController(t, 0, "tenants", "suspend", ns.name), ns.name, "suspended")
	ns.awaitPhase(tenant.Suspended)
	ns.awaitEvent("Suspended")
	bare().want(t, 403, "suspended") // a suspended tenant keeps its claim to the path
	ns.getAsOperator("/fission-function/"+ns.name+"/"+name).want(t, 403, "suspended")
	contains(t, s.runTenonAtController(t, 0, "tenants", "--phase", "suspended"), ns.name)

	contains(t, s.runTenonAtController(t, 0, "tenants", "resume", ns.name), "active")
	ns.awaitPhase(tenant.Active)
	omits(t, bare().want(t, 200).body, instance, "late")

	contains(t, s.runTenonAtController(t, 1, "tenants", "plan", ns.name, "gold"), `no plan "gold"`, "standard")
	contains(t, s.runTenonAtController(t, 0, "tenants", "plan", ns.name, "standard"), "standard")
	testenv.Eventually(t, func() error { return bare().is(200, "late") })
	contains(t, s.runTenonAtController(t, 1, "tenants", "suspend", "kube-system"), "is not a tenant")
	fetch(t.Context(), "POST", s.controller(t)+"/tenants/"+ns.name+"/resume", nil, "Authorization", "Bearer "+ns.token()).want(t, 401)
}
