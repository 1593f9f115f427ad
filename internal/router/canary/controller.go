// Package canary moves a weighted trigger's calls to a new function step by step,
// and back if too many of them fail.
//
// A step needs a whole window that this process has watched, with the trigger at
// one version, and its write names that version. So a restart, a second leader or
// an edit can delay a step, and none can repeat one.
package canary

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// MaxPending is how many canaries one tenant may have under way.
	MaxPending = 100
	workers    = 16
	// The routers are read several times in a window, so that one that goes takes few calls with it.
	minPoll, maxPoll = time.Second, 10 * time.Second
)

// Routers returns a reading of each router that answered, and an error if one that serves did not.
type Routers interface {
	Read(context.Context, Subject) ([]Reading, error)
}

// Options configure a Controller.
type Options struct {
	Cluster *kube.Cluster
	Routers Routers
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Controller is a part of each tenant.
type Controller struct {
	opts    Options
	tenants tenant.Table[tenant.Tenant]
	queue   *work.Queue[types.NamespacedName]
	// windows maps a canary's name to its *window, which only the visit of that name touches.
	windows sync.Map
	moves   *prometheus.CounterVec
}

// New returns a controller that follows the canaries of its tenants.
func New(opts Options) *Controller {
	c := &Controller{opts: opts}
	c.moves = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_canary_moves_total", Help: "Changes that canaries made to weights, by direction.",
	}, []string{"direction"})
	c.queue = work.NewQueue(work.Options{Workers: workers, Log: opts.Log}, c.visit)
	opts.Cluster.Canaries.OnChange(func(namespace, name string) {
		c.queue.AddAfter(types.NamespacedName{Namespace: namespace, Name: name}, kube.SettleTime)
	})
	opts.Cluster.Canaries.OnVersion(func(before, after *fissionv1.CanaryConfig) {
		if before != nil && (after == nil || after.Spec != before.Spec || after.Status.Status != cmp.Or(before.Status.Status, fissionv1.CanaryPending)) {
			c.wake(before.Namespace, every) // one may have waited for it, or must now
		}
	})
	opts.Cluster.HTTPTriggers.OnChange(func(namespace, name string) {
		c.wake(namespace, func(canary *fissionv1.CanaryConfig) bool { return canary.Spec.Trigger == name })
	})
	opts.Cluster.Functions.OnChange(func(namespace, name string) {
		c.wake(namespace, func(canary *fissionv1.CanaryConfig) bool {
			return canary.Spec.NewFunction == name || canary.Spec.OldFunction == name
		})
	})
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.queue.Run(ctx) }

// Add starts t's canaries, or has them follow a change of its standing.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.wake(t.Name, every)
	return nil
}

// Remove leaves their weights where they are.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	c.wake(t.Name, every)
	return nil
}

func every(*fissionv1.CanaryConfig) bool { return true }

func (c *Controller) wake(namespace string, concerned func(*fissionv1.CanaryConfig) bool) {
	for _, canary := range c.opts.Cluster.Canaries.In(namespace) {
		if !canary.Finished() && concerned(canary) {
			c.queue.AddAfter(types.NamespacedName{Namespace: namespace, Name: canary.Name}, kube.SettleTime)
		}
	}
}

func (c *Controller) visit(ctx context.Context, key types.NamespacedName) error {
	t, canary := c.tenants.Get(key.Namespace), c.opts.Cluster.Canaries.Get(key.Namespace, key.Name)
	if t == nil || canary == nil || canary.Finished() || !canary.Readable() { // the notifier speaks of the last
		c.windows.Delete(key)
		return nil
	}
	r := &rollout{Controller: c, key: key, canary: canary, trigger: c.opts.Cluster.HTTPTriggers.Get(key.Namespace, canary.Spec.Trigger)}
	if decided := r.condition(); decided.Reason == rollingBack {
		return r.rollBack(ctx, decided.Message)
	}
	interval, err := canary.Interval()
	obstacle := r.obstacle(t)
	if err != nil {
		obstacle = kube.Problem("Invalid", err.Error())
	}
	if obstacle != (kube.Verdict{}) {
		c.windows.Delete(key)
		return r.report(ctx, cmp.Or(canary.Status.Status, fissionv1.CanaryPending), obstacle)
	}
	r.interval = max(interval, minPoll)
	return r.observe(ctx)
}

// obstacle returns why the canary must wait, or the zero verdict.
func (r *rollout) obstacle(t *tenant.Tenant) kube.Verdict {
	spec := &r.canary.Spec
	if r.trigger == nil {
		return kube.Problem("TriggerNotFound", fmt.Sprintf("There is no HTTPTrigger %.80q in this namespace; create it.", spec.Trigger))
	}
	if _, ok := r.weights(); !ok {
		return kube.Problem("TriggerNotWeighted", fmt.Sprintf("The HTTPTrigger %q must have functionref.type function-weights, and a weight for both %.80q and %.80q.",
			spec.Trigger, spec.OldFunction, spec.NewFunction))
	}
	for _, name := range []string{spec.NewFunction, spec.OldFunction} {
		if r.opts.Cluster.Functions.Get(t.Name, name) == nil {
			return kube.Problem("FunctionNotFound", fmt.Sprintf("There is no Function %.80q in this namespace; create it.", name))
		}
	}
	older := r.olderCanaries()
	switch {
	case len(older) == MaxPending:
		return kube.Problem("TooManyCanaries", fmt.Sprintf("A tenant can have %d canaries under way. This one starts when another has finished or is deleted.", MaxPending))
	case slices.ContainsFunc(older, func(other *fissionv1.CanaryConfig) bool { return other.Spec.Trigger == spec.Trigger }):
		return kube.Problem("Duplicate", "An older canary is moving the same trigger. This one starts when that has finished or is deleted.")
	case t.Suspended:
		return kube.Verdict{Reason: "Suspended", Message: "The tenant is suspended. The canary goes on when it resumes."}
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached", "The canary waits while the tenant is over a monthly cap: "+t.Capped)
	}
	return kube.Verdict{}
}

// olderCanaries returns up to MaxPending of the tenant's that are valid and pending.
func (r *rollout) olderCanaries() (older []*fissionv1.CanaryConfig) {
	for _, other := range r.opts.Cluster.Canaries.In(r.key.Namespace) {
		if other.Finished() || kube.OlderFirst(other, r.canary) >= 0 {
			continue
		}
		if _, err := other.Interval(); err == nil {
			if older = append(older, other); len(older) == MaxPending {
				break
			}
		}
	}
	return older
}
