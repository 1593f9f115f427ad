// Package queue runs MessageQueueTriggers: it consumes Kafka and NATS JetStream, and calls a
// function for each message.
//
// Delivery is at least once. A message is acknowledged on its broker only after its response or its
// failure has been published, or it has become a dead letter among the tenant's stored calls. So if
// Tenon stops at any point before that, the message is delivered again.
package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/secrets"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Options configure Triggers.
type Options struct {
	Settings
	Cluster *kube.Cluster
	Router  invoke.Router
	Plans   *tenant.Plans
	Brokers egress.Brokers
	// DeadLetters stores the failed messages that no error topic has received.
	DeadLetters DeadLetters
	Metrics     prometheus.Registerer
	Log         *slog.Logger
}

// Triggers runs the MessageQueueTriggers of all tenants. It implements [tenant.Part]. A tenant
// that has no trigger costs one map entry.
type Triggers struct {
	functions *versions.Cache
	opts      Options
	deps      *dependencies
	tenants   tenant.Table[tenant.Tenant]
	// entries holds the entries of each namespace that has triggers, by trigger name. They need no lock: only
	// reconcile touches them, and the queue runs one reconcile at a time for a namespace.
	entries tenant.Table[map[string]*entry]
	queue   *work.Queue[string]
	running sync.WaitGroup
}

// entry is the state of the trigger with a given name, across its generations.
type entry struct {
	// current is nil while no subscription runs. done is closed once the last subscription has left its broker.
	current *subscription
	stop    context.CancelFunc
	done    chan struct{}

	// reported holds the last condition and the last warning about ignored fields, for the generation reportedFor.
	reported    [2]kube.Verdict
	reportedFor *fissionv1.MessageQueueTrigger
}

// New returns a Triggers that watches its tenants' triggers, functions and plans.
func New(opts Options) *Triggers {
	q := &Triggers{opts: opts, deps: &dependencies{
		settings:    opts.Settings,
		brokers:     opts.Brokers,
		router:      opts.Router,
		secrets:     secrets.NewWatcher(opts.Cluster.Client),
		metrics:     newMetrics(opts.Metrics),
		timings:     defaultTimings(),
		deadLetters: opts.DeadLetters,
		warn: func(trigger *fissionv1.MessageQueueTrigger, reason, message string) {
			opts.Cluster.Warn(trigger, reason, message)
		},
	}}
	q.queue = work.NewQueue(work.Options{Log: opts.Log}, q.reconcile)
	opts.Cluster.QueueTriggers.OnChange(func(namespace, _ string) { q.queue.AddAfter(namespace, kube.SettleTime) })
	q.functions = versions.NewCache(opts.Cluster.Routing)
	q.functions.OnChange(func(namespace, _ string) { q.enqueue(namespace) })
	opts.Plans.OnChange(func() { // any plan can reserve a topic
		for t := range q.tenants.All() {
			q.enqueue(t.Name)
		}
	})
	return q
}

// Run reconciles until ctx ends. It returns once every trigger has sent its last acknowledgements and commits.
func (q *Triggers) Run(ctx context.Context) {
	q.queue.Run(ctx)
	q.running.Wait()
}

// Add starts t's triggers, or applies a change of its plan or its suspension to them.
func (q *Triggers) Add(_ context.Context, t tenant.Tenant) error {
	q.tenants.Put(t.Name, &t)
	q.enqueue(t.Name)
	return nil
}

// Remove stops t's triggers.
func (q *Triggers) Remove(_ context.Context, t tenant.Tenant) error {
	q.tenants.Take(t.Name)
	q.enqueue(t.Name)
	return nil
}

func (q *Triggers) enqueue(namespace string) {
	if len(q.opts.Cluster.QueueTriggers.In(namespace)) > 0 {
		q.queue.Add(namespace)
	}
}

// reconcile starts and stops a namespace's subscriptions, and then updates its triggers' status.
func (q *Triggers) reconcile(ctx context.Context, namespace string) (err error) {
	entries := *cmp.Or(q.entries.Get(namespace), &map[string]*entry{})
	t := q.tenants.Get(namespace)
	var triggers []*fissionv1.MessageQueueTrigger
	if t != nil {
		triggers = q.opts.Cluster.QueueTriggers.In(namespace)
	}
	slices.SortFunc(triggers, kube.OlderFirst)
	obstacles := map[string]kube.Verdict{}
	running := int64(0)
	for _, trigger := range triggers {
		e := cmp.Or(entries[trigger.Name], &entry{})
		entries[trigger.Name] = e
		obstacles[trigger.Name] = q.obstacle(*t, trigger, running)
		if obstacles[trigger.Name] != (kube.Verdict{}) {
			e.halt()
			continue
		}
		running++
		if !e.isCurrent(*t, q.opts.Plans.Of(*t), trigger) {
			q.start(ctx, e, *t, trigger)
		}
	}
	for name, e := range entries {
		if _, exists := obstacles[name]; !exists && e.halt() {
			delete(entries, name)
		}
	}
	q.entries.Put(namespace, &entries)
	if len(entries) == 0 {
		q.entries.Take(namespace)
	}
	for _, trigger := range triggers {
		err = errors.Join(err, q.report(ctx, entries[trigger.Name], trigger, obstacles[trigger.Name]))
	}
	return err
}

// obstacle returns why a trigger may not run, or the zero verdict. older is how many of the
// tenant's older triggers run.
func (q *Triggers) obstacle(t tenant.Tenant, trigger *fissionv1.MessageQueueTrigger, older int64) kube.Verdict {
	if err := q.opts.Plans.Check(t); err != nil {
		return kube.Problem("TenantNotReady", "The tenant is not ready: "+err.Error())
	}
	p := q.opts.Plans.Of(t)
	switch err := admit(trigger, q.opts.Plans.All(), p, q.opts.KafkaBrokers != ""); {
	case err != nil:
		return verdictOf(err)
	case t.Suspended:
		return kube.Verdict{
			Reason:  "Suspended",
			Message: "The tenant is suspended. Messages wait on the broker until it resumes.",
		}
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached",
			"Messages wait on the broker while the tenant is over a monthly cap: "+t.Capped)
	case p.Queues.Triggers > 0 && older >= p.Queues.Triggers:
		return kube.Problem("TooManyTriggers", fmt.Sprintf(
			"The tenant's plan runs its %d oldest MessageQueueTriggers. Delete one, or ask for a larger plan.", older))
	}
	return kube.Verdict{}
}

func sameVersion(a, b *fissionv1.MessageQueueTrigger) bool {
	return a != nil && a.UID == b.UID && a.Generation == b.Generation
}

// isCurrent reports whether the running subscription was started with this trigger, tenant and plan.
func (e *entry) isCurrent(t tenant.Tenant, p *plan.Plan, trigger *fissionv1.MessageQueueTrigger) bool {
	s := e.current
	return s != nil && sameVersion(s.trigger, trigger) && s.tenant.UID == t.UID && s.tenant.Guards == t.Guards &&
		s.tenant.ImportedConsumers.Of(trigger.UID) == t.ImportedConsumers.Of(trigger.UID) &&
		reflect.DeepEqual(s.plan.Queues, p.Queues) && reflect.DeepEqual(s.plan.Network, p.Network)
}

// halt tells the subscription to stop, if there is one, and reports whether it has ended.
func (e *entry) halt() bool {
	e.current = nil
	if e.stop == nil {
		return true
	}
	e.stop()
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// start replaces e's subscription. The new subscription waits for the old to end, which keeps the messages in order.
func (q *Triggers) start(ctx context.Context, e *entry, t tenant.Tenant, trigger *fissionv1.MessageQueueTrigger) {
	e.halt()
	changed := func() { q.queue.AddAfter(t.Name, kube.SettleTime) }
	s := &subscription{
		dependencies: q.deps,
		trigger:      trigger,
		tenant:       t,
		plan:         q.opts.Plans.Of(t),
		health:       health{changed: changed},
	}
	before := e.done
	done := make(chan struct{})
	ctx, e.stop = context.WithCancel(ctx)
	e.current, e.done = s, done
	q.running.Go(func() {
		defer changed()
		defer close(done)
		if before != nil {
			<-before
		}
		s.run(ctx)
	})
}

// report writes a trigger's status, and emits an Event for each new warning. ready is the trigger's obstacle, if any.
func (q *Triggers) report(
	ctx context.Context, e *entry, trigger *fissionv1.MessageQueueTrigger, ready kube.Verdict,
) error {
	if !trigger.Readable() {
		return nil // the notifier reports a trigger that cannot be decoded
	}
	var ignored kube.Verdict
	var consumed string
	if e.current != nil {
		// A trigger whose function is missing still joins its group, so that it misses nothing sent meanwhile.
		ready, ignored = e.current.health.verdicts()
		consumed = e.current.health.consumedSoFar()
		missing := q.functions.Problem(trigger.Namespace, versions.RefOf(trigger.Spec.FunctionReference))
		if (ready.Ready || ready.Reason == reasonUnavailable) && missing.Reason != "" {
			ready = missing
			ready.Message += " Messages wait on the broker."
		}
	}
	if !sameVersion(e.reportedFor, trigger) {
		e.reported = [2]kube.Verdict{}
		e.reportedFor = trigger
	}
	for i, v := range []kube.Verdict{ready, ignored} {
		if v.Warn && v != e.reported[i] {
			q.opts.Cluster.Warn(trigger, v.Reason, v.Message)
		}
		e.reported[i] = v
	}
	conditions, changed := ready.Apply(trigger.Status.Conditions, trigger.Generation)
	if !changed && (consumed == "" || consumed == trigger.Status.Consumed) {
		return nil
	}
	status := fissionv1.MessageQueueTriggerStatus{Consumed: consumed, Conditions: conditions}
	return q.opts.Cluster.Report(ctx, trigger, status, kube.Verdict{})
}
