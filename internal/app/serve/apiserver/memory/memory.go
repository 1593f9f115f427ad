// Package memory holds Kubernetes objects that show the state of this process, and so are never stored.
package memory

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// History is how many changes back a watch can start, and how far it can fall behind.
const History = 2048

// Object is a pointer to an API type.
type Object interface {
	comparable
	runtime.Object
	metav1.Object
}

// Objects holds the objects of one kind, and their recent changes. A writer never waits for a watcher.
type Objects[T Object] struct {
	empty T

	// mu guards the fields below. The objects in all and in changes are never modified, so they may be read without
	// it.
	mu  sync.Mutex
	all map[types.NamespacedName]T
	// changes holds the last History changes, the newest last. Each raised version by one.
	changes []change[T]
	version uint64
	// changed is closed by the next change. It is nil while nobody waits.
	changed chan struct{}
}

// change is one write. before is nil for a new object.
type change[T Object] struct {
	before, after T
	deleted       bool
}

// New returns an empty set of objects of empty's kind.
//
// Versions start at random, so that a version from an earlier run is not taken for one of this run. They fit in 31
// bits, in which Fission's CLI compares them.
func New[T Object](empty T) *Objects[T] {
	return &Objects[T]{empty: empty, all: map[types.NamespacedName]T{}, version: 1 + rand.Uint64N(1<<30)}
}

func keyOf(obj metav1.Object) types.NamespacedName {
	return types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

func copyOf[T Object](obj T) T { return obj.DeepCopyObject().(T) }

func format(version uint64) string { return strconv.FormatUint(version, 10) }

// Add takes obj, which the caller must not use again.
func (o *Objects[T]) Add(obj T) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.recordLocked(change[T]{before: o.all[keyOf(obj)], after: obj})
}

// Update edits an object, if it is still there.
func (o *Objects[T]) Update(key types.NamespacedName, edit func(T)) { o.edit(key, edit, false) }

// Delete removes an object. edit gives it the last state that watchers see.
func (o *Objects[T]) Delete(key types.NamespacedName, edit func(T)) { o.edit(key, edit, true) }

func (o *Objects[T]) edit(key types.NamespacedName, edit func(T), deleted bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if before, ok := o.all[key]; ok {
		after := copyOf(before)
		edit(after)
		o.recordLocked(change[T]{before, after, deleted})
	}
}

func (o *Objects[T]) recordLocked(c change[T]) {
	o.version++
	c.after.SetResourceVersion(format(o.version))
	if c.deleted {
		delete(o.all, keyOf(c.after))
	} else {
		o.all[keyOf(c.after)] = c.after
	}
	if len(o.changes) == History {
		o.changes[0] = change[T]{} // so that its objects can be collected
		o.changes = o.changes[1:]
	}
	o.changes = append(o.changes, c)
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}

// Get returns a copy of an object.
func (o *Objects[T]) Get(key types.NamespacedName) (obj T, found bool) {
	o.mu.Lock()
	obj, found = o.all[key]
	o.mu.Unlock()
	if !found {
		return obj, false
	}
	return copyOf(obj), true
}

// List returns copies of the objects that match, by namespace and name, and the version at which that was so.
func (o *Objects[T]) List(match func(T) bool) (list []T, resourceVersion string) {
	list, version := o.list(match)
	return list, format(version)
}

func (o *Objects[T]) list(match func(T) bool) (list []T, version uint64) {
	o.mu.Lock()
	for _, obj := range o.all {
		list = append(list, obj)
	}
	version = o.version
	o.mu.Unlock()

	list = slices.DeleteFunc(list, func(obj T) bool { return !match(obj) })
	for i, obj := range list {
		list[i] = copyOf(obj)
	}
	slices.SortFunc(list, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return list, version
}

// next returns the change that follows a version, or if there is none yet, a channel that is closed when there is.
// known is false for a version that is outside the history.
func (o *Objects[T]) next(version uint64) (c change[T], wait <-chan struct{}, known bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch behind := o.version - version; {
	case version > o.version || behind > uint64(len(o.changes)):
		return c, nil, false
	case behind > 0:
		return o.changes[len(o.changes)-int(behind)], nil, true
	}
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return c, o.changed, true
}
