package memory

import (
	"fmt"
	"maps"
	"strconv"
	"testing"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

func pod(name, colour string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"colour": colour}}}
}

func paint(colour string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Labels["colour"] = colour }
}

func red(p *corev1.Pod) bool { return p.Labels["colour"] == "red" }

func named(name string) types.NamespacedName { return types.NamespacedName{Name: name} }

func watchRed(t *testing.T, pods *Objects[*corev1.Pod], start Start) <-chan watch.Event {
	t.Helper()
	w, err := pods.Watch(t.Context(), red, start)
	testenv.Must(t, err)
	return w.ResultChan()
}

func wantEvent(t *testing.T, events <-chan watch.Event, kind watch.EventType, name string) *corev1.Pod {
	t.Helper()
	event := <-events
	p, _ := event.Object.(*corev1.Pod)
	if event.Type != kind || p.Name != name {
		t.Fatalf("got %+v, want %s %q", event, kind, name)
	}
	return p
}

func wantGone(t *testing.T, event watch.Event) {
	t.Helper()
	if event.Type != watch.Error || !apierrors.IsResourceExpired(apierrors.FromObject(event.Object)) {
		t.Fatalf("got %+v, want 410", event)
	}
}

func versionsOf(list []*corev1.Pod) map[string]string {
	versions := map[string]string{}
	for _, p := range list {
		versions[p.Name] = p.ResourceVersion
	}
	return versions
}

func TestAListAndTheWatchFromItAddUpToTheNextList(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		pods := New(&corev1.Pod{})
		churn := func() {
			for range rapid.IntRange(0, 30).Draw(r, "changes") {
				name := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(r, "name")
				colour := rapid.SampledFrom([]string{"red", "blue"}).Draw(r, "colour")
				switch rapid.IntRange(0, 2).Draw(r, "verb") {
				case 0:
					pods.Add(pod(name, colour))
				case 1:
					pods.Update(named(name), paint(colour))
				default:
					pods.Delete(named(name), paint(colour))
				}
			}
		}
		churn()
		list, version := pods.List(red)
		churn()
		events := watchRed(t, pods, Start{ResourceVersion: version})
		churn()
		pods.Add(pod("last", "red"))

		seen := versionsOf(list)
		for seen["last"] == "" {
			event := <-events
			p := event.Object.(*corev1.Pod)
			if _, had := seen[p.Name]; had == (event.Type == watch.Added) {
				r.Fatalf("%s %s, with %v", event.Type, p.Name, seen)
			}
			seen[p.Name] = p.ResourceVersion
			if event.Type == watch.Deleted {
				delete(seen, p.Name)
			}
		}
		list, _ = pods.List(red)
		if !maps.Equal(seen, versionsOf(list)) {
			r.Fatalf("the watch gives %v, and the list %v", seen, versionsOf(list))
		}
	})
}

func TestWhereAWatchStarts(t *testing.T) {
	pods := New(&corev1.Pod{})
	pods.Add(pod("old", "red"))
	_, version := pods.List(red)
	plain := watchRed(t, pods, Start{AllowWatchBookmarks: true})
	onlyNew := watchRed(t, pods, Start{SendInitialEvents: new(false)})
	asList := watchRed(t, pods, Start{ResourceVersion: "1", SendInitialEvents: new(true), AllowWatchBookmarks: true})
	pods.Add(pod("new", "red"))

	wantEvent(t, plain, watch.Added, "old")
	wantEvent(t, asList, watch.Added, "old")
	end := wantEvent(t, asList, watch.Bookmark, "")
	if end.ResourceVersion != version || end.Annotations[metav1.InitialEventsAnnotationKey] != "true" {
		t.Errorf("the list of version %s ends with %+v", version, end.ObjectMeta)
	}
	for _, events := range []<-chan watch.Event{plain, onlyNew, asList} {
		wantEvent(t, events, watch.Added, "new")
	}
	if _, err := pods.Watch(t.Context(), red, Start{ResourceVersion: "-1"}); !apierrors.IsBadRequest(err) {
		t.Errorf("a version of -1 gives %v", err)
	}
}

func TestAWatchThatWouldMissAChangeIsGone(t *testing.T) {
	pods := New(&corev1.Pod{})
	_, first := pods.List(red)
	for i := range History {
		pods.Add(pod(strconv.Itoa(i), "red"))
	}
	slow := watchRed(t, pods, Start{ResourceVersion: first})
	wantEvent(t, slow, watch.Added, "0")
	for range 3 { // the watcher has taken at most one more
		pods.Add(pod("more", "red"))
	}
	event := <-slow
	if event.Type == watch.Added && event.Object.(*corev1.Pod).Name == "1" {
		event = <-slow
	}
	wantGone(t, event)
	if _, open := <-slow; open {
		t.Error("the watch goes on")
	}
	wantGone(t, <-watchRed(t, pods, Start{ResourceVersion: first}))
	wantGone(t, <-watchRed(t, pods, Start{ResourceVersion: fmt.Sprint(pods.version + 1)}))
}

func TestBookmarksKeepAQuietWatchResumable(t *testing.T) {
	pods := New(&corev1.Pod{})
	events := watchRed(t, pods, Start{AllowWatchBookmarks: true})
	var version string
	for range History/bookmarkAfter + 1 {
		for range bookmarkAfter {
			pods.Add(pod("other", "blue"))
		}
		version = wantEvent(t, events, watch.Bookmark, "").ResourceVersion
	}
	pods.Update(named("other"), paint("red"))
	wantEvent(t, watchRed(t, pods, Start{ResourceVersion: version}), watch.Added, "other")
}

func TestReadersGetCopies(t *testing.T) {
	pods := New(&corev1.Pod{})
	pods.Add(pod("a", "red"))
	got, _ := pods.Get(named("a"))
	list, version := pods.List(red)
	paint("blue")(got)
	paint("blue")(list[0])
	got, _ = pods.Get(named("a"))
	if !red(got) {
		t.Error("a reader has changed the object")
	}
	if _, err := strconv.ParseInt(version, 10, 32); err != nil {
		t.Errorf("Fission's CLI cannot compare the version: %v", err)
	}
}
