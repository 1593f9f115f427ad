package async

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestBodiesOfEverySizeComeBackWhole(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	w.deliver(echo)
	for _, size := range []int{0, 1, inlineSize, inlineSize + 1, partSize, partSize + 1, 2 * partSize} {
		call := w.await(alice, w.submit(alice, "f", filler(size), "Authorization", "secret"), Done)
		got := httptest.NewRecorder()
		testenv.Must(t, w.WriteResult(t.Context(), got, call, Caller))
		testenv.Equal(t, fmt.Sprint("the result of ", size, " bytes is whole"), bytes.Equal(got.Body.Bytes(), filler(size)), true)
		testenv.Equal(t, "the request is kept", call.Request != nil, false)
	}
	testenv.Eventually(t, func() error {
		if left := w.subjects(">"); len(left) != 7+1+1+2+2 { // the records, and the results' parts
			return fmt.Errorf("the stream has %q", left)
		}
		return nil
	})
}

func TestOnlyTheFunctionsOwnFailuresUseUpTries(t *testing.T) {
	w := newWorld(t, plan.Async{Tries: 3, Backoff: soon}, totalBytes)
	refuse := func(outcome string, status int) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) {
			w.Header().Set(invoke.OutcomeHeader, outcome)
			invoke.Refuse(w, apierror.New(status, "for all\n\nfor the tenant"))
		}
	}
	script := []func(http.ResponseWriter){
		refuse(invoke.Unsent, http.StatusTooManyRequests),
		refuse("", http.StatusBadGateway), // no router
		func(w http.ResponseWriter) { w.WriteHeader(http.StatusTooManyRequests) },
		refuse("", http.StatusNotFound), // a router of an earlier release
		func(w http.ResponseWriter) { w.WriteHeader(http.StatusOK); panic(http.ErrAbortHandler) },
		refuse(invoke.Failed, http.StatusBadGateway),
	}
	tries := make(chan string, len(script))
	w.deliver(func(w http.ResponseWriter, _ *http.Request, call *invoke.Stored) {
		step := script[len(tries)]
		tries <- string(call.Headers[1][1])
		step(w)
	})
	call := w.await(alice, w.submit(alice, "f", nil), Dead)
	testenv.Equal(t, "the deliveries", len(tries), len(script))
	for i, want := range "111223" {
		testenv.Equal(t, fmt.Sprint("the number of delivery ", i), <-tries, string(want))
	}
	testenv.Equal(t, "what a stranger is told", call.Summary(Stranger).Error, "for all")
	testenv.Equal(t, "what the tenant is told", call.Summary(Caller).Error, "for all\n\nfor the tenant")
}

func TestASlowFunctionHoldsUpNoOther(t *testing.T) {
	w := newWorld(t, plan.Async{AtOnce: 3}, totalBytes)
	var running, most atomic.Int64
	release := make(chan struct{})
	w.deliver(func(w http.ResponseWriter, r *http.Request, call *invoke.Stored) {
		if call.Function == "slow" {
			if now := running.Add(1); now > 3 {
				most.Store(now)
			}
			defer running.Add(-1)
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		echo(w, r, call)
	})
	var slow []string
	for range 20 {
		slow = append(slow, w.submit(alice, "slow", nil))
	}
	w.await(alice, slow[2], Running)
	w.await(bob, w.submit(bob, "quick", nil), Done)
	w.await(alice, w.submit(alice, "quick", nil), Done)

	for _, id := range []string{slow[0], slow[10]} { // one that runs, and one that waits
		_, err := w.Discard(t.Context(), alice, id)
		testenv.Must(t, err)
	}
	close(release)
	for _, id := range slices.Concat(slow[1:10], slow[11:]) {
		w.await(alice, id, Done)
	}
	testenv.Equal(t, "the calls at once beyond the limit", most.Load(), 0)
	w.await(alice, slow[0], Discarded)
	testenv.Equal(t, "the tries of one that was discarded", w.await(alice, slow[10], Discarded).Tries, 0)
}

func TestAnAnswerWaitsForStorageAndIsNotAskedForAgain(t *testing.T) {
	w := newWorld(t, plan.Async{}, totalBytes)
	began, cut, answered := make(chan struct{}), make(chan struct{}), make(chan struct{})
	w.deliver(func(w http.ResponseWriter, _ *http.Request, _ *invoke.Stored) {
		close(began) // which would panic the second time
		defer close(answered)
		<-cut
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(filler(partSize))
	})
	id := w.submit(alice, "f", nil)
	<-began
	w.cutOff()
	close(cut)
	<-answered
	w.awaitStorage()
	call := w.await(alice, id, Done)
	testenv.Equal(t, "the result", fmt.Sprint(call.Tries, call.Result.Status, call.Result.Body.Size), fmt.Sprint(1, 201, partSize))
}

func TestTheNextLeaderDeliversWhatWasLeft(t *testing.T) {
	w := newWorld(t, plan.Async{Tries: 1}, totalBytes)
	cutShort := w.await(alice, w.submit(alice, "f", nil), Waiting)
	cutShort.State, cutShort.Tries = Running, 1
	testenv.Must(t, w.save(t.Context(), cutShort))
	later := w.await(alice, w.submit(alice, "f", nil), Waiting)
	later.Due = time.Now().Add(time.Hour)
	testenv.Must(t, w.save(t.Context(), later))
	// This one was done, and its writer died before it deleted the version that waited.
	ended := w.await(alice, w.submit(alice, "f", nil), Waiting)
	w.writeOnly(ended, Done)

	w.deliver(echo)
	testenv.Equal(t, "the tries of one that was cut short", w.await(alice, cutShort.ID, Done).Tries, 2)
	w.await(alice, w.submit(alice, "f", nil), Done)
	testenv.Equal(t, "the tries of one that is not due", w.await(alice, later.ID, Waiting).Tries, 0)
	testenv.Equal(t, "the tries of one that was done", w.await(alice, ended.ID, Done).Tries, 0)
}

// writeOnly does the first half of save.
func (w *world) writeOnly(call *Call, state State) {
	call.end(state)
	next := call.stored
	next.state, next.since = state, next.since+1
	data := stream.PackJSON(call.record)
	_, err := w.stream.SwapAmong(w.t.Context(), versionsOf(call.Tenant, call.ID), next.subject(), call.sequence, data)
	testenv.Must(w.t, err)
}

func TestASuspendedTenantsCallsWait(t *testing.T) {
	w := newWorld(t, plan.Async{Tries: 1}, totalBytes)
	began, stopped := make(chan struct{}, 2), make(chan struct{})
	c := w.deliver(func(w http.ResponseWriter, r *http.Request, call *invoke.Stored) {
		if call.Function != "long" || string(call.Headers[1][1]) != "1" {
			echo(w, r, call)
			return
		}
		began <- struct{}{}
		<-stopped
		w.Header().Set(invoke.OutcomeHeader, invoke.Failed)
		invoke.Refuse(w, apierror.New(http.StatusBadGateway, "the function broke off its answer"))
	})
	long := w.submit(alice, "long", nil)
	<-began
	suspended := alice
	suspended.Suspended = true
	testenv.Must(t, c.Add(t.Context(), suspended))
	close(stopped)
	w.await(alice, long, Waiting)
	next := w.submit(alice, "f", nil)
	w.await(bob, w.submit(bob, "f", nil), Done)
	testenv.Equal(t, "the tries meanwhile", w.await(alice, next, Waiting).Tries, 0)
	testenv.Must(t, c.Add(t.Context(), alice))
	w.await(alice, long, Done)
	w.await(alice, next, Done)
}

func TestWaitsGrowAndAFunctionCanAskForLonger(t *testing.T) {
	now, limits := time.Now(), withCeilings(plan.Async{Backoff: time.Second})
	var r record
	for _, seconds := range []time.Duration{1, 4, 16, 64, 256, 1024, 3600, 3600} {
		least := seconds * time.Second
		r.apply(delivery{verdict: failed}, limits, now)
		if wait := r.Due.Sub(now); wait < least || wait > min(least+least/5, time.Hour) {
			t.Errorf("after %d failures the wait is %s, want about %s", r.Failures, wait, least)
		}
	}
	for asked, want := range map[string]time.Duration{
		"90": 90 * time.Second, "4000000000": time.Hour, now.Add(9 * time.Hour).UTC().Format(http.TimeFormat): time.Hour,
	} {
		r = record{}
		answer := invoke.Answer{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {asked}}}
		r.apply(delivery{Answer: answer}, limits, now)
		testenv.Equal(t, "the wait for "+asked, r.Due.Sub(now), want)
	}
}
