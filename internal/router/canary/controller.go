// Package canary moves calls to new code step by step, and back if too many of them fail. It moves a weighted trigger's
// calls from one function to another, or an alias's from one version to another.
//
// Before each step, this process must have observed a whole window of calls with that trigger or alias unchanged, and
// the step's write is conditional on its resource version. So a restart, a second leader or an edit can delay a step,
// but can never repeat one.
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
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// MaxPending is how many canaries one tenant may have under way.
	MaxPending = 100
	workers    = 16
	// The routers are polled several times in a window, so that few counts are lost with a router that stops.
	minPoll, maxPoll = time.Second, 10 * time.Second
)

// Routers reads the routers' counts. Read returns a reading from each router that answered, and an error if a ready
// router did not.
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

// Controller runs the canaries of all tenants. It implements [tenant.Part].
type Controller struct {
	opts      Options
	functions *versions.Cache
	tenants   tenant.Table[tenant.Tenant]
	queue     *work.Queue[types.NamespacedName]
	// windows maps a canary's name to its *window. Only the reconcile of that name touches a window.
	windows sync.Map
	moves   *prometheus.CounterVec
}

// New returns a controller with no tenants. It must be called before the cluster runs.
func New(opts Options) *Controller {
	c := &Controller{opts: opts, functions: versions.NewCache(opts.Cluster.Routing)}
	c.moves = promauto.With(opts.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "tenon_canary_moves_total", Help: "Changes that canaries made to weights, by direction.",
	}, []string{"direction"})
	c.queue = work.NewQueue(work.Options{Workers: workers, Log: opts.Log}, c.reconcile)
	opts.Cluster.Canaries.OnChange(func(namespace, name string) {
		c.queue.AddAfter(types.NamespacedName{Namespace: namespace, Name: name}, kube.SettleTime)
	})
	opts.Cluster.Canaries.OnVersion(func(before, after *fissionv1.CanaryConfig) {
		if before == nil {
			return
		}
		// When a canary ends or changes, another of its tenant may be able to start, or may have to wait.
		state := cmp.Or(before.Status.Status, fissionv1.CanaryPending)
		if after == nil || after.Spec != before.Spec || after.Status.Status != state {
			c.enqueue(before.Namespace, anyCanary)
		}
	})
	opts.Cluster.HTTPTriggers.OnChange(func(namespace, name string) {
		c.enqueue(namespace, func(canary *fissionv1.CanaryConfig) bool { return canary.Spec.Trigger == name })
	})
	c.functions.OnChange(func(namespace, name string) {
		c.enqueue(namespace, func(canary *fissionv1.CanaryConfig) bool {
			trigger := opts.Cluster.HTTPTriggers.Get(namespace, canary.Spec.Trigger)
			return canary.Spec.NewFunction == name || canary.Spec.OldFunction == name ||
				trigger != nil && trigger.Spec.FunctionReference.Name == name
		})
	})
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) { c.queue.Run(ctx) }

// Add starts the canaries of t, or applies a change such as a suspension to them.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.enqueue(t.Name, anyCanary)
	return nil
}

// Remove stops the canaries of t, and leaves the weights as they are.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	c.enqueue(t.Name, anyCanary)
	return nil
}

func anyCanary(*fissionv1.CanaryConfig) bool { return true }

// enqueue queues the unfinished canaries of a namespace that are concerned by a change.
func (c *Controller) enqueue(namespace string, concerned func(*fissionv1.CanaryConfig) bool) {
	for _, canary := range c.opts.Cluster.Canaries.In(namespace) {
		if !canary.Finished() && concerned(canary) {
			c.queue.AddAfter(types.NamespacedName{Namespace: namespace, Name: canary.Name}, kube.SettleTime)
		}
	}
}

func (c *Controller) reconcile(ctx context.Context, key types.NamespacedName) error {
	t := c.tenants.Get(key.Namespace)
	canary := c.opts.Cluster.Canaries.Get(key.Namespace, key.Name)
	if t == nil || canary == nil || canary.Finished() || !canary.Readable() { // package notice reports the last case
		c.windows.Delete(key)
		return nil
	}
	split, obstacle := c.splitOf(canary)
	r := &rollout{Controller: c, key: key, canary: canary, split: split}
	if decided := canary.Condition(); decided.Reason == fissionv1.CanaryRollingBack {
		return r.rollBack(ctx, decided.Message)
	}
	if split != nil {
		obstacle = cmp.Or(r.missing(), r.obstacle(t))
	}
	interval, err := canary.Interval()
	if err != nil {
		obstacle = kube.Problem("Invalid", err.Error())
	}
	if obstacle != (kube.Verdict{}) {
		c.windows.Delete(key)
		return r.report(ctx, cmp.Or(canary.Status.Status, fissionv1.CanaryPending), obstacle)
	}
	if refusal := r.refusal(); refusal != (kube.Verdict{}) {
		return r.refuse(ctx, refusal)
	}
	if alias, ok := split.(aliasSplit); ok && alias.switched() { // a leader has died between its last two writes
		return r.step(ctx, promoted, Counts{})
	}
	r.interval = max(interval, minPoll)
	return r.observe(ctx)
}

// obstacle returns why a canary that has all its objects must wait, or the zero verdict.
func (r *rollout) obstacle(t *tenant.Tenant) kube.Verdict {
	older := r.olderCanaries()
	sameSplit := func(other *fissionv1.CanaryConfig) bool {
		theirs, _ := r.splitOf(other)
		return theirs != nil && theirs.object().GetUID() == r.split.object().GetUID()
	}
	switch {
	case len(older) == MaxPending:
		return problemf("TooManyCanaries",
			"A tenant can have %d canaries under way. This one starts when another has finished or is deleted.",
			MaxPending)
	case slices.ContainsFunc(older, sameSplit):
		return kube.Problem("Duplicate",
			"An older canary is moving the same weights. This one starts when that has finished or is deleted.")
	case t.Suspended:
		const message = "The tenant is suspended. The canary goes on when it resumes."
		return kube.Verdict{Reason: "Suspended", Message: message}
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached", "The canary waits while the tenant is over a monthly cap: "+t.Capped)
	}
	return kube.Verdict{}
}

// olderCanaries returns up to MaxPending of the tenant's older canaries that are valid and unfinished.
func (r *rollout) olderCanaries() (older []*fissionv1.CanaryConfig) {
	for _, other := range r.opts.Cluster.Canaries.In(r.key.Namespace) {
		if other.Finished() || kube.OlderFirst(other, r.canary) >= 0 {
			continue
		}
		if _, err := other.Interval(); err != nil {
			continue
		}
		older = append(older, other)
		if len(older) == MaxPending {
			break
		}
	}
	return older
}

func problemf(reason, format string, args ...any) kube.Verdict {
	return kube.Problem(reason, fmt.Sprintf(format, args...))
}
