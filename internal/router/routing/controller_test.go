package routing

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/api/meta"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type spec = fissionv1.HTTPTriggerSpec

// world is a running controller for the domain fn.test. It must be used inside a synctest bubble.
type world struct {
	*Controller
	t    *testing.T
	api  *routingtest.API
	stop func()
}

func start(t *testing.T, api *routingtest.API, replica bool, tenants ...tenant.Tenant) *world {
	cluster := api.Connect(t)
	c := NewController(Options{
		Cluster: cluster, Plans: tenant.NewPlans(plan.Builtin(0)), Domain: "fn.test", Port: 8888, Replica: replica,
		Log: slog.New(slog.DiscardHandler),
	})
	stopCluster := lifecycle.Start(t.Context(), cluster.Run)
	testenv.Must(t, cluster.WaitForSync(t.Context()))
	for _, each := range tenants {
		testenv.Must(t, c.Add(t.Context(), each))
	}
	stopController := lifecycle.Start(t.Context(), c.Run)
	w := &world{Controller: c, t: t, api: api, stop: func() {
		stopController()
		stopCluster()
	}}
	t.Cleanup(w.stop)
	settle()
	return w
}

// settle returns once the controller has written every status, including those that it delays.
func settle() {
	time.Sleep(4 * kube.SettleTime)
	synctest.Wait()
}

func team(name string) tenant.Tenant {
	return tenant.Tenant{Name: name, Plan: plan.Team, Since: time.Now()}
}

// put creates or edits a trigger for the function f, which it creates too.
func (w *world) put(namespace, name string, s spec) {
	w.api.Put(routingtest.Function(namespace, "f"))
	w.api.Put(routingtest.Trigger(namespace, name, "f", s))
	settle()
}

func (w *world) wantStatus(namespace, name, reason, text string) {
	w.t.Helper()
	trigger := w.api.Trigger(namespace, name)
	got := meta.FindStatusCondition(trigger.Status.Conditions, fissionv1.ConditionReady)
	if got == nil || got.Reason != reason || !strings.Contains(got.Message, text) || got.ObservedGeneration != trigger.Generation {
		w.t.Errorf("%s/%s has the condition %+v, want the reason %s and %q", namespace, name, got, reason, text)
	}
}

// wantOwner checks which tenant gets a GET of a bare path or a custom host. want is "" for none.
func (w *world) wantOwner(host, path, want string) {
	w.t.Helper()
	got := ""
	if rt, _ := w.Tables().MatchShared(route.Request{Host: host, Method: "GET", Path: path}); rt != nil {
		got = rt.Tenant
	}
	if got != want {
		w.t.Errorf("%s%s goes to %q, want %q", host, path, got, want)
	}
}

func (w *world) servesOnOwnHost(namespace, path string) bool {
	rt, _ := w.Tables().MatchTenant(namespace, route.Request{Host: namespace + ".fn.test", Method: "GET", Path: path})
	return rt != nil
}

func TestATriggerThatIsNotFullyServedSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		small := tenant.Tenant{Name: "small", Plan: plan.Standard}
		w := start(t, &routingtest.API{}, false, team("shop"), small)
		w.put("shop", "first", spec{RelativeURL: "/twice"})
		w.wantStatus("shop", "first", "Routed", "Served at /twice, and at http://shop.fn.test:8888/twice")
		absent := fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "absent"}
		for i, tt := range []struct {
			namespace    string
			spec         spec
			reason, text string
			served       bool
		}{
			{"shop", spec{RelativeURL: "/{id:[}"}, "Invalid", "missing closing ]", false},
			{"shop", spec{RelativeURL: "/}{"}, "Invalid", "unbalanced", false},
			{"shop", spec{RelativeURL: "/search?q=1"}, "Invalid", "no ? or #", false},
			{"shop", spec{}, "Invalid", "add relativeurl or prefix", false},
			{"shop", spec{RelativeURL: "/absent", FunctionReference: absent}, "FunctionNotFound", `"absent"`, false},
			{"shop", spec{RelativeURL: "/router-healthz"}, "Reserved", "Tenon's own", false},
			{"shop", spec{Prefix: "/fission-function/x"}, "Reserved", "Tenon's own", false},
			{"shop", spec{RelativeURL: "/x", Host: "other.fn.test"}, "Reserved", "only the host shop.fn.test", false},
			{"shop", spec{RelativeURL: "/y", Host: "f-fna3f9c1b2d4e6f8a1.fn.test"}, "Reserved", "console function's", false},
			{"shop", spec{RelativeURL: "/0123456789ab/x"}, "Reserved", "12 hex digits", true},
			{"shop", spec{RelativeURL: "/twice"}, "Duplicate", `"first"`, true},
			{"small", spec{RelativeURL: "/z", Host: "shop.example"}, "OwnSpaceOnly", "http://small.fn.test:8888/z", true},
		} {
			name := fmt.Sprint("r", i)
			w.put(tt.namespace, name, tt.spec)
			w.wantStatus(tt.namespace, name, tt.reason, tt.text)
			if got := w.servesOnOwnHost(tt.namespace, tt.spec.RelativeURL+tt.spec.Prefix); got != tt.served {
				t.Errorf("%+v: served on its tenant's host is %t", tt.spec, got)
			}
		}

		w.api.Put(routingtest.Function("shop", "absent"))
		w.api.Delete(w.api.Trigger("shop", "first"))
		settle()
		w.wantStatus("shop", "r4", "Routed", "/absent")
		w.wantStatus("shop", "r10", "Routed", "/twice")
	})
}

func TestTheOldestClaimWins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &routingtest.API{}
		early, late := team("z"), team("a")
		w := start(t, api, false, early, late)
		// The later claim is made with the older trigger, by the tenant whose name sorts first.
		w.put("a", "other", spec{Prefix: "/other"})
		w.put("z", "hello", spec{Prefix: "/hello"})
		w.put("a", "other", spec{Prefix: "/hello"})
		w.wantStatus("a", "other", "RouteTaken", "still served at http://a.fn.test:8888/hello")
		w.wantOwner("", "/hello", "z")
		if !w.servesOnOwnHost("a", "/hello") {
			t.Error("the loser is not served on its own host")
		}

		w.put("a", "narrower", spec{RelativeURL: "/hello/there", Host: "shop.example"})
		w.wantStatus("a", "narrower", "RouteTaken", "GET shop.example/hello/there")
		w.wantOwner("shop.example", "/hello/there", "z")
		w.put("a", "free", spec{RelativeURL: "/hello", Method: "TRACE"})
		w.wantStatus("a", "free", "Routed", "")

		// Neither an edit that claims nothing new nor a restart changes the order.
		w.put("z", "hello", spec{Prefix: "/hello", KeepPrefix: true})
		w.stop()
		w = start(t, api, false, late, early)
		w.wantOwner("", "/hello", "z")

		// A tenant that has been away starts again at the back.
		testenv.Must(t, w.Remove(t.Context(), early))
		settle()
		w.wantStatus("a", "other", "Routed", "")
		early = team("z")
		testenv.Must(t, w.Add(t.Context(), early))
		settle()
		w.wantStatus("z", "hello", "RouteTaken", "")
		w.wantOwner("", "/hello", "a")
		w.stop()
		start(t, api, false, early, late).wantOwner("", "/hello", "a")
	})
}

func TestAReplicaAgreesWithTheLeaderAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := &routingtest.API{}
		tenants := []tenant.Tenant{team("a"), team("z")}
		leader := start(t, api, false, tenants...)
		leader.put("z", "hello", spec{RelativeURL: "/hello"})
		leader.put("a", "hello", spec{RelativeURL: "/hello"})
		leader.stop()
		writes := api.StatusWrites()

		replica := start(t, api, true, tenants...)
		replica.wantOwner("", "/hello", "z")
		replica.put("a", "new", spec{RelativeURL: "/new"})
		replica.wantOwner("", "/new", "a")
		if got := api.StatusWrites(); got != writes {
			t.Errorf("the replica wrote %d statuses", got-writes)
		}
	})
}

func TestAChangeOfPlanGivesAndTakesClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shop := team("shop")
		w := start(t, &routingtest.API{}, false, shop)
		w.put("shop", "cart", spec{RelativeURL: "/cart", Host: "shop.example"})
		for _, tt := range []struct{ plan, owner, reason string }{{plan.Standard, "", "OwnSpaceOnly"}, {plan.Team, "shop", "Routed"}} {
			shop.Plan = tt.plan
			testenv.Must(t, w.Add(t.Context(), shop))
			settle()
			w.wantOwner("shop.example", "/cart", tt.owner)
			w.wantStatus("shop", "cart", tt.reason, "")
			_, claimed := w.ClaimedSince(w.api.Trigger("shop", "cart"))
			if want := tt.owner != ""; claimed != want || w.Tables().IsCustomHost("shop.example") != want {
				t.Errorf("on the plan %s, claimed is %t, want the trigger and its host %t", tt.plan, claimed, want)
			}
		}
	})
}
