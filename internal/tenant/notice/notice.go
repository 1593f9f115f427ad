// Package notice warns the owner of an object that Tenon will not act on it, or on part of it, in the cases that no
// other controller reports: the namespace is no tenant, the object is invalid, or a field has no effect. Each warning
// is one Event, and is not repeated while it holds.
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

// Backend reports which settings of a valid object the backend of instances cannot honour.
type Backend interface {
	// Assess says why an environment cannot run, if that is so.
	Assess(*fissionv1.Environment) kube.Verdict
	UnusedInEnvironment(*fissionv1.Environment) fissionv1.Unused
	UnusedInFunction(*fissionv1.Function) fissionv1.Unused
}

// Notifier inspects each object after it has changed, and all objects of a namespace after the Namespace has changed.
type Notifier struct {
	cluster *kube.Cluster
	tenants Tenants
	backend Backend
	queue   *work.Queue[string]

	// mu guards warned and changed.
	mu sync.Mutex
	// warned holds the warnings that still apply, by namespace and object, so that each is given once.
	warned map[string]map[types.UID]kube.Verdict
	// changed holds, by namespace and UID, the objects that wait to be inspected. An object that is gone is nil. The
	// blank UID stands for all objects of the namespace.
	changed map[string]map[types.UID]object
}

// New returns a notifier that watches every kind. It must be called before the cluster runs.
func New(c *kube.Cluster, tenants Tenants, backend Backend, log *slog.Logger) *Notifier {
	n := &Notifier{
		cluster: c, tenants: tenants, backend: backend,
		warned: map[string]map[types.UID]kube.Verdict{}, changed: map[string]map[types.UID]object{},
	}
	n.queue = work.NewQueue(work.Options{Workers: 2, Log: log}, n.inspect)
	c.Namespaces.OnChange(func(_, name string) { n.markChanged(name, "", nil) })
	watchKind(n, c.Functions)
	watchKind(n, c.Environments)
	watchKind(n, c.Packages)
	watchKind(n, c.HTTPTriggers)
	watchKind(n, c.TimeTriggers)
	watchKind(n, c.WatchTriggers)
	watchKind(n, c.QueueTriggers)
	watchKind(n, c.Canaries)
	watchKind(n, c.Versions)
	watchKind(n, c.Aliases)
	return n
}

func watchKind[T interface {
	comparable
	object
}](n *Notifier, store *kube.Store[T]) {
	var none T
	store.OnVersion(func(before, after T) {
		if before != none && (after == none || after.GetUID() != before.GetUID()) {
			n.markChanged(before.GetNamespace(), before.GetUID(), nil)
		}
		if after != none {
			n.markChanged(after.GetNamespace(), after.GetUID(), after)
		}
	})
}

func (n *Notifier) markChanged(namespace string, uid types.UID, obj object) {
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
	all = collect(all, c.Versions, namespace)
	all = collect(all, c.Aliases, namespace)
	return collect(all, c.Canaries, namespace)
}

// due returns the objects to inspect, and the warnings that still apply to the others. Outside a tenant it returns all
// objects, so that a write that failed is tried again.
func (n *Notifier) due(namespace string, served bool) (objects []object, others map[types.UID]kube.Verdict) {
	n.mu.Lock()
	changed := n.changed[namespace]
	delete(n.changed, namespace)
	others = map[types.UID]kube.Verdict{}
	maps.Copy(others, n.warned[namespace])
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
	before := n.warned[namespace]
	n.mu.Unlock()
	served := n.tenants.Serves(namespace)
	objects, now := n.due(namespace, served)
	for _, obj := range objects {
		v, err := n.verdictOn(ctx, obj, served)
		if err != nil {
			return err
		}
		if !v.Warn {
			continue
		}
		now[obj.GetUID()] = v
		if before[obj.GetUID()] != v {
			n.cluster.Warn(obj, v.Reason, v.Message)
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.warned[namespace] = now
	if len(now) == 0 {
		delete(n.warned, namespace)
	}
	return nil
}

// verdictOn returns the warning for an object, if it needs one. Outside a tenant it also marks the object not ready.
func (n *Notifier) verdictOn(ctx context.Context, obj object, served bool) (kube.Verdict, error) {
	if served {
		return n.assess(obj), nil
	}
	v := n.notATenant(obj)
	if !v.Warn {
		return v, nil
	}
	// On a cluster Tenon has no rights outside tenants. There Retire has marked the objects while it still could.
	if err := n.markNotReady(ctx, obj, v); err != nil && !apierrors.IsForbidden(err) {
		return v, err
	}
	return v, nil
}

// notATenant returns the warning for an object outside any tenant. Only Functions and HTTPTriggers get one, since
// they are where people look.
func (n *Notifier) notATenant(obj object) kube.Verdict {
	switch obj.(type) {
	case *fissionv1.Function, *fissionv1.HTTPTrigger:
	default:
		return kube.Verdict{}
	}
	if n.tenants.Reserved(obj.GetNamespace()) {
		return kube.Problem("NotATenant", tenant.ReservedMessage)
	}
	fix := fmt.Sprintf("kubectl label namespace %s %s=true --overwrite", obj.GetNamespace(), tenant.Label)
	return kube.Problem("NotATenant", "The namespace is not a tenant; run: "+fix)
}

// Retire marks the objects of a tenant that is being removed as not ready, while Tenon still has the rights to.
func (n *Notifier) Retire(ctx context.Context, namespace string) error {
	for _, obj := range n.objects(namespace) {
		if err := n.markNotReady(ctx, obj, n.notATenant(obj)); err != nil {
			return err
		}
	}
	return nil
}

// markNotReady sets the Ready condition of a former tenant's object to v. An object that never had one gets none.
func (n *Notifier) markNotReady(ctx context.Context, obj object, v kube.Verdict) error {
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
	conditions, changed := v.Apply(conditions, obj.GetGeneration())
	if !changed {
		return nil
	}
	return n.cluster.Report(ctx, obj, map[string]any{"conditions": conditions}, kube.Verdict{})
}

// assess returns the warning for a tenant's object, if it needs one.
func (n *Notifier) assess(obj object) kube.Verdict {
	switch o := obj.(type) {
	case *fissionv1.Function:
		if o.Validate() != nil {
			return kube.Verdict{} // the executor reports an invalid Function, and the router an invalid HTTPTrigger
		}
		return cmp.Or(mistyped(o), ignored(o.Unused(), n.backend.UnusedInFunction(o)))
	case *fissionv1.HTTPTrigger:
		return kube.Verdict{}
	case *fissionv1.Package, *fissionv1.Environment, *fissionv1.FunctionVersion, *fissionv1.FunctionAlias:
	case interface{ Readable() bool }:
		if o.Readable() {
			return mistyped(obj) // the controller of the kind reports its other problems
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
