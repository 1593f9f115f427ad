// Package timer fires TimeTriggers, and deletes functions that have expired.
//
// All tenants share one queue that is ordered by time. Between its ticks, a schedule is an entry in that
// queue, with no goroutine and no timer of its own. A tick is recorded in the trigger's status before the
// call, so a new leader delivers the tick that the old leader left pending.
package timer

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// maxSleep bounds each wait, and so the error caused by a clock that is changed or a machine that is suspended.
const maxSleep = time.Minute

// Expirer deletes a function if its stored settings say that it has expired.
type Expirer interface {
	Expire(ctx context.Context, t tenant.Tenant, name string) error
}

// Options configure a Scheduler.
type Options struct {
	Cluster *kube.Cluster
	Router  invoke.Router
	Expirer Expirer
	// Plans gives each tenant's shortest schedule and its rate of calls. If it is nil, there are no limits.
	Plans   *tenant.Plans
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Scheduler runs the timers and expiries of all tenants. It implements [tenant.Part].
type Scheduler struct {
	functions *versions.Cache
	opts      Options
	tenants   tenant.Table[tenant.Tenant]
	limiters  tenant.Table[callLimiter]
	queue     *work.Queue[key]
	runs      *prometheus.CounterVec
	// owned maps each TimeTrigger's key to its last *ownedTick. Only the reconcile of that key touches the value.
	owned sync.Map
	// started is when Run began.
	started time.Time
}

// key names a TimeTrigger or, if expiry is set, a function.
type key struct {
	namespace, name string
	expiry          bool
}

// New returns a scheduler that watches its tenants' triggers, functions and settings.
func New(opts Options) *Scheduler {
	s := &Scheduler{opts: opts}
	s.runs = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_timer_runs_total", Help: "Calls that TimeTriggers made, by result.",
	}, []string{"result"})
	s.queue = work.NewQueue(work.Options{Log: opts.Log}, s.reconcile)
	opts.Cluster.TimeTriggers.OnChange(func(namespace, name string) {
		s.queue.Add(key{namespace: namespace, name: name})
	})
	s.functions = versions.NewCache(opts.Cluster.Routing)
	s.functions.OnChange(func(namespace, name string) {
		s.addExpiry(namespace, name)
		for _, trigger := range opts.Cluster.TimeTriggers.In(namespace) {
			if trigger.Spec.FunctionReference.Name == name {
				s.queue.Add(key{namespace: namespace, name: trigger.Name})
			}
		}
	})
	return s
}

// Run fires timers until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	s.started = time.Now()
	s.queue.Run(ctx)
}

// Add starts t's timers, or applies a change of its plan or its suspension to them.
func (s *Scheduler) Add(_ context.Context, t tenant.Tenant) error {
	if s.limiters.Get(t.Name) == nil {
		s.limiters.Put(t.Name, newCallLimiter())
	}
	s.tenants.Put(t.Name, &t)
	for _, trigger := range s.opts.Cluster.TimeTriggers.In(t.Name) {
		s.queue.Add(key{namespace: t.Name, name: trigger.Name})
	}
	for _, settings := range s.opts.Cluster.Settings.In(t.Name) {
		s.addExpiry(t.Name, settings.Name)
	}
	return nil
}

// Remove stops t's timers.
func (s *Scheduler) Remove(_ context.Context, t tenant.Tenant) error {
	s.tenants.Take(t.Name)
	s.limiters.Take(t.Name)
	return nil
}

func (s *Scheduler) addExpiry(namespace, name string) {
	if settings := s.opts.Cluster.Settings.Get(namespace, name); settings != nil && settings.Spec.ExpiresAt != nil {
		s.wake(key{namespace, name, true}, settings.Spec.ExpiresAt.Time)
	}
}

func (s *Scheduler) wake(k key, at time.Time) { s.queue.AddAfter(k, min(time.Until(at), maxSleep)) }

func (s *Scheduler) reconcile(ctx context.Context, k key) error {
	t := s.tenants.Get(k.namespace)
	switch {
	case t == nil:
		s.owned.Delete(k)
		return nil
	case !k.expiry:
		return s.tick(ctx, *t, k, false)
	case t.Suspended: // a suspended tenant's functions do not expire; Add is called when it resumes
		return nil
	}
	settings := s.opts.Cluster.Settings.Get(k.namespace, k.name)
	if settings == nil || settings.Spec.ExpiresAt == nil {
		return nil
	}
	if at := settings.Spec.ExpiresAt.Time; time.Now().Before(at) {
		s.wake(k, at)
		return nil
	}
	return s.opts.Expirer.Expire(ctx, *t, k.name)
}
