// Package queue runs MessageQueueTriggers: it consumes Kafka and NATS JetStream, and calls a function for each message.
//
// A message is acknowledged on its broker once its answer or its failure has been published,
// or it is a dead letter among the tenant's stored calls. So whatever stops Tenon, the message comes again.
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
	// DeadLetters takes the failed messages that no error topic does.
	DeadLetters DeadLetters
	Metrics     prometheus.Registerer
	Log         *slog.Logger
}

// Triggers is a part of each tenant. One that has no trigger costs it a map entry.
type Triggers struct {
	opts    Options
	common  *common
	tenants tenant.Table[tenant.Tenant]
	// spaces holds, for a namespace that has triggers, their entries by name. Only its own turn in the queue touches them.
	spaces  tenant.Table[map[string]*entry]
	queue   *work.Queue[string]
	running sync.WaitGroup
}

// entry is what is known of the triggers of one name.
type entry struct {
	// current is nil while none runs, and done is closed once the last one has let go of its broker.
	current *subscription
	stop    context.CancelFunc
	done    chan struct{}

	// said holds the condition and the warning that were last given, of the version saidOf.
	said   [2]kube.Verdict
	saidOf *fissionv1.MessageQueueTrigger
}

// New returns triggers that follow the objects of their tenants.
func New(opts Options) *Triggers {
	q := &Triggers{opts: opts, common: &common{
		settings: opts.Settings, brokers: opts.Brokers, router: opts.Router, secrets: secrets.NewWatcher(opts.Cluster.Client),
		metrics: newMetrics(opts.Metrics), pace: usualPace(), deadLetters: opts.DeadLetters,
		warn: func(trigger *fissionv1.MessageQueueTrigger, reason, message string) {
			opts.Cluster.Warn(trigger, reason, message)
		},
	}}
	q.queue = work.NewQueue(work.Options{Log: opts.Log}, q.visit)
	opts.Cluster.QueueTriggers.OnChange(func(namespace, _ string) { q.queue.AddAfter(namespace, kube.SettleTime) })
	opts.Cluster.Functions.OnChange(func(namespace, _ string) { q.revisit(namespace) })
	opts.Plans.OnChange(func() { // any plan can reserve a topic
		for t := range q.tenants.All() {
			q.revisit(t.Name)
		}
	})
	return q
}

// Run works until ctx ends, and returns once every broker knows how far its triggers have come.
func (q *Triggers) Run(ctx context.Context) {
	q.queue.Run(ctx)
	q.running.Wait()
}

// Add starts t's triggers, or has them follow a change of its plan or standing.
func (q *Triggers) Add(_ context.Context, t tenant.Tenant) error {
	q.tenants.Put(t.Name, &t)
	q.revisit(t.Name)
	return nil
}

// Remove stops them.
func (q *Triggers) Remove(_ context.Context, t tenant.Tenant) error {
	q.tenants.Take(t.Name)
	q.revisit(t.Name)
	return nil
}

func (q *Triggers) revisit(namespace string) {
	if len(q.opts.Cluster.QueueTriggers.In(namespace)) > 0 {
		q.queue.Add(namespace)
	}
}

// visit starts and stops a namespace's subscriptions, and then brings its triggers' status up to date.
func (q *Triggers) visit(ctx context.Context, namespace string) (err error) {
	entries := *cmp.Or(q.spaces.Get(namespace), &map[string]*entry{})
	t := q.tenants.Get(namespace)
	var triggers []*fissionv1.MessageQueueTrigger
	if t != nil {
		triggers = q.opts.Cluster.QueueTriggers.In(namespace)
	}
	slices.SortFunc(triggers, kube.OlderFirst)
	barred, running := map[string]kube.Verdict{}, int64(0)
	for _, trigger := range triggers {
		e := cmp.Or(entries[trigger.Name], &entry{})
		entries[trigger.Name], barred[trigger.Name] = e, q.bar(*t, trigger, running)
		if barred[trigger.Name] != (kube.Verdict{}) {
			e.halt()
		} else if running++; !e.runs(*t, q.opts.Plans.Of(*t), trigger) {
			q.start(ctx, e, *t, trigger)
		}
	}
	for name, e := range entries {
		if _, exists := barred[name]; !exists && e.halt() {
			delete(entries, name)
		}
	}
	if q.spaces.Put(namespace, &entries); len(entries) == 0 {
		q.spaces.Take(namespace)
	}
	for _, trigger := range triggers {
		err = errors.Join(err, q.report(ctx, entries[trigger.Name], trigger, barred[trigger.Name]))
	}
	return err
}

// bar returns why a trigger may not run beside so many older ones, or the zero verdict.
func (q *Triggers) bar(t tenant.Tenant, trigger *fissionv1.MessageQueueTrigger, older int64) kube.Verdict {
	if err := q.opts.Plans.Check(t); err != nil {
		return kube.Problem("TenantNotReady", "The tenant is not ready: "+err.Error())
	}
	p := q.opts.Plans.Of(t)
	switch err := admit(trigger, q.opts.Plans.All(), p, q.opts.KafkaBrokers != ""); {
	case err != nil:
		return verdictOf(err)
	case t.Suspended:
		return kube.Verdict{Reason: "Suspended", Message: "The tenant is suspended. Messages wait on the broker until it resumes."}
	case t.Capped != "":
		return kube.Problem("MonthlyCapReached", "Messages wait on the broker while the tenant is over a monthly cap: "+t.Capped)
	case p.Queues.Triggers > 0 && older >= p.Queues.Triggers:
		return kube.Problem("TooManyTriggers", fmt.Sprintf("The tenant's plan runs its %d oldest MessageQueueTriggers. Delete one, or ask for a larger plan.", older))
	}
	return kube.Verdict{}
}

func sameVersion(a, b *fissionv1.MessageQueueTrigger) bool {
	return a != nil && a.UID == b.UID && a.Generation == b.Generation
}

func (e *entry) runs(t tenant.Tenant, p *plan.Plan, trigger *fissionv1.MessageQueueTrigger) bool {
	s := e.current
	return s != nil && sameVersion(s.trigger, trigger) && s.tenant.UID == t.UID && s.tenant.Guards == t.Guards &&
		s.tenant.ImportedConsumers.Of(trigger.UID) == t.ImportedConsumers.Of(trigger.UID) &&
		reflect.DeepEqual(s.plan.Queues, p.Queues) && reflect.DeepEqual(s.plan.Network, p.Network)
}

// halt stops the subscription, if there is one, and reports whether it has ended.
func (e *entry) halt() bool {
	if e.current = nil; e.stop == nil {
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

// start replaces e's subscription. The new one waits for the old, which keeps the messages in order.
func (q *Triggers) start(ctx context.Context, e *entry, t tenant.Tenant, trigger *fissionv1.MessageQueueTrigger) {
	e.halt()
	changed := func() { q.queue.AddAfter(t.Name, kube.SettleTime) }
	s := &subscription{common: q.common, trigger: trigger, tenant: t, plan: q.opts.Plans.Of(t), health: health{changed: changed}}
	before, done := e.done, make(chan struct{})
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

func (q *Triggers) report(ctx context.Context, e *entry, trigger *fissionv1.MessageQueueTrigger, ready kube.Verdict) error {
	if !trigger.Readable() {
		return nil // the notifier speaks of it
	}
	var ignored kube.Verdict
	var consumed string
	if function := trigger.Spec.FunctionReference.Name; e.current != nil {
		// It joins its group all the same, so that it misses nothing that is sent meanwhile.
		ready, ignored = e.current.health.verdicts()
		consumed = e.current.health.consumedSoFar()
		if (ready.Ready || ready.Reason == reasonUnavailable) && q.opts.Cluster.Functions.Get(trigger.Namespace, function) == nil {
			ready = kube.Problem("FunctionNotFound", fmt.Sprintf("There is no Function %q in this namespace; create it. Messages wait on the broker.", function))
		}
	}
	if !sameVersion(e.saidOf, trigger) {
		e.said, e.saidOf = [2]kube.Verdict{}, trigger
	}
	for i, v := range []kube.Verdict{ready, ignored} {
		if v.Warn && v != e.said[i] {
			q.opts.Cluster.Warn(trigger, v.Reason, v.Message)
		}
		e.said[i] = v
	}
	conditions, news := ready.Apply(trigger.Status.Conditions, trigger.Generation)
	if !news && (consumed == "" || consumed == trigger.Status.Consumed) {
		return nil
	}
	status := fissionv1.MessageQueueTriggerStatus{Consumed: consumed, Conditions: conditions}
	return q.opts.Cluster.Report(ctx, trigger, status, kube.Verdict{})
}
