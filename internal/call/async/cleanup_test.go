package async

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) cleanUpIn(c *Deliverer, later time.Duration) time.Time {
	w.t.Helper()
	next, err := c.cleanUpAt(w.t.Context(), alice.UID, time.Now().Add(later))
	testenv.Must(w.t, err)
	return next
}

func TestATenantWhoseResultsHaveExpiredCostsNothing(t *testing.T) {
	w := newWorld(t, plan.Async{Tries: 1, Retention: 50 * time.Millisecond, DeadRetention: 50 * time.Millisecond}, totalBytes)
	seen := make(chan struct{}, 2)
	c := w.deliver(func(w http.ResponseWriter, r *http.Request, call *invoke.Stored) {
		seen <- struct{}{}
		if call.Function == "failing" {
			w.WriteHeader(http.StatusInternalServerError)
		}
		echo(w, r, call)
	})
	w.submit(alice, "f", filler(partSize))
	w.submit(alice, "failing", filler(partSize))
	<-seen
	<-seen
	testenv.Eventually(t, func() error {
		left := w.subjects(">")
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(left)+len(c.backlogs) > 0 {
			return fmt.Errorf("the stream has %q, and the deliverer %d tenants", left, len(c.backlogs))
		}
		return nil
	})
}

func TestTheOldestResultsAreEvicted(t *testing.T) {
	const large = 8 * inlineSize // so that each result has one part
	w := newWorld(t, plan.Async{Results: 5, Size: 4 * large}, totalBytes)
	w.deliver(echo)
	other := w.await(bob, w.submit(bob, "f", nil), Done)
	awaitKept := func(want int) {
		t.Helper()
		testenv.Eventually(t, func() error {
			// Of two calls that ended in the same millisecond, both may be deleted.
			if got := w.subjects(string(alice.UID) + ".>"); len(got) > want || len(got) < want-2 {
				return fmt.Errorf("the tenant has %q, want %d", got, want)
			}
			return nil
		})
	}
	var last string
	for range 8 {
		last = w.await(alice, w.submit(alice, "f", nil), Done).ID
	}
	awaitKept(5)
	w.await(alice, last, Done)
	for range 5 {
		last = w.await(alice, w.submit(alice, "f", filler(large)), Done).ID
	}
	awaitKept(3 + 3)
	w.await(alice, last, Done)
	w.await(bob, other.ID, Done)
}

func TestDeadLettersExpireOnlyForATenantThatCouldReplayThem(t *testing.T) {
	w := newWorld(t, plan.Async{DeadRetention: 10 * day, Retention: 30 * day}, totalBytes)
	c := w.deliverer(echo)
	waiting, dead := w.submit(alice, "f", nil), w.await(alice, w.submit(alice, "f", filler(partSize)), Waiting)
	dead.State = Dead
	testenv.Must(t, w.save(t.Context(), dead))
	w.cleanUpIn(c, 9*day)
	testenv.Equal(t, "it was left alone", w.await(alice, dead.ID, Dead).stored, dead.stored)

	testenv.Must(t, c.Remove(t.Context(), alice))
	w.cleanUpIn(c, 100*day)
	suspended := alice
	suspended.Suspended = true
	testenv.Must(t, c.Add(t.Context(), suspended))
	w.cleanUpIn(c, 6*day)
	testenv.Equal(t, "its time began again", w.await(alice, dead.ID, Dead).stored.since > dead.stored.since, true)
	testenv.Equal(t, "what is stored", len(w.subjects(">")), 3)

	testenv.Must(t, c.Add(t.Context(), alice))
	w.cleanUpIn(c, 11*day)
	w.await(alice, dead.ID, Expired)
	w.await(alice, waiting, Waiting)
	testenv.Equal(t, "what is stored", len(w.subjects(">")), 2)
}

func TestWhatADeadWriterLeftIsDeleted(t *testing.T) {
	w := newWorld(t, plan.Async{Retention: day}, totalBytes)
	c := w.deliverer(echo)
	live, ended := w.submit(alice, "f", filler(partSize)), w.await(alice, w.submit(alice, "f", nil), Waiting)
	w.writeOnly(ended, Discarded)
	for _, id := range []string{live, newToken()} {
		call := &Call{record: record{ID: id, Tenant: alice.UID}}
		_, err := w.writeBody(t.Context(), call, bytes.NewReader(filler(partSize+1)), anySize)
		testenv.Must(t, err)
	}
	w.cleanUpIn(c, maxUploadTime)
	testenv.Equal(t, "what is stored while they may be uploads", len(w.subjects(">")), 2+1+4)
	w.cleanUpIn(c, 2*day)
	testenv.Equal(t, "what is stored later", len(w.subjects(">")), 2)
	_, err := w.Get(t.Context(), alice, ended.ID)
	refused(t, err, http.StatusNotFound, "no stored call")
	w.deliver(echo)
	testenv.Equal(t, "the live call's result", w.await(alice, live, Done).Result.Body.Size, partSize)
}

func TestADeletedNamespaceLeavesNothing(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	c := w.deliverer(echo)
	id := w.submit(alice, "f", filler(partSize))
	w.submit(bob, "f", nil)
	testenv.Must(t, c.Remove(t.Context(), alice))
	c.opts.Namespaces = namespaces{bob.UID}
	testenv.Equal(t, "it is forgotten", w.cleanUpIn(c, time.Minute).IsZero(), false)
	w.await(alice, id, Waiting) // the cache may not have the namespace yet
	testenv.Equal(t, "it is forgotten", w.cleanUpIn(c, 2*abandonedAfter).IsZero(), true)
	testenv.Equal(t, "what is stored", len(w.subjects(">")), 1)
}
