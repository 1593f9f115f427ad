package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestARoleRefusesUntilItIsReadyAndServesWhileItDrains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &process{Common: &Common{Log: slog.New(slog.DiscardHandler)}, ready: readiness{waitingFor: "starting"}}
		var gate trafficGate
		handler := gate.wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		expect := func(want string) {
			t.Helper()
			synctest.Wait()
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
			if got := fmt.Sprintf("%d, connection %q, ready: %v", w.Code, w.Header().Get("Connection"), p.ready.check()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
		expect(`503, connection "", ready: starting`)

		const delay = 5 * time.Second
		ctx, stop := context.WithCancel(t.Context())
		returned := make(chan time.Time)
		go func() {
			p.serveUntilDone(ctx, &gate, delay)
			returned <- time.Now()
		}()
		expect(`200, connection "", ready: <nil>`)

		stop()
		stopped := time.Now()
		expect(`200, connection "close", ready: shutting down`)
		if took := (<-returned).Sub(stopped); took != delay {
			t.Errorf("it served for %s after the signal, want %s", took, delay)
		}
	})
}

func TestARoleThatShutsDownServesOnWhileRequestsCome(t *testing.T) {
	const delay = 5 * time.Second
	for requestsFor, want := range map[time.Duration]time.Duration{
		2 * time.Second: delay,
		8 * time.Second: 8*time.Second + quietPeriod,
		time.Minute:     maxDelays * delay,
	} {
		synctest.Test(t, func(t *testing.T) {
			var gate trafficGate
			handler := gate.wrap(http.NotFoundHandler())
			p := &process{Common: &Common{Log: slog.New(slog.DiscardHandler)}}
			ended, end := context.WithCancel(t.Context())
			end()
			began := time.Now()
			took := make(chan time.Duration, 1)
			go func() {
				p.serveUntilDone(ended, &gate, delay)
				took <- time.Since(began)
			}()
			for time.Since(began) < requestsFor {
				time.Sleep(100 * time.Millisecond)
				handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
			}
			if got := <-took; got != want {
				t.Errorf("with requests for %s it served for %s, want %s", requestsFor, got, want)
			}
		})
	}
}
