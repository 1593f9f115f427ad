package executor

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/work"
)

func TestNoStatusIsWrittenWhileTheLastLeadersInstancesTakeCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var written atomic.Bool
		tookOver := make(chan struct{})
		e := &Executor{
			opts: Options{TookOver: tookOver}, standbys: standby.New(standby.Options{Metrics: prometheus.NewRegistry()}),
			syncs: work.NewQueue(work.Options{}, func(context.Context, string) error { return nil }),
			reports: work.NewQueue(work.Options{}, func(context.Context, types.NamespacedName) error {
				written.Store(true)
				return nil
			}),
		}
		defer lifecycle.Start(t.Context(), e.Run)()
		e.reports.Add(types.NamespacedName{Namespace: "shop", Name: "f"})
		if time.Sleep(time.Hour); written.Load() {
			t.Error("it is written before the takeover")
		}
		close(tookOver)
		if synctest.Wait(); !written.Load() {
			t.Error("it is not written after the takeover")
		}
	})
}
