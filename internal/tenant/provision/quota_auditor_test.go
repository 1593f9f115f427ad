package provision

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

// model is one tenant at an API server that charges a create first and stores it later, with
// no quota controller. It lets a test choose what the tests on a cluster cannot: the timing.
type model struct {
	client.Client
	auditor *quotaAuditor
	// watch delivers each version late, and in order.
	watch chan func()
	lag   time.Duration

	mu       sync.Mutex
	version  int
	quota    *corev1.ResourceQuota
	stored   amounts
	seen     amounts
	requests int
}

func newModel(hard, stored amounts, lag time.Duration) (m *model, stop func()) {
	m = &model{watch: make(chan func(), 10_000), lag: lag, stored: stored, seen: maps.Clone(stored)}
	m.auditor = newQuotaAuditor(m, m, func(string) bool { return true }, slog.New(slog.DiscardHandler))
	m.store(&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Namespace: "acme"}, Spec: corev1.ResourceQuotaSpec{Hard: hard.list()}})
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { m.auditor.queue.Run(ctx) })
	wg.Go(func() {
		for {
			select {
			case deliver := <-m.watch:
				deliver()
			case <-ctx.Done():
				return
			}
		}
	})
	return m, func() { cancel(); wg.Wait() }
}

func (m *model) later(event func()) {
	due := time.Now().Add(m.lag)
	m.watch <- func() { time.Sleep(time.Until(due)); event() }
}

func (m *model) store(next *corev1.ResourceQuota) {
	before := m.quota
	m.version++
	m.quota, next.ResourceVersion = next, strconv.Itoa(m.version)
	m.later(func() { m.auditor.observe(before, next) })
}

func (m *model) Get(_ context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.requests++
	m.quota.DeepCopyInto(obj.(*corev1.ResourceQuota))
	return nil
}

type statusWriter struct {
	client.SubResourceWriter
	m *model
}

func (m *model) Status() client.SubResourceWriter { return statusWriter{m: m} }

func (w statusWriter) Update(_ context.Context, obj client.Object, _ ...client.SubResourceUpdateOption) error {
	w.m.mu.Lock()
	defer w.m.mu.Unlock()
	w.m.requests++
	if obj.GetResourceVersion() != w.m.quota.ResourceVersion {
		return apierrors.NewConflict(corev1.Resource("resourcequotas"), "", errors.New("stale"))
	}
	w.m.store(obj.(*corev1.ResourceQuota))
	return nil
}

func (m *model) cached(string) amounts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return amounts{functions: m.seen[functions]}
}

func (m *model) exact(_ context.Context, _ string, names []corev1.ResourceName) (amounts, error) {
	m.mu.Lock()
	used := amounts{}
	for _, name := range names {
		used[name] = m.stored[name]
		m.requests++
	}
	m.mu.Unlock()
	time.Sleep(5 * time.Millisecond) // so that creates get between the count and the write
	return used, nil
}

// create reports whether the quota admitted it. It ends after the delay, stored or not.
func (m *model) create(name corev1.ResourceName, delay time.Duration, succeeds bool) bool {
	m.mu.Lock()
	next, used := m.quota.DeepCopy(), amountsOf(m.quota.Status.Used)
	used[name]++
	admitted := used[name] <= amountsOf(next.Status.Hard)[name]
	if admitted {
		next.Status.Used = used.list()
		m.store(next)
	}
	m.mu.Unlock()
	time.Sleep(delay)
	if admitted && succeeds {
		m.add(name, 1)
	}
	return admitted
}

func (m *model) add(name corev1.ResourceName, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stored[name] += n
	m.later(func() {
		m.mu.Lock()
		m.seen[name] += n
		m.mu.Unlock()
		m.auditor.recount("acme")
	})
}

func (m *model) state() (stated, stored amounts, requests int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return amountsOf(m.quota.Status.Used), maps.Clone(m.stored), m.requests
}

func TestNoOrderOfCreatesPassesTheQuotaOrLeavesItMiscounted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			millis := func(most int, label string) time.Duration {
				return time.Duration(rapid.IntRange(0, most).Draw(t, label)) * time.Millisecond
			}
			hard := amounts{functions: 4, corev1.ResourcePods: 3}
			m, stop := newModel(hard, amounts{functions: 1, corev1.ResourcePods: 1}, millis(1500, "lag"))
			defer stop()
			if err := m.auditor.enforce(context.Background(), "acme", hard); err != nil {
				t.Fatal(err)
			}
			var creates sync.WaitGroup
			for range rapid.IntRange(1, 40).Draw(t, "creates") {
				name := rapid.SampledFrom([]corev1.ResourceName{functions, corev1.ResourcePods}).Draw(t, "of")
				delay, succeeds := millis(int(maxCreateTime.Milliseconds())-1, "delay"), rapid.Bool().Draw(t, "succeeds")
				creates.Go(func() { m.create(name, delay, succeeds) })
				time.Sleep(millis(700, "pause"))
			}
			creates.Wait()
			time.Sleep(10 * time.Second)
			stated, stored, requests := m.state()
			over := stored[functions] > hard[functions] || stored[corev1.ResourcePods] > hard[corev1.ResourcePods]
			if over || !maps.Equal(stated, stored) {
				t.Fatalf("the quota of %v states %v, and there are %v", hard, stated, stored)
			}
			time.Sleep(time.Hour)
			if _, _, later := m.state(); later != requests {
				t.Fatalf("a tenant at rest cost %d requests", later-requests)
			}
		})
	})
}

func opened(t *testing.T, limit, stored int64) *model {
	t.Helper()
	m, stop := newModel(amounts{functions: limit}, amounts{functions: stored}, time.Millisecond)
	t.Cleanup(stop)
	testenv.Must(t, m.auditor.enforce(t.Context(), "acme", amounts{functions: limit}))
	return m
}

func TestASteadyStreamOfFailedCreatesRefusesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := opened(t, 20, 1)
		for i := range 200 {
			if !m.create(functions, 100*time.Millisecond, false) {
				t.Fatalf("create %d was refused", i)
			}
		}
	})
}

func TestTheUseFollowsWhatTheQuotaDidNotSee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := opened(t, 2, 5)
		if m.create(functions, 0, true) {
			t.Error("a tenant over its quota was admitted")
		}
		for _, change := range []int64{-4, 3} {
			time.Sleep(2 * maxCreateTime)
			m.add(functions, change)
			time.Sleep(2 * auditGap)
			if stated, stored, _ := m.state(); !maps.Equal(stated, stored) {
				t.Errorf("after a change of %d the quota states %v, and there are %v", change, stated, stored)
			}
		}
	})
}
