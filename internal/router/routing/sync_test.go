package routing

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// routerWith returns a router whose tenant shop has so many functions, each with a trigger of its name.
func routerWith(t *testing.T, functions int) *Controller {
	items := map[string][]any{}
	for i := range functions {
		meta := metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("f", i)}
		items["functions"] = append(items["functions"], fissionv1.Function{ObjectMeta: meta})
		items["httptriggers"] = append(items["httptriggers"], fissionv1.HTTPTrigger{ObjectMeta: meta, Spec: fissionv1.HTTPTriggerSpec{
			RelativeURL: "/" + meta.Name, Methods: []string{"GET"},
			FunctionReference: fissionv1.FunctionReference{Type: fissionv1.ReferenceByName, Name: meta.Name},
		}})
	}
	kinds := map[string]schema.GroupVersionKind{
		"functions": fissionv1.GroupVersion.WithKind("FunctionList"), "httptriggers": fissionv1.GroupVersion.WithKind("HTTPTriggerList"),
		"functionsettings": tenonv1.GroupVersion.WithKind("FunctionSettingsList"), "namespaces": {Version: "v1", Kind: "NamespaceList"},
	}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch resource := path.Base(r.URL.Path); {
		case r.URL.Query().Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest) // so that it lists
		case r.URL.Query().Has("watch"):
			<-r.Context().Done()
		default:
			version, kind := kinds[resource].ToAPIVersionAndKind()
			_ = json.NewEncoder(w).Encode(map[string]any{"apiVersion": version, "kind": kind, "items": items[resource]})
		}
	}))
	t.Cleanup(api.Close)
	cluster, err := kube.NewForRouter(&rest.Config{Host: api.URL})
	testenv.Must(t, err)
	r := NewController(Options{
		Cluster: cluster, Plans: tenant.NewPlans(plan.Builtin(0)), Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(lifecycle.Start(t.Context(), cluster.Run))
	syncing, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	testenv.Must(t, cluster.WaitForSync(syncing))
	testenv.Must(t, r.Add(t.Context(), tenant.Tenant{Name: "shop", Plan: plan.Team}))
	return r
}

func TestAChangeOfOneFunctionLeavesTheOtherRoutesAlone(t *testing.T) {
	allocations := map[int]float64{}
	for _, functions := range []int{20, 2000} {
		r := routerWith(t, functions)
		routes := r.tenants.Get("shop")
		before := routes.published.current.Load().own
		allocations[functions] = testing.AllocsPerRun(100, func() {
			outdated := *routes.entries["f7"]
			outdated.inputs.generation--
			routes.entries["f7"] = &outdated
			if !r.Has(live.Change{Namespace: "shop", Function: live.Version{Name: "f7"}}) {
				t.Fatal("the router does not have the change")
			}
		})
		after := routes.published.current.Load().own
		if len(after) != functions || slices.Equal(before, after) {
			t.Errorf("of %d routes there are %d, and one was replaced: %t", functions, len(after), !slices.Equal(before, after))
		}
		routes.publishAllLocked()
		if !slices.Equal(after, routes.published.current.Load().own) {
			t.Errorf("with %d routes, the table differs from one that is made afresh", functions)
		}
	}
	if allocations[2000] > 1.5*allocations[20] {
		t.Errorf("allocations for one change, by the number of functions: %v", allocations)
	}
}
