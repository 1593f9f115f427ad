package work

import "k8s.io/apimachinery/pkg/types"

// Namespaced is a key that belongs to a tenant, as a types.NamespacedName does.
type Namespaced interface{ Namespace() string }

// namespaceOf is blank for other keys. Those that are a namespace's name need no turns, since each is queued once.
func namespaceOf(key any) string {
	switch key := key.(type) {
	case types.NamespacedName:
		return key.Namespace
	case Namespaced:
		return key.Namespace()
	}
	return ""
}

// turns is a workqueue.Queue that hands out one key of each namespace in turn.
type turns[K comparable] struct {
	order []string
	keys  map[string][]K
	size  int
}

func (*turns[K]) Touch(K) {}

func (t *turns[K]) Len() int { return t.size }

func (t *turns[K]) Push(key K) {
	namespace := namespaceOf(key)
	if t.keys[namespace] = append(t.keys[namespace], key); len(t.keys[namespace]) == 1 {
		t.order = append(t.order, namespace)
	}
	t.size++
}

func (t *turns[K]) Pop() K {
	namespace := t.order[0]
	keys := t.keys[namespace]
	key := keys[0]
	clear(keys[:1])
	if t.order, t.keys[namespace] = t.order[1:], keys[1:]; len(keys) > 1 {
		t.order = append(t.order, namespace)
	} else {
		delete(t.keys, namespace)
	}
	t.size--
	return key
}
