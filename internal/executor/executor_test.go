package executor

import (
	"context"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/test/testenv"
)

// haunted is a backend with an orphan that may run the function with that UID.
type haunted struct {
	Backend
	Finder
	function types.UID
}

func (h *haunted) OrphanMayServe(fn *fissionv1.Function) bool { return fn.UID == h.function }

func TestAnOrphanHoldsUpOnlyTheFunctionThatItMayRun(t *testing.T) {
	backend := &haunted{function: "f"}
	e := &Executor{opts: Options{Backend: backend, Cluster: &kube.Cluster{}}}
	e.reports = work.NewQueue(work.Options{}, e.report)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	defer e.reports.Run(stopped)
	state := &tenantState{Executor: e, closed: true, functions: map[string]*function{}}
	for _, name := range []string{"f", "g"} {
		fn := &fissionv1.Function{}
		fn.UID = types.UID(name)
		state.functions[name] = &function{tenant: state, spec: &spec{inputs: inputs{fn: fn}, revision: "new"}}
	}
	e.tenants.Put("shop", state)
	isLive := func(name string) bool {
		return e.Has(live.Change{Namespace: "shop", Function: live.Version{Name: name}})
	}
	if isLive("f") || !isLive("g") {
		t.Errorf("with an orphan of f, f is live: %t, and g: %t", isLive("f"), isLive("g"))
	}
	// The cluster has no client, so a write of the status would panic.
	testenv.Must(t, e.report(t.Context(), types.NamespacedName{Namespace: "shop", Name: "f"}))
	backend.function = ""
	if !isLive("f") {
		t.Error("f is not live once its orphan is gone")
	}
}

// closing is an instance whose Close gives what it is sent.
type closing struct {
	Shared
	closed chan bool
}

func (c closing) Close() bool { return <-c.closed }

func TestANewRevisionIsToldOnlyOnceTheOldInstanceIsClosed(t *testing.T) {
	for _, closed := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			reports := work.NewQueue(work.Options{}, func(context.Context, types.NamespacedName) error { return nil })
			defer lifecycle.Start(t.Context(), reports.Run)()
			f := &function{tenant: &tenantState{Executor: &Executor{reports: reports}}, spec: &spec{inputs: inputs{fn: &fissionv1.Function{}}, revision: "new"}}
			old := closing{closed: make(chan bool)}
			if f.fence(&instance{shared: old}); f.assess().news {
				t.Error("it is told while the instance is being closed")
			}
			old.closed <- closed
			if synctest.Wait(); f.assess().news != closed {
				t.Errorf("Close gave %t, and it is told: %t", closed, !closed)
			}
		})
	}
}
