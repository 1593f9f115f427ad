package router

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/routingtest"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) putVersion(namespace, function string, sequence int64) {
	w.put(&fissionv1.FunctionVersion{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fissionv1.VersionName(function, sequence)},
		Spec: fissionv1.FunctionVersionSpec{
			FunctionName: function, FunctionUID: w.cluster.Functions.Get(namespace, function).UID, Sequence: sequence,
		},
	})
}

func aliasTo(namespace, name, function, version string) *fissionv1.FunctionAlias {
	return &fissionv1.FunctionAlias{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       fissionv1.FunctionAliasSpec{FunctionName: function, Version: version},
	}
}

func (w *world) publish(namespace, function, version string) {
	fn := routingtest.Function(namespace, function)
	fn.Annotations = map[string]string{tenonv1.VersionAnnotation: version}
	w.put(fn)
}

// wantTarget checks that a GET is answered by the instances of a target.
func (w *world) wantTarget(url, target string, headers ...string) {
	w.t.Helper()
	w.get(url, headers...).want(200)
	testenv.Equal(w.t, "the target of "+url, w.leases[len(w.leases)-1].target, target)
}

func TestACallFollowsProductionsPointerUntilTheFunctionIsEdited(t *testing.T) {
	inWorld(t, Settings{}, func(_ *testing.T, w *world) {
		w.putVersion("shop", "f", 1)
		w.putVersion("shop", "f", 2)
		w.wantTarget("/f", "f")
		w.publish("shop", "f", "f-v2")
		w.wantTarget("/f", "f@f-v2")
		w.publish("shop", "f", "f-v1")
		w.wantTarget("/f", "f@f-v1")

		edited := w.cluster.Functions.Get("shop", "f").DeepCopy()
		edited.Spec.FunctionTimeout = 5
		w.put(edited)
		w.wantTarget("/f", "f")
	})
}

func TestTriggersAndCallsByNameReachAliasesAndVersions(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		for path, ref := range map[string]fissionv1.FunctionReference{"beta": {Alias: "beta"}, "old": {Version: "f-v1"}} {
			ref.Type, ref.Name = fissionv1.ReferenceByName, "f"
			w.route("shop", path, "f", spec{RelativeURL: "/" + path, FunctionReference: ref})
		}
		owner := bearer(w.tokenOf("shop"))
		w.get("/beta").want(404).omits("alias")
		w.get("/beta", owner...).want(404, `no stage or alias "beta"`)

		w.putVersion("shop", "f", 1)
		w.putVersion("shop", "f", 2)
		w.put(aliasTo("shop", "beta", "f", "f-v2"), aliasTo("shop", "f-staging", "f", "f-v1"))
		w.wantTarget("/beta", "f@f-v2")
		w.wantTarget("/old", "f@f-v1")
		for qualifier, want := range map[string]string{
			"beta": "f@f-v2", "staging": "f@f-v1", "f-v2": "f@f-v2", "v1": "f@f-v1", "production": "f",
		} {
			w.wantTarget("/fission-function/shop/f:"+qualifier+"/below", want, owner...)
			testenv.Equal(t, "the path", w.received().RequestURI, "/below")
		}
		w.get("/fission-function/shop/f:v3", owner...).want(404)
		w.get("/fission-function/shop/f@f-v1", owner...).want(404)

		w.put(routingtest.Function("shop", "other"))
		w.get("/fission-function/shop/other:beta", owner...).want(404)
	})
}

func TestAWeightedAliasSharesItsCalls(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.putVersion("shop", "f", 1)
		w.putVersion("shop", "f", 2)
		w.publish("shop", "f", "f-v1")
		rollout := aliasTo("shop", "f-production", "f", "f-v1")
		rollout.Annotations = map[string]string{tenonv1.ReplacesAnnotation: "f-v1"}
		rollout.Spec.SecondaryVersion, rollout.Spec.Weight = "f-v2", new(50)
		w.put(rollout)
		seen := map[string]bool{}
		for range 64 {
			w.get("/f").want(200)
			seen[w.leases[len(w.leases)-1].target] = true
		}
		if len(seen) != 2 || !seen["f@f-v1"] || !seen["f@f-v2"] {
			t.Errorf("the calls reached %v", seen)
		}
	})
}

func TestACallWaitsForTheVersionThatItsAliasHasJustMovedTo(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.route("shop", "f", "f", spec{
			Prefix: "/f", FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: "f", Alias: "live"},
		})
		w.put(aliasTo("shop", "live", "f", "f-v1"))
		w.get("/f").want(404)
		answer := w.getLater()
		w.putVersion("shop", "f", 1)
		(<-answer).want(200)
		testenv.Equal(t, "the target", w.leases[0].target, "f@f-v1")
	})
}

func TestStagesAndVersionsHavePrivateHostsOfTheirOwn(t *testing.T) {
	for _, name := range []string{"hi", strings.Repeat("long", 14)} {
		inWorld(t, Settings{}, func(t *testing.T, w *world) {
			w.addTenant(tenant.Tenant{Name: consoleTenant})
			w.route(consoleTenant, name+"-route", name, spec{RelativeURL: consolePrefix + "/" + name})
			w.putVersion(consoleTenant, name, 1)
			w.putVersion(consoleTenant, name, 2)
			w.publish(consoleTenant, name, name+"-v1")
			alias := name + "-staging"
			w.put(aliasTo(consoleTenant, alias, name, name+"-v2"))
			production := route.FunctionLabel(consoleTenant, name) + ".fn.test/"
			staging := route.StageLabel(consoleTenant, alias) + ".fn.test/"
			second := route.VersionLabel(consoleTenant, name+"-v2") + ".fn.test/"
			owner := bearer(keyOf(consoleTenant))

			w.wantTarget(production, name+"@"+name+"-v1")
			for _, url := range []string{staging, second} {
				w.get(url).want(401)
				w.get(url, bearer(keyOf("shop"))...).want(401)
				w.wantTarget(url+"page", name+"@"+name+"-v2", owner...)
				testenv.Equal(t, "what the function sees", w.received().Host+w.received().RequestURI, url+"page")
			}
			w.get(route.VersionLabel(consoleTenant, name+"-v3")+".fn.test/", owner...).want(404)

			settings := &tenonv1.FunctionSettings{ObjectMeta: metav1.ObjectMeta{Namespace: consoleTenant, Name: name}}
			settings.Spec.Public = new(false)
			settings.Spec.Stages = []tenonv1.Stage{{Alias: alias, Public: true, Variables: []fissionv1.Variable{{Name: "DB"}}}}
			w.put(settings)
			w.wantTarget(staging, name+"@"+name+"-v2@"+alias)
			w.get(production).want(401)
			w.get(second).want(401)

			// The stage becomes private while an anonymous call waits for an instance.
			w.acquire = func(context.Context, *fakeLease) error {
				settings.Spec.Stages[0].Public = false
				w.api.Put(settings)
				synctest.Wait()
				return nil
			}
			w.get(staging).want(401)
		})
	}
}
