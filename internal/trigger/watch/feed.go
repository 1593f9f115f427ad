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
	// MaxObjects is how many objects one trigger can watch.
	MaxObjects = 10_000
	// maxKept is how many bytes of sent objects a trigger keeps. They are the bodies of DELETED events
	// for deletions that are noticed only in a list.
	maxKept = 1 << 20
	// pageSize bounds how many objects are in memory while they wait for the function.
	pageSize    = 25
	listTimeout = time.Minute
	// The API server ends a watch after watchTimeout. A watch that lasts watchGrace longer has lost its connection.
	watchTimeout, watchGrace = 5 * time.Minute, 30 * time.Second
)

var errTooMany = fmt.Errorf("a trigger can follow %d objects; set a labelselector that picks fewer", MaxObjects)

// objects lists and watches the objects of one type in one namespace.
type objects interface {
	List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// feed turns lists and watches into the events that a function has not received yet. It reads the next
// event only when the previous has been sent, so any backlog stays in the API server.
type feed struct {
	objects  objects
	selector string
	// hidden reports whether an object is left out, unless the function has already been sent it.
	hidden func(*unstructured.Unstructured) bool
	// send delivers an event to the function. It fails only if ctx has ended.
	send func(ctx context.Context, event watch.EventType, object []byte) error
	// connected is called with false for each page of a list, and with true for each watch that has begun.
	connected func(watching bool)

	// saved stores version and known for the next leader.
	saved *checkpoint

	// version is the resource version at which a watch resumes. It is blank until a whole list has been sent.
	version string
	// known holds the objects that the function has been sent, by name.
	known map[string]sentObject
	// kept is the total size of the bodies in known.
	kept int
}

type sentObject struct {
	uid     types.UID
	version string
	// last is the object as it was sent or, once maxKept is reached, only its identity.
	last []byte
}

// listAndWatch lists if it has no version to resume from, and then watches. It returns when the
// watch ends, with nil if that is no failure.
func (f *feed) listAndWatch(ctx context.Context) (err error) {
	defer f.save(ctx)
	if f.version == "" {
		err = f.list(ctx)
	}
	if err == nil {
		err = f.watch(ctx)
	}
	expired := apierrors.IsResourceExpired(err) || apierrors.IsGone(err)
	if expired || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		f.version = ""
		err = nil
	} else if errors.Is(err, errTooMany) {
		f.version = ""
	}
	return err
}

// restore loads the state that the previous leader saved, unless that has been done.
func (f *feed) restore(ctx context.Context) error {
	if f.saved.restored {
		return nil
	}
	known, version, err := f.saved.restore(ctx)
	if err != nil {
		return err
	}
	f.known, f.version = known, version
	for _, object := range known {
		f.kept += len(object.last)
	}
	return nil
}

func (f *feed) save(ctx context.Context) { f.saved.save(ctx, f.known, f.version) }

// list lists the objects, and sends an event for each difference from what the function has been sent.
func (f *feed) list(ctx context.Context) error {
	missing := maps.Clone(f.known)
	full := false
	version, err := f.eachListed(ctx, func(obj *unstructured.Unstructured) error {
		delete(missing, obj.GetName())
		err := f.sendPresent(ctx, obj)
		f.save(ctx)
		if errors.Is(err, errTooMany) { // carry on: the deletions may free capacity for the next attempt
			full, err = true, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if err := f.sendAbsent(ctx, name, missing[name].last); err != nil {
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

func (f *feed) eachListed(
	ctx context.Context, visit func(*unstructured.Unstructured) error,
) (version string, err error) {
	options := metav1.ListOptions{LabelSelector: f.selector, Limit: pageSize}
	for {
		asking, cancel := context.WithTimeout(ctx, listTimeout)
		page, err := f.objects.List(asking, options)
		cancel()
		if err != nil {
			return "", err
		}
		f.connected(false)
		for i := range page.Items {
			if err := visit(&page.Items[i]); err != nil {
				return "", err
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

func (f *feed) watch(ctx context.Context) error {
	watching, cancel := context.WithTimeout(ctx, watchTimeout+watchGrace)
	defer cancel()
	events, err := f.objects.Watch(watching, metav1.ListOptions{
		LabelSelector:       f.selector,
		ResourceVersion:     f.version,
		AllowWatchBookmarks: true,
		TimeoutSeconds:      new(int64(watchTimeout.Seconds())),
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
			err = f.sendAbsent(ctx, obj.GetName(), encode(obj))
		case event.Type != watch.Bookmark:
			err = f.sendPresent(ctx, obj)
		}
		if err != nil {
			return err
		}
		f.version = obj.GetResourceVersion()
		f.save(ctx)
	}
}

// next waits for an event, and meanwhile retries the changes that could not be stored.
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

// sendPresent sends ADDED or MODIFIED for an object that exists, unless the function has been sent this
// version. If the name belonged to another object before, it first sends DELETED for that.
func (f *feed) sendPresent(ctx context.Context, obj *unstructured.Unstructured) error {
	name := obj.GetName()
	event := watch.Modified
	old, isKnown := f.known[name]
	if isKnown && old.uid != obj.GetUID() {
		if err := f.sendAbsent(ctx, name, old.last); err != nil {
			return err
		}
		f.save(ctx)
		old = sentObject{}
		isKnown = false
	}
	switch {
	case isKnown && old.version == obj.GetResourceVersion(), !isKnown && f.hidden(obj):
		return nil
	case !isKnown && len(f.known) >= MaxObjects:
		return errTooMany
	case !isKnown:
		event = watch.Added
	}
	body := encode(obj)
	if err := f.send(ctx, event, body); err != nil {
		return err
	}
	f.kept -= len(old.last)
	if f.kept+len(body) > maxKept {
		body = identityOf(obj)
	}
	f.kept += len(body)
	f.known[name] = sentObject{obj.GetUID(), obj.GetResourceVersion(), body}
	f.saved.changed[name] = true
	return nil
}

// sendAbsent sends DELETED for an object that is gone, if the function has been sent that object.
func (f *feed) sendAbsent(ctx context.Context, name string, last []byte) error {
	old, isKnown := f.known[name]
	if !isKnown {
		return nil
	}
	if err := f.send(ctx, watch.Deleted, last); err != nil {
		return err
	}
	f.kept -= len(old.last)
	delete(f.known, name)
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
