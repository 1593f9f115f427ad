package console

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/test/testenv"
)

// start serves a request in the background, and returns once that has ended or is blocked.
// The channel is closed when the request ends.
func (c caller) start(w http.ResponseWriter, r *http.Request) <-chan struct{} {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		c.ServeHTTP(w, r)
	}()
	synctest.Wait()
	return ended
}

func countEnded(requests ...<-chan struct{}) (count int) {
	synctest.Wait()
	for _, ended := range requests {
		select {
		case <-ended:
			count++
		default:
		}
	}
	return count
}

// stalledClient reads none of its answer until resume is closed.
type stalledClient struct {
	http.ResponseWriter
	resume <-chan struct{}
}

func (s stalledClient) Write(p []byte) (int, error) {
	<-s.resume
	return len(p), nil
}

func TestATenantOverItsRateOfReadsHoldsUpNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBubbleFixture(t)
		greedy, modest := f.newTenant("f"), f.newTenant()
		f.standard().Console.ReadsPerSecond = 1
		key, _ := greedy.newKey("read")
		began := time.Now()
		for range burstSeconds {
			key.get("/functions").want(200)
		}
		greedy.get("/functions").refused(429, "rate of 1 reads a second")
		modest.get("/functions").want(200)
		greedy.get("/keys").want(200)
		greedy.get("/fn/f").want(200)
		testenv.Equal(t, "the time that one refusal takes", time.Since(began), maxDelay)

		time.Sleep(time.Second / 2)
		greedy.get("/functions").want(200)
		testenv.Equal(t, "the time of the next token", time.Since(began), time.Second)
	})
}

func TestChangesOverTheRateAreRefusedAndNotAudited(t *testing.T) {
	u := newFixture(t).newTenant()
	key, stored := u.newKey("deploy")
	u.standard().Console.ChangesPerSecond = 1
	admitted := 0
	a := key.send("DELETE", "/secrets/ABSENT", nil)
	for a.Code == 404 && admitted < 5*burstSeconds {
		admitted++
		a = key.send("DELETE", "/secrets/ABSENT", nil)
	}
	a.refused(429, "rate of 1 changes a second")
	if entries := len(u.trail()); admitted < burstSeconds || entries != admitted {
		t.Errorf("%d changes were admitted and %d audited, want the same number, at least %d", admitted, entries, burstSeconds)
	}
	u.send("DELETE", "/keys/"+stored.Name, nil).want(200)
}

func TestClientsThatDoNotReadUseUpOnlyTheirTenantsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBubbleFixture(t)
		greedy, modest := f.newTenant(), f.newTenant()
		resume := make(chan struct{})
		for range tenantMemory / bulkMemory {
			greedy.start(stalledClient{httptest.NewRecorder(), resume}, greedy.request("GET", "/packages", nil))
		}
		began := time.Now()
		modest.get("/packages").want(200)
		greedy.get("/keys").want(200)
		greedy.get("/packages").refused(429, "share of the console's memory")
		testenv.Equal(t, "the wait for memory", time.Since(began), memoryTimeout)

		time.AfterFunc(time.Second, func() { close(resume) })
		greedy.get("/packages").want(200)
		synctest.Wait()
		testenv.Equal(t, "the memory that is still reserved", f.memory.Used(), 0)
	})
}

func TestTheLargestUserOfMemoryIsEvictedForAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBubbleFixture(t)
		// The function sends a large part of its answer, and then waits.
		f.function = func(w http.ResponseWriter, r *http.Request, _ invoke.Target) {
			_, _ = w.Write(make([]byte, smallAnswer+1))
			<-r.Context().Done()
		}
		greedy, other, modest := f.newTenant("f"), f.newTenant("f"), f.newTenant()
		ctx, hangUp := context.WithCancel(t.Context())
		var answers []*httptest.ResponseRecorder
		var calls []<-chan struct{}
		for _, u := range []caller{greedy, greedy, other} {
			w := httptest.NewRecorder()
			answers = append(answers, w)
			calls = append(calls, u.start(w, u.request("POST", "/functions/f/invoke", nil).WithContext(ctx)))
		}
		testenv.Equal(t, "the memory that is reserved", f.memory.Used(), totalMemory)

		modest.get("/functions").want(200)
		testenv.Equal(t, "the greedy tenant's calls that have ended", countEnded(calls[:2]...), 1)
		testenv.Equal(t, "the other's calls that have ended", countEnded(calls[2]), 0)
		evicted := answers[countEnded(calls[1])]
		answer{evicted, t, "the evicted call"}.refused(429, "was using the most")
		hangUp()
		testenv.Equal(t, "the calls that have ended with their callers", countEnded(calls...), 3)
	})
}

func TestATenantHasOnlySoManyUploadsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBubbleFixture(t)
		greedy, modest := f.newTenant(), f.newTenant()
		const path = "/ai/lint-archive"
		zip := testenv.Zip(t, map[string]string{"main.py": "x"})
		body, sender := io.Pipe()
		var stalled []<-chan struct{}
		for range tenantUploads {
			r := greedy.request("POST", path, nil, "Content-Type", formType+"; boundary=b")
			r.Body = body
			stalled = append(stalled, greedy.start(httptest.NewRecorder(), r))
		}
		greedy.upload("POST", path, zip).refused(429, "too many uploads")
		modest.upload("POST", path, zip).want(200)

		_ = sender.Close()
		testenv.Equal(t, "the uploads that have ended", countEnded(stalled...), tenantUploads)
		greedy.upload("POST", path, zip).want(200)
	})
}

func TestOpenRequestsEndWithTheirCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newBubbleFixture(t)
		f.function = func(_ http.ResponseWriter, r *http.Request, _ invoke.Target) { <-r.Context().Done() }
		owner := f.newTenant("f")
		key, stored := owner.newKey("read", "invoke")
		open := func(c caller) (answer, []<-chan struct{}) {
			events := httptest.NewRecorder()
			return answer{events, t, "the stream of logs"}, []<-chan struct{}{
				c.start(events, c.request("GET", "/functions/f/logs?follow=true", nil)),
				c.start(httptest.NewRecorder(), c.request("GET", "/fn/f", nil)),
			}
		}
		keysLogs, keys := open(key)
		ownersLogs, owners := open(owner)
		time.Sleep(time.Minute)
		testenv.Equal(t, "the requests that have ended by themselves", countEnded(slices.Concat(keys, owners)...), 0)

		testenv.Must(t, f.kube.Delete(t.Context(), stored))
		time.Sleep(recheckPeriod)
		testenv.Equal(t, "the key's requests that have ended", countEnded(keys...), 2)
		testenv.Equal(t, "the owner's requests that have ended", countEnded(owners...), 0)
		keysLogs.want(200, "event: error", "revoked")

		testenv.Must(t, f.kube.Delete(t.Context(), owner.namespace()))
		time.Sleep(recheckPeriod)
		testenv.Equal(t, "the owner's requests that have ended", countEnded(owners...), 2)
		ownersLogs.want(200, "event: error", "deleted")
	})
}

func TestAStreamOfLogsEndsInTimeAndAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newBubbleFixture(t).newTenant("f")
		u.lines = []logs.Line{{Cursor: "7", Text: "printed"}}
		u.get("/functions/f/logs").want(200, `{"lines":[{"cursor":"7"`)
		u.get("/functions/f/logs?limit=0").refused(400, "limit")
		u.get("/functions/f/logs?since=yesterday").refused(400, "since")

		began := time.Now()
		a := u.get("/functions/f/logs", "Accept", eventsType).want(200, "id: 7\ndata: {", "printed")
		a.omits("event: error")
		testenv.Equal(t, "the length of a stream", time.Since(began), followTimeout)
		if count := strings.Count(a.Body.String(), ":\n\n"); count < int(followTimeout/heartbeatPeriod) {
			t.Errorf("a stream of %s had only %d heartbeats", followTimeout, count)
		}

		ended := u.start(httptest.NewRecorder(), u.request("GET", "/functions/f/logs?follow=true", nil))
		u.EndStreams()
		testenv.Equal(t, "the streams that have ended", countEnded(ended), 1)
	})
}
