// Package notice tells the owner of an object that Tenon will not act on it, or
// on part of it, in the cases that no other controller speaks of.
package notice

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Tenants knows which namespaces are served.
type Tenants interface {
	Serves(namespace string) bool
	// Reserved reports whether a namespace can never be a tenant.
	Reserved(namespace string) bool
}

// Backend knows what it can make of valid objects.
type Backend interface {
	// Assess says why an environment cannot run, if that is so.
	Assess(*fissionv1.Environment) kube.Verdict
	UnusedInEnvironment(*fissionv1.Environment) fissionv1.Unused
	UnusedInFunction(*fissionv1.Function) fissionv1.Unused
}

// Notifier looks at each object after it has changed, and at all of a namespace's after that has.
type Notifier struct {
	cluster *kube.Cluster
	tenants Tenants
	backend Backend
	queue   *work.Queue[string]

	mu sync.Mutex
	// said holds the warnings that stand, by namespace and object, so each is given once.
	said map[string]map[types.UID]kube.Verdict
	// changed holds, by namespace and UID, the objects that wait to be looked at. One that is gone is nil.
	// The blank UID stands for all of them.
	changed map[string]map[types.UID]object
}

// New returns a notifier that follows every kind.
func New(c *kube.Cluster, tenants Tenants, backend Backend, log *slog.Logger) *Notifier {
	n := &Notifier{cluster: c, tenants: tenants, backend: backend, said: map[string]map[types.UID]kube.Verdict{}}
	n.queue = work.NewQueue(work.Options{Workers: 2, Log: log}, n.inspect)
	n.changed = map[string]map[types.UID]object{}
	c.Namespaces.OnChange(func(_, name string) { n.note(name, "", nil) })
	follow(n, c.Functions)
	follow(n, c.Environments)
	follow(n, c.Packages)
	follow(n, c.HTTPTriggers)
	follow(n, c.TimeTriggers)
	follow(n, c.WatchTriggers)
	follow(n, c.QueueTriggers)
	follow(n, c.Canaries)
	return n
}

func follow[T interface {
	comparable
	object
}](n *Notifier, store *kube.Store[T]) {
	var none T
	store.OnVersion(func(before, after T) {
		if before != none && (after == none || after.GetUID() != before.GetUID()) {
			n.note(before.GetNamespace(), before.GetUID(), nil)
		}
		if after != none {
			n.note(after.GetNamespace(), after.GetUID(), after)
		}
	})
}

func (n *Notifier) note(namespace string, uid types.UID, obj object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.changed[namespace] == nil {
		n.changed[namespace] = map[types.UID]object{}
	}
	n.changed[namespace][uid] = obj
	n.queue.AddAfter(namespace, kube.SettleTime)
}

// Run works until ctx ends.
func (n *Notifier) Run(ctx context.Context) { n.queue.Run(ctx) }

type object interface {
	client.Object
	Validate() error
}

func collect[T object](into []object, store *kube.Store[T], namespace string) []object {
	for _, obj := range store.In(namespace) {
		into = append(into, obj)
	}
	return into
}

func (n *Notifier) objects(namespace string) []object {
	c := n.cluster
	if ns := c.Namespaces.Get("", namespace); ns == nil || ns.DeletionTimestamp != nil {
		return nil
	}
	all := collect(nil, c.Functions, namespace)
	all = collect(all, c.Environments, namespace)
	all = collect(all, c.Packages, namespace)
	all = collect(all, c.HTTPTriggers, namespace)
	all = collect(all, c.TimeTriggers, namespace)
	all = collect(all, c.WatchTriggers, namespace)
	all = collect(all, c.QueueTriggers, namespace)
	return collect(all, c.Canaries, namespace)
}

// due returns the objects to look at, and the warnings that stand for the others.
// Outside a tenant that is all of them, so a write that failed is tried again.
func (n *Notifier) due(namespace string, served bool) (objects []object, others map[types.UID]kube.Verdict) {
	n.mu.Lock()
	changed := n.changed[namespace]
	delete(n.changed, namespace)
	others = map[types.UID]kube.Verdict{}
	maps.Copy(others, n.said[namespace])
	n.mu.Unlock()
	if _, all := changed[""]; all || !served {
		return n.objects(namespace), map[types.UID]kube.Verdict{}
	}
	for uid, obj := range changed {
		delete(others, uid)
		if obj != nil {
			objects = append(objects, obj)
		}
	}
	return objects, others
}

func (n *Notifier) inspect(ctx context.Context, namespace string) error {
	n.mu.Lock()
	before := n.said[namespace]
	n.mu.Unlock()
	served := n.tenants.Serves(namespace)
	objects, now := n.due(namespace, served)
	for _, obj := range objects {
		var v kube.Verdict
		if served {
			v = n.assess(obj)
		} else if v = n.inert(obj); v.Warn {
			// On a cluster Tenon has no rights outside tenants. Retire has had its chance.
			if err := n.markInert(ctx, obj, v); err != nil && !apierrors.IsForbidden(err) {
				return err
			}
		}
		if !v.Warn {
			continue
		}
		if now[obj.GetUID()] = v; before[obj.GetUID()] != v {
			n.cluster.Warn(obj, v.Reason, v.Message)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.said[namespace] = now; len(now) == 0 {
		delete(n.said, namespace)
	}
	return nil
}

// inert speaks of functions and routes only: they are where people look.
func (n *Notifier) inert(obj object) kube.Verdict {
	switch obj.(type) {
	case *fissionv1.Function, *fissionv1.HTTPTrigger:
	default:
		return kube.Verdict{}
	}
	if n.tenants.Reserved(obj.GetNamespace()) {
		return kube.Problem("NotATenant", tenant.ReservedMessage)
	}
	return kube.Problem("NotATenant", fmt.Sprintf("The namespace is not a tenant; run: kubectl label namespace %s %s=true --overwrite", obj.GetNamespace(), tenant.Label))
}

// Retire marks the objects of a tenant that is being removed, while Tenon still may.
func (n *Notifier) Retire(ctx context.Context, namespace string) error {
	for _, obj := range n.objects(namespace) {
		if err := n.markInert(ctx, obj, n.inert(obj)); err != nil {
			return err
		}
	}
	return nil
}

// markInert takes back the Ready condition of a former tenant's object.
func (n *Notifier) markInert(ctx context.Context, obj object, v kube.Verdict) error {
	var conditions []metav1.Condition
	switch o := obj.(type) {
	case *fissionv1.Function:
		conditions = o.Status.Conditions
	case *fissionv1.HTTPTrigger:
		conditions = o.Status.Conditions
	}
	if meta.FindStatusCondition(conditions, fissionv1.ConditionReady) == nil {
		return nil
	}
	conditions, news := v.Apply(conditions, obj.GetGeneration())
	if !news {
		return nil
	}
	return n.cluster.Report(ctx, obj, map[string]any{"conditions": conditions}, kube.Verdict{})
}

// assess returns the warning for a tenant's object, if it needs one.
func (n *Notifier) assess(obj object) kube.Verdict {
	switch o := obj.(type) {
	case *fissionv1.Function:
		if o.Validate() != nil {
			return kube.Verdict{} // the executor reports it, as the router does of triggers
		}
		return cmp.Or(mistyped(o), ignored(o.Unused(), n.backend.UnusedInFunction(o)))
	case *fissionv1.HTTPTrigger:
		return kube.Verdict{}
	case *fissionv1.Package, *fissionv1.Environment:
	case interface{ Readable() bool }:
		if o.Readable() {
			return mistyped(obj) // what runs it reports the rest
		}
	}
	if err := obj.Validate(); err != nil {
		return kube.Problem("Invalid", err.Error())
	}
	switch o := obj.(type) {
	case *fissionv1.Package:
		return ignored(o.Unused())
	case *fissionv1.Environment:
		if v := n.backend.Assess(o); v.Warn {
			return v
		}
		return cmp.Or(mistyped(o), ignored(o.Unused(), n.backend.UnusedInEnvironment(o)))
	}
	return kube.Verdict{}
}

func ignored(unused ...fissionv1.Unused) kube.Verdict {
	fields := slices.Concat(unused...)
	if len(fields) == 0 {
		return kube.Verdict{}
	}
	return kube.Problem("FieldsIgnored", "These have no effect: "+strings.Join(fields, "; "))
}
