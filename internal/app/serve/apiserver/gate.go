package apiserver

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
)

// namespaceGate admits a new object only into a namespace that exists and is not being deleted.
//
// It reads the store, not a cache, and counts the creates that it has admitted and that may not be stored yet. The
// sweeper waits for those. So no object can be stored after the sweep, and turn up in a later namespace of the same
// name.
type namespaceGate struct {
	// namespaces is set by installCore, before the server runs.
	namespaces rest.Getter
	quotas     *quotas

	// mu guards creating, which counts by namespace the admitted creates whose requests have not ended.
	mu       sync.Mutex
	creating map[string]int
}

func newNamespaceGate(quotas *quotas) *namespaceGate {
	return &namespaceGate{quotas: quotas, creating: map[string]int{}}
}

func (*namespaceGate) Handles(op admission.Operation) bool { return op == admission.Create }

func (g *namespaceGate) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	name := a.GetNamespace()
	isNamespace := a.GetResource().GroupResource() == corev1.Resource("namespaces")
	if a.GetOperation() != admission.Create || name == "" || isNamespace {
		return nil
	}
	g.count(name, 1)
	if err := g.check(ctx, a); err != nil {
		g.count(name, -1)
		return err
	}
	context.AfterFunc(ctx, func() { g.count(name, -1) })
	return nil
}

func (g *namespaceGate) check(ctx context.Context, a admission.Attributes) error {
	// A context of its own, because the store names its errors after the request in the context.
	lookup, cancel := context.WithCancel(request.WithNamespace(context.Background(), ""))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	obj, err := g.namespaces.Get(lookup, a.GetNamespace(), &metav1.GetOptions{})
	if err != nil {
		return err
	}
	if obj.(*corev1.Namespace).DeletionTimestamp != nil {
		const message = "unable to create new content in namespace %s because it is being terminated"
		return admission.NewForbidden(a, fmt.Errorf(message, a.GetNamespace()))
	}
	return g.quotas.admit(ctx, a, obj.(*corev1.Namespace))
}

func (g *namespaceGate) count(namespace string, delta int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.creating[namespace] += delta
	if g.creating[namespace] == 0 {
		delete(g.creating, namespace)
	}
}

// busy reports whether an admitted create may still be stored in the namespace.
func (g *namespaceGate) busy(namespace string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.creating[namespace] > 0
}
