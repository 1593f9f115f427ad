package memory

import (
	"context"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// bookmarkAfter is how many changes that do not match a watcher passes before it is told its version.
const bookmarkAfter = History / 8

// Start says where a watch begins, in the words of [metav1.ListOptions].
type Start struct {
	ResourceVersion     string
	SendInitialEvents   *bool
	AllowWatchBookmarks bool
}

type watcher[T Object] struct {
	objects   *Objects[T]
	match     func(T) bool
	bookmarks bool
	// version is that of the last change that it has passed.
	version uint64
	events  chan watch.Event
	stop    context.CancelFunc
}

func (w *watcher[T]) ResultChan() <-chan watch.Event { return w.events }
func (w *watcher[T]) Stop()                          { w.stop() }

// Watch follows the objects that match, until ctx ends. An object that starts or
// ceases to match is added or deleted. If changes would be missed, the watch ends
// with an event of status 410.
func (o *Objects[T]) Watch(ctx context.Context, match func(T) bool, start Start) (watch.Interface, error) {
	w := &watcher[T]{objects: o, match: match, bookmarks: start.AllowWatchBookmarks, events: make(chan watch.Event)}
	anyVersion, asked := start.ResourceVersion == "" || start.ResourceVersion == "0", start.SendInitialEvents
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
		if w.version, err = strconv.ParseUint(start.ResourceVersion, 10, 64); err != nil {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("%.40q is no resourceVersion; take one from a list", start.ResourceVersion))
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
	for told := w.version; ctx.Err() == nil; {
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
			told = w.version
		} else if w.bookmarks && w.version-told >= bookmarkAfter {
			w.send(ctx, w.bookmark(nil))
			told = w.version
		}
	}
}

func (w *watcher[T]) typeOf(c change[T]) (kind watch.EventType, seen bool) {
	var none T
	was, is := c.before != none && w.match(c.before), !c.deleted && w.match(c.after)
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
