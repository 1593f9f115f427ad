package executor

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/live"
	"github.com/tenon-faas/tenon/internal/work"
)

func TestNoChangeIsConfirmedWhileTheLastLeadersInstancesTakeCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written atomic.Bool
		orphansClosed := make(chan struct{})
		e := &Executor{
			opts: Options{OrphansClosed: orphansClosed, Cluster: &kube.Cluster{}}, standbys: standby.New(standby.Options{Metrics: prometheus.NewRegistry()}),
			syncs: work.NewQueue(work.Options{}, func(context.Context, string) error { return nil }),
			reports: work.NewQueue(work.Options{}, func(context.Context, types.NamespacedName) error {
				written.Store(true)
				return nil
			}),
		}
		defer lifecycle.Start(t.Context(), e.Run)()
		e.tenants.Put("shop", &tenantState{closed: true})
		defer e.tenants.Take("shop")
		change := live.Change{Namespace: "shop"}
		e.reports.Add(types.NamespacedName{Namespace: "shop", Name: "f"})
		if time.Sleep(time.Hour); written.Load() || e.Has(change) {
			t.Errorf("before the takeover, the status is written: %t, and the change live: %t", written.Load(), e.Has(change))
		}
		close(orphansClosed)
		if synctest.Wait(); !written.Load() || !e.Has(change) {
			t.Errorf("after the takeover, the status is written: %t, and the change live: %t", written.Load(), e.Has(change))
		}
	})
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
