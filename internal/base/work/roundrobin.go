package work

import "k8s.io/apimachinery/pkg/types"

// Namespaced is a key that belongs to a tenant, as a types.NamespacedName does.
type Namespaced interface{ Namespace() string }

// namespaceOf returns the namespace that a key belongs to, or "". A key that is itself a namespace's name needs no
// round-robin, since it is in the queue at most once.
func namespaceOf(key any) string {
	switch key := key.(type) {
	case types.NamespacedName:
		return key.Namespace
	case Namespaced:
		return key.Namespace()
	}
	return ""
}

// roundRobin is a workqueue.Queue that hands out one key of each namespace before a second of any.
type roundRobin[K comparable] struct {
	// order lists the namespaces that have keys, the next to be served first.
	order []string
	keys  map[string][]K
	size  int
}

func (*roundRobin[K]) Touch(K) {}

func (r *roundRobin[K]) Len() int { return r.size }

func (r *roundRobin[K]) Push(key K) {
	namespace := namespaceOf(key)
	r.keys[namespace] = append(r.keys[namespace], key)
	if len(r.keys[namespace]) == 1 {
		r.order = append(r.order, namespace)
	}
	r.size++
}

func (r *roundRobin[K]) Pop() K {
	namespace := r.order[0]
	keys := r.keys[namespace]
	key := keys[0]
	clear(keys[:1])
	r.order = r.order[1:]
	if len(keys) > 1 {
		r.keys[namespace] = keys[1:]
		r.order = append(r.order, namespace)
	} else {
		delete(r.keys, namespace)
	}
	r.size--
	return key
}
