package executor

import (
	"context"
	"errors"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/tenant/quota"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/executor/capacity"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// stubborn is a Local instance that ignores SIGTERM, and notes when it got that and when it was killed.
type stubborn struct {
	Instance
	done chan struct{}

	mu                 sync.Mutex
	terminated, killed time.Time
}

func (s *stubborn) Dial() (net.Conn, error) { return nil, net.ErrClosed }

func (s *stubborn) Done() <-chan struct{} { return s.done }

func (s *stubborn) Ending() *lease.Error { return nil }

func (s *stubborn) Terminate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.killed.IsZero() {
		s.terminated = time.Now()
	}
}

func (s *stubborn) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.killed.IsZero() {
		s.killed = time.Now()
		close(s.done)
	}
}

// newIdleFunction returns a function that starts no instance by itself.
func newIdleFunction(t *testing.T) *function {
	e := &Executor{ledger: capacity.NewLedger(10), metrics: newMetrics(prometheus.NewRegistry())}
	e.named = telemetry.NewStarts(10, e.series)
	e.reports = work.NewQueue(work.Options{}, func(context.Context, types.NamespacedName) error { return nil })
	t.Cleanup(lifecycle.Start(t.Context(), e.reports.Run))
	state := newTenantState(e, &terms{plan: &plan.Plan{}}, nil)
	f := &function{tenant: state, name: "f", spec: &spec{
		inputs: inputs{fn: &fissionv1.Function{}}, revision: "r", scaling: scaling{limit: 1, target: 1, max: 1, idle: time.Minute},
	}}
	state.functions = map[string]*function{f.name: f}
	t.Cleanup(state.evict)
	return f
}

func (f *function) load() (*stubborn, *instance) {
	program := &stubborn{done: make(chan struct{})}
	i := f.tenant.track(f.tenant.account.Free(quota.Use{}), program)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.admit(context.Background(), f.revision(), i)
	return program, i
}

func TestAnInstanceEndsAfterAGracePeriod(t *testing.T) {
	const never = -1
	for _, tt := range []struct {
		name               string
		end                func(*function, *instance)
		terminated, killed time.Duration
	}{
		{"replaced", func(f *function, _ *instance) { f.close() }, link.Linger, link.Linger + link.StopGrace},
		{"reaped", func(*function, *instance) {}, time.Minute, time.Minute + link.StopGrace},
		{"evicted", func(f *function, i *instance) { loaded{f, i}.GiveUp(capacity.IfIdle) }, 0, link.StopGrace},
		{"suspended", func(f *function, _ *instance) { f.tenant.evict() }, never, 0},
		{"suspended during the grace period", func(f *function, _ *instance) {
			f.close()
			time.Sleep(2 * link.Linger)
			f.tenant.evict()
		}, link.Linger, 2 * link.Linger},
	} {
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, began := newIdleFunction(t), time.Now()
				program, i := f.load()
				tt.end(f, i)
				<-i.gone
				terminated, killed := program.terminated.Sub(began), program.killed.Sub(began)
				if program.terminated.IsZero() {
					terminated = never
				}
				if terminated != tt.terminated || killed != tt.killed {
					t.Errorf("SIGTERM after %s and the kill after %s, want %s and %s", terminated, killed, tt.terminated, tt.killed)
				}
			})
		})
	}
}

func TestALoadThatSucceedsEndsTheBackoff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newIdleFunction(t)
		fail := func() time.Duration {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.startFailed(f.revision(), errors.New("no database"))
			return time.Until(f.current.retryAt)
		}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30} {
			if got := fail(); got != seconds*time.Second {
				t.Errorf("the pause is %s, want %s", got, seconds*time.Second)
			}
		}
		f.load()
		time.Sleep(21 * 24 * time.Hour)
		if got := fail(); got != time.Second {
			t.Errorf("after a success the pause is %s, want 1s", got)
		}
	})
}
