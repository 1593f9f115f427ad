package e2e

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestLabelOnAndOff(t *testing.T) {
	t.Parallel()
	s := alone(t)
	ns := s.namespace(t, "acme")
	ns.create(ns.objects(function{name: "w", code: testdata(t, "actions.js"), env: withPool(2)})...)
	ns.awaitEvent("NotATenant", "kubectl label namespace acme fission.io/managed=true")
	ns.get("/w").want(t, 404)
	equal(t, "processes before the label", s.running(t), 0)

	ns.label(tenant.Label, "true")
	ns.awaitPhase(tenant.Active)
	first := ns.get("/w").want(t, 200).body
	ns.awaitEvent("Registered")
	ns.awaitTrigger("w", "Routed")
	token := ns.token()

	call := ns.hold("/w")
	ns.label(tenant.Label, nil)
	ns.await("/w", 404)
	ns.awaitPhase(tenant.Deregistering)
	call.release().want(t, 200)
	ns.awaitPhase(tenant.Removed)
	equal(t, "processes after the label", s.running(t), 0)
	fetch(t.Context(), "GET", s.router+"/w", nil).want(t, 404)
	ns.get("/fission-function/acme/w", "Authorization", "Bearer "+token).want(t, 401)
	ns.awaitEvent("Deregistered", "objects are kept")
	ns.awaitFunction("w", "NotATenant")
	ns.awaitTrigger("w", "NotATenant")
	s.awaitOutput(t, `msg="registered namespace" namespace=acme`)
	s.awaitOutput(t, `msg="deregistered namespace" namespace=acme`)

	ns.label(tenant.Label, "true")
	ns.awaitPhase(tenant.Active)
	if ns.get("/w").want(t, 200).body == first {
		t.Error("the instance from before the removal answered")
	}
	ns.awaitFunction("w", "Deployed")
	ns.awaitTrigger("w", "Routed")
}

func TestObjectsInAnyOrder(t *testing.T) {
	t.Parallel()
	s := sharedPlain(t)
	for _, order := range [][]int{{0, 1, 2, 3, 4}, {4, 3, 2, 1, 0}, {3, 2, 4, 1, 0}, {2, 4, 0, 3, 1}, {4, 1, 3, 0, 2}, {1, 3, 2, 0, 4}} {
		ns := s.namespace(t, unique("order"))
		objects := ns.objects(function{name: "f", code: says(ns.name), source: true})
		for _, step := range order {
			if step < len(objects) {
				ns.create(objects[step])
			} else {
				ns.label(tenant.Label, "true")
			}
		}
		ns.await("/f", 200, ns.name)
	}
}

func TestANamespaceMadeAgainInheritsNothing(t *testing.T) {
	t.Parallel()
	s := shared(t)
	name := unique("again")
	var oldToken string
	for round := range 5 {
		ns := s.namespace(t, name, tenant.Label, "true")
		if a := ns.get("/f"); a.status == 200 {
			t.Fatalf("round %d: the empty namespace answered %q", round, a.body)
		}
		want := fmt.Sprint("round ", round)
		ns.create(ns.objects(function{name: "f", code: says(want)})...)
		testenv.Eventually(t, func() error {
			a := ns.get("/f")
			if a.status == 200 {
				equal(t, "the answer", a.body, want)
			}
			return a.is(200)
		})
		ns.get("/fission-function/"+name+"/f", "Authorization", "Bearer "+oldToken).want(t, 401)
		oldToken = ns.token()
		ns.destroy()
	}
}

func TestAFailedTenantSaysWhyAndRecovers(t *testing.T) {
	t.Parallel()
	s := shared(t)
	ns := s.namespace(t, unique("failed"), tenant.Label, "true", tenant.PlanLabel, "gold")
	ns.deploy(function{name: "f", code: says("hi")})
	ns.awaitPhase(tenant.Failed)
	const why = `there is no plan "gold"`
	contains(t, s.kubectl(t, "describe", "namespace", ns.name), "Failed", "isolation: "+why, "standard, team")
	ns.awaitEvent("Failed", why)
	ns.getAsOperator("/f").want(t, 503, why)
	omits(t, ns.get("/f").want(t, 503).body, "gold")
	table, err := s.shell(t.Context(), binary, "tenants", "--phase", "failed").Output()
	testenv.Must(t, err)
	contains(t, string(table), ns.name, why)

	ns.label(tenant.PlanLabel, plan.Team)
	ns.awaitPhase(tenant.Active)
	ns.await("/f", 200, "hi")
	s.awaitOutput(t, `msg="resync succeeded" namespace=`+ns.name)
}

func TestWhichNamespacesAreTenants(t *testing.T) {
	t.Parallel()
	s := (&server{flags: []string{"--accept-enabled-label"}, environ: []string{"FISSION_RESOURCE_NAMESPACES= listed, both ,"}}).start(t)
	s.namespace(t, "plain")
	s.namespace(t, "false", tenant.Label, "false")
	s.namespace(t, "kube-extra", tenant.Label, "true").awaitEvent("Reserved")
	both := s.namespace(t, "both", tenant.Label, "true")
	both.label(tenant.Label, nil)
	for _, ns := range []*testNamespace{
		both, s.namespace(t, "listed"), s.namespace(t, "enabled", tenant.EnabledLabel, "true"),
		s.namespace(t, "made", tenant.Label, "true", "managed-by", "fission-console"),
	} {
		ns.awaitPhase(tenant.Active)
	}
	tenants, err := s.admin.List(t.Context(), "")
	testenv.Must(t, err)
	var got []string
	for _, status := range tenants {
		got = append(got, fmt.Sprint(status.Name, " ", status.Phase, " ", status.Source, " ", status.Plan))
	}
	equal(t, "tenants", strings.Join(got, "; "),
		"both active env team; enabled active watcher team; listed active env team; made active watcher standard")
}

func TestTrackOnly(t *testing.T) {
	t.Parallel()
	s := startPlain(t, "--removal-strategy", "track-only")
	kept, deleted := s.tenant(t), s.tenant(t)
	for _, ns := range []*testNamespace{kept, deleted} {
		ns.deploy(function{name: "w", code: testdata(t, "actions.js")})
		instance := ns.get("/w").want(t, 200).body
		ns.label(tenant.Label, nil)
		ns.awaitPhase(tenant.Removed)
		ns.get("/w").want(t, 200, instance)
	}
	deleted.destroy()
	deleted.await("/w", 404)
	s.awaitMetric(t, "tenon_instances", 1)

	s.crash(t)
	kept.get("/w").want(t, 200)
	kept.awaitPhase(tenant.Removed)

	s.flags = nil
	s.crash(t)
	kept.get("/w").want(t, 404)
}

func TestTenantsComeAndGoWhileAnotherIsUnderLoad(t *testing.T) {
	t.Parallel()
	s := start(t)
	busy := s.tenant(t)
	busy.deploy(function{name: "w", code: testdata(t, "actions.js"), spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 }})
	instance := busy.get("/w").want(t, 200).body
	traffic := startLoad(t, 2, func() answer { return fetch(t.Context(), "GET", s.router+"/w/sleep/10", nil) })
	var others []*testNamespace
	for i := range 20 {
		ns := s.namespace(t, unique("passing"), tenant.Label, "true")
		ns.create(ns.objects(function{name: "w", code: says(ns.name)})...) // on the busy tenant's path, too
		ns.awaitTrigger("w", "RouteTaken")
		if i%5 == 0 { // an instance is slow to start with the race detector, so only some of the tenants get one
			ns.await("/w", 200, ns.name)
		}
		others = append(others, ns)
	}
	for i, ns := range others {
		if i%2 == 0 {
			ns.label(tenant.Label, nil)
		} else {
			ns.delete(ns.object())
		}
	}
	s.awaitMetric(t, "tenon_instances", 1)
	s.awaitMetric(t, `tenon_tenants{phase="active",source="watcher"}`, 1)
	answers := traffic.stop(t)
	equal(t, "calls that the busy tenant's one instance answered", countBodies(t, answers)[instance], len(answers))
}

func TestLabelCyclesLeaveNothingBehind(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	ns := s.namespace(t, "cycling")
	ns.create(&corev1.Secret{ObjectMeta: ns.meta("s")})
	ns.create(ns.objects(function{name: "f", language: golang, code: goSays("hi"), env: withPool(1), spec: func(f *fissionv1.FunctionSpec) {
		f.Secrets = []fissionv1.Reference{{Name: "s"}}
	}})...)
	cycle := func(n int) {
		for range n {
			ns.label(tenant.Label, "true")
			ns.awaitPhase(tenant.Active)
			ns.get("/f").want(t, 200, "hi")
			ns.label(tenant.Label, nil)
			ns.awaitPhase(tenant.Removed)
		}
		ns.awaitFunction("f", "NotATenant")
	}
	cycle(3) // what is set up on first use is no leak
	before := map[string]float64{"go_goroutines": s.metric(t, "go_goroutines"), "process_open_fds": s.metric(t, "process_open_fds")}
	cycle(50)
	for name, was := range before {
		testenv.Eventually(t, func() error {
			if now := s.metric(t, name); now > was {
				return fmt.Errorf("%s rose from %v to %v", name, was, now)
			}
			return nil
		})
	}
	equal(t, "processes", len(s.sandboxed(t)), 0)
	for _, dir := range []string{"code", "sandboxes"} {
		left, err := os.ReadDir(filepath.Join(s.dir, "scratch", dir))
		testenv.Must(t, err)
		equal(t, "entries in "+dir, len(left), 0)
	}
}

// No step waits for Tenon, so Tenon's view lags behind for most of the run.
func TestAnyOrderOfEventsEndsAsTheObjectsImply(t *testing.T) {
	t.Parallel()
	s := start(t)
	type model struct {
		labelled bool
		plan     string
		code     string
	}
	for seed := range uint64(2) {
		random := rand.New(rand.NewPCG(seed, 0))
		names := []string{fmt.Sprint("a", seed), fmt.Sprint("b", seed), fmt.Sprint("c", seed), fmt.Sprint("d", seed)}
		models := map[string]*model{}
		for step := range 60 {
			ns := &testNamespace{t, s, names[random.IntN(len(names))]}
			switch m, action := models[ns.name], random.IntN(20); {
			case m == nil:
				m = &model{labelled: action < 10, code: fmt.Sprint("step ", step)}
				models[ns.name] = m
				s.namespace(t, ns.name, tenant.Label, fmt.Sprint(m.labelled))
				ns.create(ns.objects(function{name: "f", code: says(m.code)})...)
			case action < 10:
				m.labelled = action < 7
				ns.label(tenant.Label, fmt.Sprint(m.labelled))
			case action < 13:
				m.plan = []string{"team", "standard", "unknown"}[action-10]
				ns.label(tenant.PlanLabel, m.plan)
			case action < 16:
				ns.get("/f")
			case action < 19:
				ns.destroy()
				delete(models, ns.name)
			case random.IntN(3) == 0:
				s.crash(t)
			}
		}
		for _, name := range names {
			ns := &testNamespace{t, s, name}
			m := models[name]
			testenv.Eventually(t, func() error {
				status, _ := s.admin.Get(t.Context(), name)
				what := fmt.Sprintf("seed %d: %s, which is %+v,", seed, name, m)
				switch {
				case m == nil:
					return cmp.Or(same(what, status.Phase, ""), ns.get("/f").is(404))
				case !m.labelled: // its phase is blank if Tenon never saw it labelled, and removed otherwise
					return cmp.Or(same(what+" is not served", slices.Contains([]tenant.Phase{"", tenant.Removed}, status.Phase), true),
						ns.get("/f").is(404))
				case m.plan == "unknown":
					return same(what, status.Phase, tenant.Failed)
				}
				return cmp.Or(same(what, status.Phase, tenant.Active),
					same(what, status.Plan, cmp.Or(m.plan, "team")), same(what, ns.get("/f").body, m.code))
			})
			if status, err := s.admin.Get(t.Context(), name); err == nil {
				ns.awaitPhase(status.Phase)
			}
		}
	}
}
