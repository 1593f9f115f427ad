package billing

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// busyJanuary fakes one namespace, whose functions were called in January only.
type busyJanuary struct {
	known atomic.Bool
	mu    sync.Mutex
	ns    *corev1.Namespace
}

func (b *busyJanuary) Known() bool { return b.known.Load() }

func (b *busyJanuary) Month(_ types.UID, now time.Time) usage.Counts {
	if now.UTC().Month() != time.January || !b.Known() {
		return usage.Counts{}
	}
	return usage.Counts{Calls: 12, GBMicroseconds: 4_999_999, BytesOut: 100}
}

func (b *busyJanuary) Get(_, _ string) *corev1.Namespace {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ns.DeepCopy()
}

func (b *busyJanuary) In(string) []*corev1.Namespace { return []*corev1.Namespace{b.Get("", "")} }

func (*busyJanuary) OnChange(func(_, _ string)) {}

func (b *busyJanuary) SetNamespaceCondition(_ context.Context, _ *corev1.Namespace, c corev1.NamespaceCondition) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ns.Status.Conditions = append(b.ns.Status.Conditions[:1], c)
	return nil
}

func TestTheCPUCapIsReachedByWholeSeconds(t *testing.T) {
	for used, want := range map[int64]int{0: 0, 2_999_999: 0, 3_000_000: 1} {
		reached := reachedCaps(plan.Monthly{CPUSeconds: 3}, usage.Counts{Calls: 9, CPUMicroseconds: used}, time.Now())
		testenv.Equal(t, fmt.Sprintf("the caps reached by %d µs", used), len(reached), want)
		for _, q := range reached {
			testenv.Equal(t, "the cap", fmt.Sprint(q.Quota, " ", q.Limit, " ", q.Used), "monthly.cpuSeconds 3 3")
		}
	}
}

func TestACapHoldsThroughARestartUntilTheMonthTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2000, 1, 31, 23, 59, 0, 0, time.UTC)))
		b := &busyJanuary{ns: namespace("1", "Active")}
		lead := func() (stop func()) {
			c := &caps{namespaces: b, conditions: b, use: b, reached: func(tenant.Tenant, quotaUse) {}}
			c.plans = tenant.NewPlans(plan.Set{plan.Team: {Monthly: plan.Monthly{Calls: 10, GBSeconds: 5, BytesOut: 100}}})
			c.queue = work.NewQueue(work.Options{Workers: 1, Log: quiet()}, c.reconcile)
			b.known.Store(false)
			c.enqueueAll()
			return lifecycle.Start(t.Context(), c.run, c.queue.Run)
		}
		after := func(d time.Duration, want string) {
			t.Helper()
			time.Sleep(d)
			testenv.Must(t, same(fmt.Sprint("the cap at ", time.Now().UTC()), tenant.Of(b.Get("", "")).Capped, want))
		}
		const capped = "The cap monthly.calls is 10, and 12 are used; the cap monthly.bytesOut is 100, and 100 are used. " +
			"Calls are refused until 2000-02-01T00:00:00Z, or until the plan is raised."
		stop := lead()
		b.known.Store(true)
		after(2*time.Second, capped)
		stop()
		defer lead()()
		after(10*time.Second, capped) // though this leader knows of no usage yet
		b.known.Store(true)
		after(47*time.Second, capped)
		after(2*time.Second, "")
	})
}
