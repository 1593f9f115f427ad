package async

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (w *world) submitAnonymously(body []byte) (*Call, error) {
	sub := submission("f", body)
	sub.Public, sub.Anonymous = true, true
	return w.Accept(w.t.Context(), alice, sub)
}

func letter(key string) DeadLetter {
	return DeadLetter{
		Trigger: "uid-trigger", Key: key, Ref: versions.Ref{Function: "f"}, Body: []byte("order"), Tries: 1, Error: "it crashed",
		Header: http.Header{"X-Own": {"kept"}}, Added: [][2]string{{"X-Tenon-Message-Id", key}},
	}
}

func TestStrangersAndTriggersLeaveRoomForTheTenantsOwnCalls(t *testing.T) {
	w := newWorld(t, plan.Async{Calls: 8}, totalBytes)
	for range 4 {
		_, err := w.submitAnonymously(nil)
		testenv.Must(t, err)
	}
	_, err := w.submitAnonymously(nil)
	refused(t, err, http.StatusTooManyRequests, "no credential")
	testenv.Must(t, w.Keep(t.Context(), alice, letter("1")))
	testenv.Must(t, w.Keep(t.Context(), alice, letter("2")))
	refused(t, w.Keep(t.Context(), alice, letter("3")), http.StatusTooManyRequests, "2 dead letters")

	w.Store = w.anotherStore() // which has only the stream to go by
	_, err = w.submitAnonymously(nil)
	refused(t, err, http.StatusTooManyRequests, "no credential")
	w.submit(alice, "f", nil)
	w.submit(alice, "f", nil)
	_, err = w.Accept(t.Context(), alice, submission("f", nil))
	refused(t, err, http.StatusTooManyRequests, "8 stored calls")
}

func TestStrangersHaveAShareOfTheBytes(t *testing.T) {
	w := newWorld(t, plan.Async{Size: 1 << 20}, totalBytes)
	_, err := w.submitAnonymously(filler(600 << 10))
	refused(t, err, http.StatusRequestEntityTooLarge, "no credential")
	_, err = w.submitAnonymously(filler(300 << 10))
	testenv.Must(t, err)
	_, err = w.submitAnonymously(filler(300 << 10))
	refused(t, err, http.StatusTooManyRequests, "no credential")
	w.submit(alice, "f", filler(600<<10))
}

func TestStrangersResultsPushOutNoneOfTheTenants(t *testing.T) {
	w := newWorld(t, plan.Async{Results: 6}, totalBytes)
	c := w.deliver(echo)
	own := w.await(alice, w.submit(alice, "f", nil), Done)
	for range 10 {
		call, err := w.submitAnonymously(nil)
		testenv.Must(t, err)
		w.await(alice, call.ID, Done)
	}
	w.cleanUpIn(c, 0)
	w.await(alice, own.ID, Done)
	if kept := w.subjects(endedOf(alice.UID, "public-done")); len(kept) == 0 || len(kept) > 3 {
		t.Errorf("the strangers' results are %q, want up to 3", kept)
	}
}

func TestTheTenantsCallDoesNotWaitBehindStrangers(t *testing.T) {
	w := newWorld(t, plan.Async{AtOnce: 1}, totalBytes)
	for range 3 {
		_, err := w.submitAnonymously([]byte("hang"))
		testenv.Must(t, err)
	}
	own := w.submit(alice, "f", nil)
	w.deliver(func(out http.ResponseWriter, r *http.Request, _ *invoke.Stored) {
		if r.ContentLength > 0 {
			<-t.Context().Done()
		}
		out.WriteHeader(http.StatusOK)
	})
	w.await(alice, own, Done)
}

func TestATriggersDeadLetterIsKeptOnceAndReplayed(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	w.deliver(func(out http.ResponseWriter, r *http.Request, call *invoke.Stored) {
		body, _ := io.ReadAll(r.Body)
		out.WriteHeader(http.StatusOK)
		_, _ = fmt.Fprintf(out, "%s %s %s %s %s", r.Method, r.URL, body, r.Header.Get("X-Own"), call.Headers[2][1])
	})
	for range 2 {
		testenv.Must(t, w.Keep(t.Context(), alice, letter("in/0/7")))
	}
	page, err := w.List(t.Context(), alice, Query{State: Dead, Limit: DefaultLimit})
	testenv.Must(t, err)
	testenv.Equal(t, "dead letters", len(page.Calls), 1)
	testenv.Equal(t, "the error", page.Calls[0].Error, "it crashed")
	_, err = w.Replay(t.Context(), alice, page.Calls[0].ID)
	testenv.Must(t, err)
	testenv.Equal(t, "the replay", string(w.await(alice, page.Calls[0].ID, Done).Result.Body.Inline), "POST / order kept in/0/7")
}
