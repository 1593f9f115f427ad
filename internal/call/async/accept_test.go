package async

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// flood submits from many goroutines until each is refused, and returns how many calls were stored.
func (w *world) flood(stores ...*Store) int {
	var stored atomic.Int64
	var callers sync.WaitGroup
	for i := range 12 {
		callers.Go(func() {
			for {
				if _, err := stores[i%len(stores)].Accept(w.t.Context(), alice, submission("f", nil)); err != nil {
					if !apierror.HasStatus(err, http.StatusTooManyRequests) {
						w.t.Error(err)
					}
					return
				}
				stored.Add(1)
			}
		})
	}
	callers.Wait()
	return int(stored.Load())
}

func TestOneRouterKeepsToTheLimitExactly(t *testing.T) {
	w := newWorld(t, plan.Async{Calls: 100}, totalBytes)
	testenv.Equal(t, "the calls that were accepted", w.flood(w.Store), 100)
	testenv.Equal(t, "the calls that are stored", len(w.subjects(">")), 100)
	w.submit(bob, "f", nil)

	page, err := w.List(t.Context(), alice, Query{Limit: 1})
	testenv.Must(t, err)
	_, err = w.anotherStore().Discard(t.Context(), alice, page.Calls[0].ID)
	testenv.Must(t, err)
	testenv.Eventually(t, func() error { _, err := w.Accept(t.Context(), alice, submission("f", nil)); return err })
}

func TestSeveralRoutersDoNotGoFarPastIt(t *testing.T) {
	w := newWorld(t, plan.Async{Calls: 200}, totalBytes)
	// At worst the two others have each just reserved a quarter of the capacity.
	if stored := w.flood(w.Store, w.anotherStore(), w.anotherStore()); stored < 200-12 || stored > 200+2*50+12 {
		t.Errorf("%d calls were accepted", stored)
	}
}

func TestARefusedOrBrokenBodyLeavesNothing(t *testing.T) {
	w := newWorld(t, plan.Async{Size: 4 * partSize}, totalBytes)
	unsized := func(body io.Reader) error {
		sub := submission("f", nil)
		sub.Body, sub.Request.ContentLength = body, -1
		_, err := w.Accept(t.Context(), alice, sub)
		return err
	}
	refused(t, unsized(strings.NewReader(string(filler(5*partSize)))), http.StatusRequestEntityTooLarge, "1048576 bytes")
	broken := errors.New("broken")
	testenv.Equal(t, "the error", unsized(io.MultiReader(strings.NewReader(string(filler(2*partSize))), iotest.ErrReader(broken))), broken)
	testenv.Equal(t, "what is stored", len(w.subjects(">")), 0)

	w.submit(alice, "f", filler(3*partSize))
	refused(t, unsized(strings.NewReader(string(filler(2*partSize)))), http.StatusTooManyRequests, "1048576 bytes")
	testenv.Equal(t, "what is stored", len(w.subjects(">")), 1+3)
}

func TestLargeTenantsCannotFillTheStore(t *testing.T) {
	w := newWorld(t, plan.Async{}, 8<<20)
	body := make([]byte, 100<<10) // which does not compress
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for i := range 30 {
		greedy := tenant.Tenant{UID: types.UID(fmt.Sprint("greedy-", i)), Plan: plan.Team}
		for err := error(nil); err == nil; {
			if _, err = w.Accept(t.Context(), greedy, submission("f", body)); err != nil {
				refused(t, err, http.StatusServiceUnavailable, "no room")
			}
		}
	}
	id := w.submit(bob, "f", []byte("small"))
	w.deliver(echo)
	w.await(bob, id, Done)
}

func TestAKeyIsStoredOnceByAnyNumberOfRouters(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	body := filler(partSize + 1)
	ids := make([]string, 8)
	var callers sync.WaitGroup
	for i := range ids {
		callers.Go(func() {
			call, err := w.anotherStore().Accept(t.Context(), alice, submission("f", body, KeyHeader, `"k"`))
			if err != nil {
				t.Error(err)
				return
			}
			ids[i] = call.ID
		})
	}
	callers.Wait()
	testenv.Equal(t, "the ids", fmt.Sprint(ids), fmt.Sprint(strings.Fields(strings.Repeat(ids[0]+" ", len(ids)))))
	testenv.Equal(t, "the record and its parts", len(w.subjects(">")), 1+2)

	w.deliver(echo)
	w.await(alice, ids[0], Done)
	testenv.Equal(t, "the id once it is done", w.submit(alice, "f", body, KeyHeader, "k"), ids[0])
	testenv.Equal(t, "its tries", w.await(alice, ids[0], Done).Tries, 1)
	_, err := w.Accept(t.Context(), alice, submission("f", body[1:], KeyHeader, "k"))
	refused(t, err, http.StatusUnprocessableEntity, "new key")
	for _, id := range []string{w.submit(alice, "g", body, KeyHeader, "k"), w.submit(bob, "f", body, KeyHeader, "k")} {
		testenv.Equal(t, "another function or tenant shares the key", id == ids[0], false)
	}
	for _, keys := range [][]string{{KeyHeader, ""}, {KeyHeader, "a", KeyHeader, "b"}, {KeyHeader, string(filler(256))}} {
		_, err := w.Accept(t.Context(), alice, submission("f", nil, keys...))
		refused(t, err, http.StatusBadRequest, "1 to 255")
	}
}

func TestNothingIsAcceptedWhileStorageIsAway(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	w.submit(alice, "f", nil) // so there is a count
	w.cutOff()
	for _, sub := range []Submission{submission("f", nil), submission("f", filler(partSize)), submission("f", nil, KeyHeader, "k")} {
		_, err := w.Accept(t.Context(), alice, sub)
		refused(t, err, http.StatusServiceUnavailable, "the storage of calls")
	}
	w.awaitStorage()
	w.submit(alice, "f", nil)
	testenv.Equal(t, "what is stored", len(w.subjects(">")), 2)
}

func TestPagesHoldEachCallOnce(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	left := map[string]bool{}
	for range 7 {
		left[w.submit(alice, "with.dots", nil)] = true
		w.submit(alice, "other", nil)
	}
	for page := (CallPage{}); len(left) > 0; {
		q, err := ParseQuery(map[string][]string{"function": {"with.dots"}, "state": {"waiting"}, "limit": {"3"}, "before": {page.Next}})
		testenv.Must(t, err)
		page, err = w.List(t.Context(), alice, q)
		testenv.Must(t, err)
		counts := fmt.Sprint(len(page.Calls), page.Counts[Waiting], page.Held.Calls)
		testenv.Equal(t, "the counts", counts, fmt.Sprint(min(3, len(left)), 7, 14))
		for _, call := range page.Calls {
			testenv.Equal(t, "the call is new", left[call.ID], true)
			delete(left, call.ID)
		}
		testenv.Equal(t, "there is a next page", page.Next != "", len(left) > 0)
	}
	_, err := w.Get(t.Context(), alice, "*")
	refused(t, err, http.StatusNotFound, "no stored call")
}

func TestAResultThatDoesNotFitIsDroppedAndTheCallIsDone(t *testing.T) {
	w := newWorld(t, plan.Async{}, 4*partSize)
	w.deliver(func(w http.ResponseWriter, _ *http.Request, _ *invoke.Stored) {
		w.WriteHeader(http.StatusOK)
		_, _ = io.CopyN(w, rand.NewChaCha8([32]byte{}), 5*partSize)
	})
	result := w.await(alice, w.submit(alice, "f", nil), Done).Result
	testenv.Equal(t, "the result", fmt.Sprint(result.Status, result.Body.Size, result.Truncated), "200 0 true")
	testenv.Equal(t, "the parts that are left", len(w.subjects("*.part.>")), 0)
}
