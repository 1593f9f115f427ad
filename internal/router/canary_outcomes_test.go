package router

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/test/testenv"
)

type lastOutcome string

func (l *lastOutcome) Count(_, _, _ string, failed bool) {
	*l = map[bool]lastOutcome{false: "succeeded", true: "failed"}[failed]
}

func (l *lastOutcome) CountVersion(_ string, target *versions.Target, failed bool) {
	l.Count("", "", "", failed)
	*l += lastOutcome(" in " + target.Stage)
}

func TestWhichCallsCountAgainstAFunction(t *testing.T) {
	weighted := &route.Route{Targets: make([]route.Target, 2)}
	key := versions.Key{Function: "shop", Version: "shop-v2"}
	production, preview := &versions.Target{Key: key, Stage: "production"}, &versions.Target{Key: key}
	for name, test := range map[string]struct {
		call call
		want lastOutcome
	}{
		"an answer":              {call{route: weighted, status: 302}, "succeeded"},
		"its own 404":            {call{route: weighted, status: 404}, ""},
		"its own 429":            {call{route: weighted, status: 429}, ""},
		"its own 500":            {call{route: weighted, status: 500}, "failed"},
		"a body broken off":      {call{route: weighted, status: 200, metering: metering{failed: true}}, "failed"},
		"no load":                {call{route: weighted, status: 500, failure: &lease.Error{}}, "failed"},
		"no instance in time":    {call{route: weighted, status: 503, failure: lease.ErrTimeout}, ""},
		"a timeout":              {call{route: weighted, status: 504, failure: os.ErrDeadlineExceeded}, "failed"},
		"a timeout in an upload": {call{route: weighted, status: 504, failure: os.ErrDeadlineExceeded, upload: &upload{}}, ""},
		"its queue is full":      {call{route: weighted, status: 429, failure: lease.ErrQueueFull}, ""},
		"the tenant's memory":    {call{route: weighted, status: 500, failure: errResponseMemory}, ""},
		"a socket that is reset": {call{route: weighted, status: 101, metering: metering{failed: true}}, "succeeded"},
		"the tenant's rate":      {call{route: weighted, status: 429, failure: tooManyRequests("%d", 1)}, ""},
		"the tenant's quota":     {call{route: weighted, status: 429, failure: fmt.Errorf("%w: pods", lease.ErrQuota)}, ""},
		"a tenant that failed":   {call{route: weighted, status: 503, failure: lease.ErrTenant}, ""},
		"a slow caller":          {call{route: weighted, status: 408, failure: errSlowBody}, ""},
		"a caller that left":     {call{route: weighted, status: statusCallerGone, failure: context.Canceled}, ""},
		"a lost node":            {call{route: weighted, status: 500, failure: io.EOF, instanceLost: true}, ""},
		"a version by name":      {call{target: production, status: 200}, "succeeded in production"},
		"a version's load":       {call{target: production, status: 500, failure: &lease.Error{}}, "failed in production"},
		"a version's 404":        {call{target: production, status: 404}, ""},
		"a preview":              {call{target: preview, status: 500}, ""},
		"a call by name":         {call{status: 500}, ""},
		"a plain route":          {call{route: &route.Route{Targets: make([]route.Target, 1)}, status: 500}, ""},
	} {
		var got lastOutcome
		test.call.router = &Router{opts: Options{Outcomes: &got}}
		test.call.countOutcome()
		if got != test.want {
			t.Errorf("%s: counted as %q, want %q", name, got, test.want)
		}
	}
}

// pause is what a slow caller takes for each read or write. It is negligible in a timeout of an hour,
// and all of a timeout of the same length.
const pause = 5 * time.Millisecond

type slowCaller struct{ io.Reader }

func (s slowCaller) Read(p []byte) (int, error) {
	time.Sleep(pause)
	return s.Reader.Read(p)
}

func (slowCaller) Write(p []byte) (int, error) {
	time.Sleep(pause)
	return len(p), nil
}

func TestTimeThatTheCallerTakesIsNotTheFunctionsFault(t *testing.T) {
	request := &upstream.Request{HTTP: httptest.NewRequest(http.MethodGet, "/", nil)}
	instance := instanceThatSays(t, "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nthe start")
	_, exchange, err := instance.Send(request, time.Now().Add(time.Minute)) //nolint:bodyclose // it is the exchange
	testenv.Must(t, err)
	defer exchange.Close()
	_, _ = io.Copy(slowCaller{}, exchange)

	sent := &upload{body: slowCaller{strings.NewReader("all of it")}, deadlineCleared: true}
	_, err = io.Copy(io.Discard, sent)
	testenv.Must(t, err)

	for name, c := range map[string]*call{
		"reading": {status: 200, exchange: exchange, metering: metering{failed: exchange.Broken()}},
		"sending": {status: 504, upload: sent, failure: os.ErrDeadlineExceeded},
	} {
		for limit, want := range map[time.Duration]bool{time.Hour: true, pause: false} {
			c.sentTimeout = limit
			if failed, counts := c.canaryOutcome(); failed != want || counts != want {
				t.Errorf("%s, with a timeout of %s: failed is %t and counts %t, want both %t", name, limit, failed, counts, want)
			}
		}
	}
}
