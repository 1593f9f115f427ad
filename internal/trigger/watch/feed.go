package watch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// MaxObjects is how many objects one trigger can follow.
	MaxObjects = 10_000
	// maxKept is how many bytes of them it keeps, for deletions that it learns of only from a list.
	maxKept = 1 << 20
	// pageSize bounds how many objects are in memory while they wait for the function.
	pageSize    = 25
	listTimeout = time.Minute
	// The API server ends a watch after watchTimeout. One that outlasts that by much has lost its connection.
	watchTimeout, watchGrace = 5 * time.Minute, 30 * time.Second
)

var errTooMany = fmt.Errorf("a trigger can follow %d objects; set a labelselector that picks fewer", MaxObjects)

// objects are those of one type, in one namespace.
type objects interface {
	List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// feed turns lists and watches into the events that a function has not had yet. It reads the next
// only when the function has had the last, so what waits is in the API server, and not here.
type feed struct {
	objects  objects
	selector string
	// hidden picks the objects that no event introduces.
	hidden func(*unstructured.Unstructured) bool
	// send fails only if ctx has ended.
	send func(ctx context.Context, event watch.EventType, object []byte) error
	// connected is called for each page of a list, and with true for each watch that has begun.
	connected func(watching bool)

	// saved carries version and told to the next leader.
	saved *checkpoint

	// version is where a watch goes on from. It is blank until a whole list has been sent.
	version string
	// told holds what the function knows, by name.
	told map[string]record
	kept int
}

type record struct {
	uid     types.UID
	version string
	// last is the object as it was sent or, past maxKept, what identifies it.
	last []byte
}

// follow returns when a watch has ended, with nil if that is no fault.
func (f *feed) follow(ctx context.Context) (err error) {
	defer f.save(ctx)
	if f.version == "" {
		err = f.list(ctx)
	}
	if err == nil {
		err = f.watch(ctx)
	}
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		f.version, err = "", nil
	} else if errors.Is(err, errTooMany) {
		f.version = ""
	}
	return err
}

// restore goes on where the last leader was.
func (f *feed) restore(ctx context.Context) error {
	if f.saved.restored {
		return nil
	}
	told, version, err := f.saved.restore(ctx)
	if err != nil {
		return err
	}
	f.told, f.version = told, version
	for _, known := range told {
		f.kept += len(known.last)
	}
	return nil
}

func (f *feed) save(ctx context.Context) { f.saved.save(ctx, f.told, f.version) }

// list sends how the objects differ from what the function knows.
func (f *feed) list(ctx context.Context) error {
	missing, full := maps.Clone(f.told), false
	version, err := f.eachListed(ctx, func(obj *unstructured.Unstructured) error {
		delete(missing, obj.GetName())
		err := f.present(ctx, obj)
		f.save(ctx)
		if errors.Is(err, errTooMany) { // the deletions may make room for the next try
			full, err = true, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if err := f.absent(ctx, name, missing[name].last); err != nil {
			return err
		}
		f.save(ctx)
	}
	if full {
		return errTooMany
	}
	f.version = version
	f.save(ctx)
	return nil
}

func (f *feed) eachListed(ctx context.Context, visit func(*unstructured.Unstructured) error) (version string, err error) {
	options := metav1.ListOptions{LabelSelector: f.selector, Limit: pageSize}
	for {
		asking, cancel := context.WithTimeout(ctx, listTimeout)
		page, err := f.objects.List(asking, options)
		if cancel(); err != nil {
			return "", err
		}
		f.connected(false)
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return "", err
			}
		}
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (f *feed) watch(ctx context.Context) error {
	watching, cancel := context.WithTimeout(ctx, watchTimeout+watchGrace)
	defer cancel()
	events, err := f.objects.Watch(watching, metav1.ListOptions{
		LabelSelector: f.selector, ResourceVersion: f.version, AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchTimeout.Seconds())),
	})
	if err != nil {
		return err
	}
	defer events.Stop()
	f.connected(true)
	for {
		event, open := f.next(ctx, events)
		if !open {
			return nil
		}
		obj, ok := event.Object.(*unstructured.Unstructured)
		switch {
		case watching.Err() != nil:
			return nil
		case event.Type == watch.Error || !ok:
			return apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			err = f.absent(ctx, obj.GetName(), encode(obj))
		case event.Type != watch.Bookmark:
			err = f.present(ctx, obj)
		}
		if err != nil {
			return err
		}
		f.version = obj.GetResourceVersion()
		f.save(ctx)
	}
}

// next waits for an event, and meanwhile stores the changes that storage has not taken yet.
func (f *feed) next(ctx context.Context, events watch.Interface) (event watch.Event, open bool) {
	for {
		var retry <-chan time.Time
		if len(f.saved.changed) > 0 {
			retry = time.After(savePause)
		}
		select {
		case event, open = <-events.ResultChan():
			return event, open
		case <-retry:
			f.save(ctx)
		}
	}
}

// present tells of an object that exists, unless the function knows this version of it.
func (f *feed) present(ctx context.Context, obj *unstructured.Unstructured) error {
	name, event := obj.GetName(), watch.Modified
	old, known := f.told[name]
	if known && old.uid != obj.GetUID() {
		if err := f.absent(ctx, name, old.last); err != nil {
			return err
		}
		f.save(ctx)
		old, known = record{}, false
	}
	switch {
	case known && old.version == obj.GetResourceVersion(), !known && f.hidden(obj):
		return nil
	case !known && len(f.told) >= MaxObjects:
		return errTooMany
	case !known:
		event = watch.Added
	}
	body := encode(obj)
	if err := f.send(ctx, event, body); err != nil {
		return err
	}
	if f.kept -= len(old.last); f.kept+len(body) > maxKept {
		body = identityOf(obj)
	}
	f.kept += len(body)
	f.told[name] = record{obj.GetUID(), obj.GetResourceVersion(), body}
	f.saved.changed[name] = true
	return nil
}

// absent tells of an object that is gone, if the function knows it.
func (f *feed) absent(ctx context.Context, name string, last []byte) error {
	old, known := f.told[name]
	if !known {
		return nil
	}
	if err := f.send(ctx, watch.Deleted, last); err != nil {
		return err
	}
	f.kept -= len(old.last)
	delete(f.told, name)
	f.saved.changed[name] = true
	return nil
}

func encode(obj *unstructured.Unstructured) []byte {
	redact(obj)
	data, _ := json.Marshal(obj.Object) // it was read from JSON
	return data
}

func identityOf(obj *unstructured.Unstructured) []byte {
	var bare unstructured.Unstructured
	bare.SetGroupVersionKind(obj.GroupVersionKind())
	bare.SetNamespace(obj.GetNamespace())
	bare.SetName(obj.GetName())
	bare.SetUID(obj.GetUID())
	bare.SetResourceVersion(obj.GetResourceVersion())
	return encode(&bare)
}
