package watch

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestANewLeaderSendsOnlyWhatHappenedMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		for _, name := range []string{"first", "same", "second"} {
			w.write(watch.Added, name, name, "x")
		}
		w.runFor(t, time.Second)
		w.expect(t, "ADDED first=x", "ADDED same=x", "ADDED second=x")

		w.changeLeader()
		w.write(watch.Deleted, "first", "first", "last")
		w.write(watch.Added, "brief", "brief", "x")
		w.write(watch.Deleted, "brief", "brief", "x")
		w.runFor(t, time.Minute)
		w.expect(t, "DELETED first=last", "ADDED brief=x", "DELETED brief=x")

		w.changeLeader()
		w.write(watch.Deleted, "second", "second", "last")
		w.compact()
		w.runFor(t, time.Minute)
		w.expect(t, "DELETED second=x")
	})
}

func TestAnEventIsRecordedWhileItsCallRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, finish := newFixture(), make(chan struct{})
		w.write(watch.Added, "a", "1", "x")
		w.write(watch.Added, "b", "2", "x")
		w.answer = func(response http.ResponseWriter, obj sent) {
			if obj.Metadata.Name == "a" {
				response.WriteHeader(http.StatusProcessing)
				<-finish
			}
		}
		stop := lifecycle.Start(t.Context(), w.runner.run)
		time.Sleep(time.Minute)
		w.expect(t, "ADDED a=x")
		w.store.mu.Lock()
		atTheCrash := &memoryStore{messages: slices.Clone(w.store.messages)}
		w.store.mu.Unlock()
		stop()
		close(finish)

		w.store = atTheCrash
		w.changeLeader()
		w.runFor(t, time.Minute)
		w.expect(t, "ADDED b=x")
	})
}

func TestEventsGoOnWhileStorageIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		w.write(watch.Added, "a", "1", "x")
		w.runFor(t, time.Second)
		w.store.down = errors.New("not connected")
		w.write(watch.Deleted, "a", "1", "x")
		w.write(watch.Added, "b", "2", "x")
		w.runFor(t, time.Minute)
		w.expect(t, "ADDED a=x", "DELETED a=x", "ADDED b=x")
		w.store.down = nil
		w.runFor(t, time.Minute)
		w.changeLeader()
		w.runFor(t, time.Minute)
		w.expect(t)
	})
}

// spaceForOne is enough for a checkpoint with one small object, and not for two.
const spaceForOne = 450

func TestAnObjectThatGrowsIsHeldToTheShareToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, large := newFixture(), ""
		w.store.others = checkpointBytes - MaxTriggers*spaceForOne
		w.write(watch.Added, "a", "1", "x")
		w.runFor(t, time.Second)
		for range 100 {
			large += rand.Text()
		}
		w.write(watch.Modified, "a", "1", large)
		w.runFor(t, time.Second)
		for _, message := range w.store.messages {
			if len(message.Data) > spaceForOne {
				t.Errorf("%s has %d bytes", message.Subject, len(message.Data))
			}
		}
		w.calls = nil
		w.changeLeader()
		w.write(watch.Deleted, "a", "1", "")
		w.runFor(t, time.Second)
		w.expect(t, "DELETED a=x")
	})
}

func TestACheckpointTakesAShareOfTheFreeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, warnings := newFixture(), 0
		w.store.others = checkpointBytes - MaxTriggers*spaceForOne
		w.runner.feed.saved.overflowed = func() { warnings++ }
		for _, name := range []string{"a", "b", "c"} {
			w.write(watch.Added, name, name, "x")
		}
		w.runFor(t, time.Second)
		w.expect(t, "ADDED a=x", "ADDED b=x", "ADDED c=x")
		if warnings != 1 {
			t.Errorf("%d warnings", warnings)
		}
		w.changeLeader()
		w.runFor(t, time.Second)
		w.expect(t, "ADDED b=x", "ADDED c=x")
	})
}

func TestAnEventThatCannotBeKeptWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture()
		w.noSpace = apierror.TooManyRequests(time.Second, "no room")
		w.answer = func(response http.ResponseWriter, _ sent) {
			response.Header().Set(invoke.OutcomeHeader, invoke.Failed)
			invoke.Refuse(response, apierror.New(http.StatusBadGateway, "it cannot load"))
		}
		w.write(watch.Added, "a", "1", "x")
		w.runFor(t, time.Hour)
		w.noSpace = nil
		w.runFor(t, time.Hour)
		if !slices.Equal(w.dead, []string{"ADDED of a"}) {
			t.Errorf("the dead letters are %q", w.dead)
		}
	})
}

func TestOnlyTheCheckpointsOfPresentTriggersStay(t *testing.T) {
	server, err := stream.Embed(t.TempDir(), slog.New(slog.DiscardHandler))
	testenv.Must(t, err)
	defer server.Close()
	conn := server.Connect()
	defer conn.Close()
	store, present := openCheckpoints(conn), &fissionv1.KubernetesWatchTrigger{}
	present.UID, present.Generation = "uid", 2
	known := map[string]sentObject{"a.b": {last: []byte(`{"metadata":{"name":"a.b","uid":"1","resourceVersion":"6"}}`)}}
	for _, key := range []string{"uid_1", "uid_2", "deleted_1"} {
		saved := newCheckpoint(store, key, func() { t.Error("there is no room") })
		saved.changed["a.b"] = true
		testenv.Must(t, saved.flush(t.Context(), known, "7"))
	}
	testenv.Must(t, deleteStaleCheckpoints(t.Context(), store, func() []*fissionv1.KubernetesWatchTrigger {
		return []*fissionv1.KubernetesWatchTrigger{present}
	}))
	index, err := store.Index(t.Context(), ">")
	testenv.Must(t, err)
	if left := strings.Join(index.Subjects, " "); len(index.Subjects) != 2 || strings.Count(left, "uid_2.") != 2 {
		t.Errorf("the stream has %s", left)
	}
	restored, version, err := newCheckpoint(store, keyOf(present), nil).restore(t.Context())
	if err != nil || version != "7" || restored["a.b"].version != "6" {
		t.Errorf("restored %v at %q: %v", restored, version, err)
	}
}
