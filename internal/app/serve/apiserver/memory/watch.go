package memory

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// bookmarkAfter is how many changes that do not match may pass before a watcher is sent a bookmark.
const bookmarkAfter = History / 8

// Start says where a watch begins. Its fields are those of [metav1.ListOptions].
type Start struct {
	ResourceVersion     string
	SendInitialEvents   *bool
	AllowWatchBookmarks bool
}

type watcher[T Object] struct {
	objects   *Objects[T]
	match     func(T) bool
	bookmarks bool
	// version is that of the last change that the watcher has sent or skipped.
	version uint64
	events  chan watch.Event
	stop    context.CancelFunc
}

func (w *watcher[T]) ResultChan() <-chan watch.Event { return w.events }
func (w *watcher[T]) Stop()                          { w.stop() }

// Watch sends the changes of the objects that match, until ctx ends. An object that starts or ceases to match is sent
// as added or deleted. If changes would be missed, the watch ends with an event of status 410.
func (o *Objects[T]) Watch(ctx context.Context, match func(T) bool, start Start) (watch.Interface, error) {
	w := &watcher[T]{objects: o, match: match, bookmarks: start.AllowWatchBookmarks, events: make(chan watch.Event)}
	anyVersion := start.ResourceVersion == "" || start.ResourceVersion == "0"
	asked := start.SendInitialEvents
	var first []watch.Event
	switch {
	case asked == nil && anyVersion, asked != nil && *asked:
		var list []T
		list, w.version = o.list(match)
		for _, obj := range list {
			first = append(first, watch.Event{Type: watch.Added, Object: obj})
		}
		if asked != nil && w.bookmarks {
			first = append(first, w.bookmark(map[string]string{metav1.InitialEventsAnnotationKey: "true"}))
		}
	case anyVersion:
		_, w.version = o.list(func(T) bool { return false })
	default:
		var err error
		w.version, err = strconv.ParseUint(start.ResourceVersion, 10, 64)
		if err != nil {
			message := fmt.Sprintf("%.40q is no resourceVersion; take one from a list", start.ResourceVersion)
			return nil, apierrors.NewBadRequest(message)
		}
	}
	ctx, w.stop = context.WithCancel(ctx)
	go w.run(ctx, first)
	return w, nil
}

func (w *watcher[T]) run(ctx context.Context, first []watch.Event) {
	defer close(w.events)
	defer w.stop()
	for _, event := range first {
		w.send(ctx, event)
	}
	for lastSent := w.version; ctx.Err() == nil; {
		c, wait, known := w.objects.next(w.version)
		if !known {
			gone := apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d; list again", w.version))
			w.send(ctx, watch.Event{Type: watch.Error, Object: &gone.ErrStatus})
			return
		}
		if wait != nil {
			select {
			case <-wait:
			case <-ctx.Done():
			}
			continue
		}
		w.version++
		if kind, seen := w.typeOf(c); seen {
			w.send(ctx, watch.Event{Type: kind, Object: copyOf(c.after)})
			lastSent = w.version
		} else if w.bookmarks && w.version-lastSent >= bookmarkAfter {
			w.send(ctx, w.bookmark(nil))
			lastSent = w.version
		}
	}
}

func (w *watcher[T]) typeOf(c change[T]) (kind watch.EventType, seen bool) {
	var none T
	was := c.before != none && w.match(c.before)
	is := !c.deleted && w.match(c.after)
	switch {
	case was && is:
		return watch.Modified, true
	case is:
		return watch.Added, true
	}
	return watch.Deleted, was
}

func (w *watcher[T]) bookmark(annotations map[string]string) watch.Event {
	obj := copyOf(w.objects.empty)
	obj.SetResourceVersion(format(w.version))
	obj.SetAnnotations(annotations)
	return watch.Event{Type: watch.Bookmark, Object: obj}
}

// send sends nothing once ctx has ended, so that no event follows one that was left out.
func (w *watcher[T]) send(ctx context.Context, event watch.Event) {
	if ctx.Err() != nil {
		return
	}
	select {
	case w.events <- event:
	case <-ctx.Done():
	}
}
