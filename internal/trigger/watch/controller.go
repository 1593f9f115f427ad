// Package watch runs KubernetesWatchTriggers.
//
// Each has a goroutine and a watch of its own, in its own namespace. They share no
// queue and no connection, so a slow function holds up only its own trigger.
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
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// MaxTriggers is how many one tenant may have served.
const MaxTriggers = 50

// sweepDelay is well past any lag of the cache of triggers, and the last write of a follower that was stopped.
const sweepDelay = time.Minute

// Options configure a Controller.
type Options struct {
	Cluster *kube.Cluster
	Router  invoke.Router
	// Streams keeps each trigger's checkpoint, and Calls its dead letters.
	Streams *stream.Conn
	Calls   *async.Store
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Controller is a part of each tenant.
type Controller struct {
	opts    Options
	client  dynamic.Interface
	tenants tenant.Table[tenant.Tenant]
	// slots holds a tenant's by the triggers' names. Only the visit of that tenant touches them.
	slots   tenant.Table[map[string]*slot]
	queue   *work.Queue[string]
	running sync.WaitGroup
	// checkpoints is swept by sweeps, whose only key is "".
	checkpoints checkpointStore
	sweeps      *work.Queue[string]
	events      *prometheus.CounterVec
	watches     prometheus.Gauge
}

// slot runs the followers of one trigger, one after the other.
type slot struct {
	follower *follower
	// cancel is nil while it is stopped. done is closed when the last run has ended.
	cancel context.CancelFunc
	done   chan struct{}
}

// New returns a controller that follows the triggers of its tenants.
func New(opts Options) *Controller {
	with := promauto.With(opts.Metrics)
	c := &Controller{
		opts: opts, client: opts.Cluster.Unshared(),
		events:  with.NewCounterVec(prometheus.CounterOpts{Name: "tenon_watch_events_total", Help: "Events of watch triggers, by result."}, []string{"result"}),
		watches: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_watches", Help: "Watch triggers that are running."}),
	}
	c.queue = work.NewQueue(work.Options{Log: opts.Log}, c.visit)
	c.checkpoints = openCheckpoints(opts.Streams)
	c.sweeps = work.NewQueue(work.Options{Log: opts.Log}, func(ctx context.Context, _ string) error {
		return sweep(ctx, c.checkpoints, opts.Cluster.WatchTriggers.All)
	})
	opts.Cluster.WatchTriggers.OnChange(func(namespace, _ string) { c.wake(namespace) })
	opts.Cluster.Functions.OnChange(func(namespace, _ string) { c.wake(namespace) })
	return c
}

// Run works until ctx ends.
func (c *Controller) Run(ctx context.Context) {
	c.sweeps.AddAfter("", sweepDelay)
	defer lifecycle.Start(ctx, c.sweeps.Run)()
	c.queue.Run(ctx)
	c.running.Wait()
}

// Add starts t's watches, or has them follow a change of its standing.
func (c *Controller) Add(_ context.Context, t tenant.Tenant) error {
	c.tenants.Put(t.Name, &t)
	c.wake(t.Name)
	return nil
}

// Remove ends them.
func (c *Controller) Remove(_ context.Context, t tenant.Tenant) error {
	c.tenants.Take(t.Name)
	c.queue.Add(t.Name)
	return nil
}

func (c *Controller) wake(namespace string) {
	if c.slots.Get(namespace) != nil || len(c.opts.Cluster.WatchTriggers.In(namespace)) > 0 {
		c.queue.AddAfter(namespace, kube.SettleTime)
	}
}

func (c *Controller) visit(ctx context.Context, namespace string) (err error) {
	before, slots := *cmp.Or(c.slots.Get(namespace), &map[string]*slot{}), map[string]*slot{}
	c.slots.Put(namespace, &slots) // before the triggers are read, so that wake misses no deletion
	var triggers []*fissionv1.KubernetesWatchTrigger
	t := c.tenants.Get(namespace)
	if t != nil {
		triggers = c.opts.Cluster.WatchTriggers.In(namespace)
	}
	slices.SortFunc(triggers, kube.OlderFirst)
	states := make([]progress, len(triggers))
	for i, trigger := range triggers {
		s := cmp.Or(before[trigger.Name], &slot{})
		slots[trigger.Name] = s
		if states[i].verdict = c.obstacle(t, trigger, i); states[i].verdict != (kube.Verdict{}) {
			s.stop()
		} else {
			states[i] = c.keepRunning(ctx, s, trigger)
		}
	}
	for name, s := range before {
		if slots[name] == nil {
			s.stop()
			c.sweeps.AddAfter("", sweepDelay)
		}
	}
	if len(slots) == 0 {
		c.slots.Take(namespace)
	}
	for i, trigger := range triggers {
		err = errors.Join(err, c.report(ctx, trigger, states[i]))
	}
	return err
}

// obstacle returns why a trigger is not run, or the zero verdict. older counts the tenant's that come before it.
func (c *Controller) obstacle(t *tenant.Tenant, trigger *fissionv1.KubernetesWatchTrigger, older int) kube.Verdict {
	if err := trigger.Validate(); err != nil {
		return kube.Problem("Invalid", err.Error())
	}
	_, err := labels.ValidatedSelectorFromSet(trigger.Spec.LabelSelector)
	switch function := trigger.Spec.FunctionReference.Name; {
	case err != nil:
		return kube.Problem("Invalid", "spec.labelselector must hold labels' names and values: "+err.Error())
	case kindOf(trigger) == kind{}:
		return kube.Problem("Invalid", "spec.type must be pod, service, replicationcontroller or job")
	case older >= MaxTriggers:
		return kube.Problem("TooManyWatches", fmt.Sprintf("A tenant can have %d watch triggers; delete some.", MaxTriggers))
	case c.opts.Cluster.Functions.Get(t.Name, function) == nil:
		return kube.Problem("FunctionNotFound", fmt.Sprintf("There is no Function %q in this namespace; create it.", function))
	case t.Suspended:
		return kube.Verdict{Reason: "Suspended", Message: "The tenant is suspended. What has changed is sent when it resumes."}
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached", "Events wait while the tenant is over a monthly cap: "+t.Capped)
	}
	return kube.Verdict{}
}

func (c *Controller) keepRunning(ctx context.Context, s *slot, trigger *fissionv1.KubernetesWatchTrigger) progress {
	if s.follower == nil || s.follower.trigger.UID != trigger.UID || s.follower.trigger.Generation != trigger.Generation {
		s.stop()
		s.follower = c.newFollower(trigger)
		c.sweeps.AddAfter("", sweepDelay)
	}
	if s.cancel == nil {
		f, previous, done := s.follower, s.done, make(chan struct{})
		ctx, s.cancel = context.WithCancel(ctx)
		s.done = done
		c.running.Go(func() {
			defer close(done)
			if previous != nil {
				<-previous // a follower is run by one goroutine at a time
			}
			c.watches.Inc()
			defer c.watches.Dec()
			f.run(ctx)
		})
	}
	return s.follower.state()
}

func (s *slot) stop() {
	if s.cancel != nil {
		s.cancel()
		s.cancel = nil
	}
}

// newFollower takes the namespace from where the trigger is, and never from its spec.
func (c *Controller) newFollower(trigger *fissionv1.KubernetesWatchTrigger) *follower {
	namespace, k := trigger.Namespace, kindOf(trigger)
	warn := func(reason, message string) { c.opts.Cluster.Warn(trigger, reason, message) }
	overflowed := func() {
		warn("CheckpointFull",
			"There is no room to record all objects that were sent. After a restart, the others are ADDED again.")
	}
	return &follower{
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
			saved:   newCheckpoint(c.checkpoints, keyOf(trigger), overflowed),
			objects: c.client.Resource(k.resource()).Namespace(namespace), selector: labels.Set(trigger.Spec.LabelSelector).String(), told: map[string]record{},
			hidden: func(obj *unstructured.Unstructured) bool {
				return k == pods && feedsBack(obj, c.opts.Cluster.WatchTriggers.In(namespace))
			},
		},
	}
}

func (c *Controller) report(ctx context.Context, trigger *fissionv1.KubernetesWatchTrigger, p progress) error {
	if p.verdict == (kube.Verdict{}) || !trigger.Readable() { // the notifier speaks of one that is not
		return nil
	}
	conditions, news := p.verdict.Apply(trigger.Status.Conditions, trigger.Generation)
	newResult := p.result != "" && p.result != trigger.Status.LastResult
	if !news && !newResult {
		return nil
	}
	p.verdict.Warn = p.verdict.Warn && news
	if err := c.opts.Cluster.Report(ctx, trigger, fissionv1.KubernetesWatchTriggerStatus{LastResult: p.result, Conditions: conditions}, p.verdict); err != nil {
		return err
	}
	if newResult && p.failed {
		c.opts.Cluster.Warn(trigger, "CallFailed", p.result)
	}
	return nil
}
