package executor

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/instance/task"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// slowTasks runs each task for a minute, in one pod.
type slowTasks struct{ TaskBackend }

func (slowTasks) TaskUse(task.Task) (quota.Use, error) { return quota.Use{Pods: 1}, nil }

func (slowTasks) RunTask(ctx context.Context, _ task.Task, _ io.Writer) error {
	select {
	case <-time.After(time.Minute):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *world) runTask(t tenant.Tenant, log io.Writer) error {
	return w.Tasks(slowTasks{}).RunTask(w.t.Context(), task.Task{Tenant: t, Log: log}, io.Discard)
}

func TestABuildEvictsTheLeastRecentlyUsedInstance(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deployAll("a", "b")
		a := w.call("a")
		w.sleep(time.Second)
		b := w.call("b")
		equal(w, "the build's error", w.runTask(w.shop, io.Discard), nil)
		equal(w, "a runs", a.running(), false)
		equal(w, "b runs", b.running(), true)
		equal(w, "reservations after the build", w.Use("shop").Pods, 1)
	}, withPods(2))
}

func TestABuildIsInterruptedIfItsQuotaStaysUsedUp(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f")
		w.begin("f")
		var log strings.Builder
		began := time.Now()
		equal(w, "the build is interrupted", errors.Is(w.runTask(w.shop, &log), task.ErrInterrupted), true)
		equal(w, "its wait", time.Since(began), capacity.QuotaTimeout)
		equal(w, "its log names the quota", strings.Contains(log.String(), "pods has the limit 1"), true)
	}, withPods(1))
}

func TestABuildNeedsAnActiveTenant(t *testing.T) {
	inWorld(t, func(w *world) {
		err := w.runTask(tenant.Tenant{Name: "other"}, io.Discard)
		equal(w, "the build of a namespace that is no tenant is interrupted", errors.Is(err, task.ErrInterrupted), true)
		shop := w.shop
		result := make(chan error)
		go func() { result <- w.runTask(shop, io.Discard) }()
		w.sleep(time.Second)
		w.changeTenant(func(t *tenant.Tenant) { t.Suspended = true })
		equal(w, "a suspended tenant's build is interrupted", errors.Is(<-result, task.ErrInterrupted), true)
	})
}
