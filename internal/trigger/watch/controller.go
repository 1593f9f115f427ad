// Package watch runs KubernetesWatchTriggers: it calls a function for each change of the objects
// that a trigger selects.
//
// Each trigger has a goroutine and a watch of its own, limited to its own namespace. Triggers share
// no queue and no connection, so a slow function delays only its own trigger. A checkpoint of what
// was sent lets a new leader continue where the old leader stopped.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// MaxTriggers is how many watch triggers are run for one tenant.
const MaxTriggers = 50

// cleanupDelay is the wait before stale checkpoints are deleted. It is well above any lag of the
// cache of triggers, and the time that a stopped runner takes for its last write.
const cleanupDelay = time.Minute

// Options configure a Controller.
type Options struct {
	Cluster *kube.Cluster
	Router  invoke.Router
	// Streams stores each trigger's checkpoint, and Calls stores its dead letters.
	Streams *stream.Conn
	Calls   *async.Store
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Controller runs the watch triggers of all tenants. It implements [tenant.Part].
type Controller struct {
	functions *versions.Cache
	opts      Options
	client    dynamic.Interface
	tenants   tenant.Table[tenant.Tenant]
	// entries holds each tenant's entries, by trigger name. Only the reconcile of that tenant touches them.
	entries     tenant.Table[map[string]*entry]
	queue       *work.Queue[string]
	running     sync.WaitGroup
	checkpoints checkpointStore
	// cleanups deletes stale checkpoints. Its only key is "".
	cleanups *work.Queue[string]
	events   *prometheus.CounterVec
	watches  prometheus.Gauge
}

// entry runs the runners of one trigger's generations, one after the other.
type entry struct {
	runner *runner
	// cancel is nil while the runner is stopped. done is closed when the last run has ended.
	cancel context.CancelFunc
	done   chan struct{}
}

// New returns a controller that watches its tenants' triggers and functions.
func New(opts Options) *Controller {
	with := promauto.With(opts.Metrics)
	c := &Controller{
		opts: opts, client: opts.Cluster.Unshared(),
		events: with.NewCounterVec(prometheus.CounterOpts{
			Name: "tenon_watch_events_total",
			Help: "Events of watch triggers, by result.",
		}, []string{"result"}),
		watches: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_watches", Help: "Watch triggers that are running."}),
	}
	c.queue = work.NewQueue(work.Options{Log: opts.Log}, c.reconcile)
	c.checkpoints = openCheckpoints(opts.Streams)
	c.cleanups = work.NewQueue(work.Options{Log: opts.Log}, func(ctx context.Context, _ string) error {
		return deleteStaleCheckpoints(ctx, c.checkpoints, opts.Cluster.WatchTriggers.All)
	})
	opts.Cluster.WatchTriggers.OnChange(func(namespace, _ string) { c.wake(namespace) })
	c.functions = versions.NewCache(opts.Cluster.Routing)
	c.functions.OnChange(func(namespace, _ string) { c.wake(namespace) })
	return c
}

// Run reconciles until ctx ends, and then waits for the triggers to stop.
func (c *Controller) Run(ctx context.Context) {
	c.cleanups.AddAfter("", cleanupDelay)
	defer lifecycle.Start(ctx, c.cleanups.Run)()
	c.queue.Run(ctx)
	c.running.Wait()
}

// Add starts t's watches, or applies a change of its suspension or monthly cap to them.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.wake(t.Name)
	return nil
}

// Remove stops t's watches.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	c.queue.Add(t.Name)
	return nil
}

func (c *Controller) wake(namespace string) {
	if c.entries.Get(namespace) != nil || len(c.opts.Cluster.WatchTriggers.In(namespace)) > 0 {
		c.queue.AddAfter(namespace, kube.SettleTime)
	}
}

// reconcile starts and stops a namespace's runners, and then updates its triggers' status.
func (c *Controller) reconcile(ctx context.Context, namespace string) (err error) {
	before := *cmp.Or(c.entries.Get(namespace), &map[string]*entry{})
	entries := map[string]*entry{}
	c.entries.Put(namespace, &entries) // before the triggers are read, so that wake misses no deletion
	var triggers []*fissionv1.KubernetesWatchTrigger
	t := c.tenants.Get(namespace)
	if t != nil {
		triggers = c.opts.Cluster.WatchTriggers.In(namespace)
	}
	slices.SortFunc(triggers, kube.OlderFirst)
	states := make([]progress, len(triggers))
	for i, trigger := range triggers {
		e := cmp.Or(before[trigger.Name], &entry{})
		entries[trigger.Name] = e
		states[i].verdict = c.obstacle(t, trigger, i)
		if states[i].verdict != (kube.Verdict{}) {
			e.stop()
		} else {
			states[i] = c.keepRunning(ctx, e, trigger)
		}
	}
	for name, e := range before {
		if entries[name] == nil {
			e.stop()
			c.cleanups.AddAfter("", cleanupDelay)
		}
	}
	if len(entries) == 0 {
		c.entries.Take(namespace)
	}
	for i, trigger := range triggers {
		err = errors.Join(err, c.report(ctx, trigger, states[i]))
	}
	return err
}

// obstacle returns why a trigger may not run, or the zero verdict. older is the number of the tenant's older triggers.
func (c *Controller) obstacle(t *tenant.Tenant, trigger *fissionv1.KubernetesWatchTrigger, older int) kube.Verdict {
	if err := trigger.Validate(); err != nil {
		return kube.Problem("Invalid", err.Error())
	}
	_, err := labels.ValidatedSelectorFromSet(trigger.Spec.LabelSelector)
	missing := c.functions.Problem(t.Name, versions.RefOf(trigger.Spec.FunctionReference))
	switch {
	case err != nil:
		return kube.Problem("Invalid", "spec.labelselector must hold labels' names and values: "+err.Error())
	case kindOf(trigger) == kind{}:
		return kube.Problem("Invalid", "spec.type must be pod, service, replicationcontroller or job")
	case older >= MaxTriggers:
		return kube.Problem("TooManyWatches",
			fmt.Sprintf("A tenant can have %d watch triggers; delete some.", MaxTriggers))
	case missing.Reason != "":
		return missing
	case t.Suspended:
		return kube.Verdict{
			Reason:  "Suspended",
			Message: "The tenant is suspended. What has changed is sent when it resumes.",
		}
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached", "Events wait while the tenant is over a monthly cap: "+t.Capped)
	}
	return kube.Verdict{}
}

// keepRunning makes sure that a runner for the trigger's current generation is running, and returns its progress.
func (c *Controller) keepRunning(ctx context.Context, e *entry, trigger *fissionv1.KubernetesWatchTrigger) progress {
	if e.runner == nil || e.runner.trigger.UID != trigger.UID || e.runner.trigger.Generation != trigger.Generation {
		e.stop()
		e.runner = c.newRunner(trigger)
		c.cleanups.AddAfter("", cleanupDelay)
	}
	if e.cancel == nil {
		r := e.runner
		previous := e.done
		done := make(chan struct{})
		ctx, e.cancel = context.WithCancel(ctx)
		e.done = done
		c.running.Go(func() {
			defer close(done)
			if previous != nil {
				<-previous // only one goroutine at a time may run a runner
			}
			c.watches.Inc()
			defer c.watches.Dec()
			r.run(ctx)
		})
	}
	return e.runner.state()
}

func (e *entry) stop() {
	if e.cancel != nil {
		e.cancel()
		e.cancel = nil
	}
}

// newRunner returns a runner that watches the trigger's own namespace. It never takes the namespace from the spec.
func (c *Controller) newRunner(trigger *fissionv1.KubernetesWatchTrigger) *runner {
	namespace := trigger.Namespace
	k := kindOf(trigger)
	warn := func(reason, message string) { c.opts.Cluster.Warn(trigger, reason, message) }
	overflowed := func() {
		warn("CheckpointFull",
			"There is no room to record all objects that were sent. After a restart, the others are ADDED again.")
	}
	return &runner{
		trigger: trigger, router: c.opts.Router, limiter: rate.NewLimiter(callRate, callBurst), events: c.events,
		changed: func() { c.wake(namespace) },
		warn:    warn,
		keep: func(ctx context.Context, letter async.DeadLetter) error {
			t := c.tenants.Get(namespace)
			if t == nil {
				return errors.New("the namespace is no tenant")
			}
			return c.opts.Calls.Keep(ctx, *t, letter)
		},
		feed: feed{
			saved:    newCheckpoint(c.checkpoints, keyOf(trigger), overflowed),
			objects:  c.client.Resource(k.resource()).Namespace(namespace),
			selector: labels.Set(trigger.Spec.LabelSelector).String(),
			known:    map[string]sentObject{},
			hidden: func(obj *unstructured.Unstructured) bool {
				return k == pods && feedsBack(obj, c.opts.Cluster.WatchTriggers.In(namespace))
			},
		},
	}
}

func (c *Controller) report(ctx context.Context, trigger *fissionv1.KubernetesWatchTrigger, p progress) error {
	if p.verdict == (kube.Verdict{}) || !trigger.Readable() { // the notifier reports an unreadable trigger
		return nil
	}
	conditions, changed := p.verdict.Apply(trigger.Status.Conditions, trigger.Generation)
	newResult := p.result != "" && p.result != trigger.Status.LastResult
	if !changed && !newResult {
		return nil
	}
	p.verdict.Warn = p.verdict.Warn && changed
	status := fissionv1.KubernetesWatchTriggerStatus{LastResult: p.result, Conditions: conditions}
	if err := c.opts.Cluster.Report(ctx, trigger, status, p.verdict); err != nil {
		return err
	}
	if newResult && p.failed {
		c.opts.Cluster.Warn(trigger, "CallFailed", p.result)
	}
	return nil
}
