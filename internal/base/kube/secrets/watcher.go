// Package secrets reads the Secrets and ConfigMaps that instances use.
//
// An object is read when an instance needs it, and watched only while one holds
// it, so no process keeps every tenant's secrets.
package secrets

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const rewatchDelay = 500 * time.Millisecond

// Kind is Secret or ConfigMap.
type Kind string

// The kinds.
const (
	Secret    Kind = "Secret"
	ConfigMap Kind = "ConfigMap"
)

// Ref names one object of one tenant.
type Ref struct {
	Tenant          types.UID
	Kind            Kind
	Namespace, Name string
}

// Data is an object's keys and values. It is nil if the object does not exist.
type Data map[string][]byte

// Watcher shares one watch among the holders of an object.
type Watcher struct {
	client client.WithWatch

	// mu guards entries, and the fields of every entry and holder that change.
	mu      sync.Mutex
	entries map[Ref]*entry
}

// entry is the watch of one object.
type entry struct {
	cancel context.CancelFunc
	// read is closed after the first attempt to read the object. err is that attempt's failure, until a later one
	// succeeds.
	read    chan struct{}
	err     error
	data    Data
	holders map[*holder]bool
}

// holder is one call of Hold whose context has not ended.
type holder struct {
	// given is the data that Hold returned. It is valid once has is set.
	given   Data
	has     bool
	changed func()
}

// NewWatcher returns a watcher that watches nothing yet.
func NewWatcher(c client.WithWatch) *Watcher { return &Watcher{client: c, entries: map[Ref]*entry{}} }

// Hold returns an object's data. Until ctx ends, it calls changed whenever the
// object has other data. changed must not block.
//
// A deleted object is no change, so that deleting and creating it again, which
// is how many rotate a secret, stops nothing in between.
func (w *Watcher) Hold(ctx context.Context, ref Ref, changed func()) (Data, error) {
	h := &holder{changed: changed}
	w.mu.Lock()
	e := w.entries[ref]
	if e == nil {
		watching, cancel := context.WithCancel(context.WithoutCancel(ctx))
		e = &entry{cancel: cancel, read: make(chan struct{}), holders: map[*holder]bool{}}
		w.entries[ref] = e
		go w.run(watching, ref, e)
	}
	e.holders[h] = true
	w.mu.Unlock()
	context.AfterFunc(ctx, func() { w.release(ref, e, h) })

	select {
	case <-e.read:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	h.given = e.data
	h.has = true
	return e.data, e.err
}

func (w *Watcher) release(ref Ref, e *entry, h *holder) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(e.holders, h)
	if len(e.holders) == 0 {
		delete(w.entries, ref)
		e.cancel()
	}
}

// run lists and then watches one object, and starts again whenever the watch ends, until ctx does.
func (w *Watcher) run(ctx context.Context, ref Ref, e *entry) {
	for first := true; ; first = false {
		list := newList(ref.Kind)
		err := w.client.List(ctx, list, only(ref, ""))
		if err == nil {
			var data Data
			if items, _ := meta.ExtractList(list); len(items) > 0 {
				data = dataOf(items[0])
			}
			w.update(e, data)
		}
		if first {
			w.mu.Lock()
			e.err = err
			w.mu.Unlock()
			close(e.read)
		}
		if err == nil {
			w.watch(ctx, ref, e, list.GetResourceVersion())
		}
		if !lifecycle.Sleep(ctx, rewatchDelay) {
			return
		}
	}
}

// watch returns when the watch ends, for whatever reason.
func (w *Watcher) watch(ctx context.Context, ref Ref, e *entry, since string) {
	events, err := w.client.Watch(ctx, newList(ref.Kind), only(ref, since))
	if err != nil {
		return
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		switch event.Type {
		case watch.Added, watch.Modified:
			w.update(e, dataOf(event.Object))
		case watch.Deleted:
			w.update(e, nil)
		case watch.Error:
			return
		}
	}
}

func (w *Watcher) update(e *entry, data Data) {
	w.mu.Lock()
	defer w.mu.Unlock()
	e.data = data
	e.err = nil
	for h := range e.holders {
		if h.has && data != nil && !maps.EqualFunc(h.given, data, bytes.Equal) {
			h.changed()
		}
	}
}

// only returns the options that select just the object of ref.
func only(ref Ref, resourceVersion string) *client.ListOptions {
	opts := &client.ListOptions{Namespace: ref.Namespace, Raw: &metav1.ListOptions{ResourceVersion: resourceVersion}}
	client.MatchingFields{"metadata.name": ref.Name}.ApplyToList(opts)
	return opts
}

func newList(kind Kind) client.ObjectList {
	if kind == Secret {
		return &corev1.SecretList{}
	}
	return &corev1.ConfigMapList{}
}

func dataOf(obj runtime.Object) Data {
	data := Data{}
	switch o := obj.(type) {
	case *corev1.Secret:
		maps.Copy(data, o.Data)
	case *corev1.ConfigMap:
		maps.Copy(data, o.BinaryData)
		for key, value := range o.Data {
			data[key] = []byte(value)
		}
	}
	return data
}
