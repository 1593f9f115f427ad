package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// The bound grows with the time that the calls take, so a slow machine cannot break it.
func TestARateHoldsForAllRoutersTogether(t *testing.T) {
	t.Parallel()
	const rate, wanted = 20, 100
	s := shared(t)
	ns := s.tenantOnPlan(t, object{"calls": object{"perSecond": rate, "burst": 1}})
	ns.deploy(function{name: "f", code: says("ok"), spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod = 100 }})
	ns.await("/f", 200)
	began := time.Now()
	admitted := 0
	offers := time.NewTicker(time.Second / (10 * rate))
	defer offers.Stop()
	for admitted < wanted {
		<-offers.C
		a := ns.get("/f", "Connection", "close") // so that the calls spread over the routers
		if a.status == 429 {
			a.want(t, 429, fmt.Sprintf("rate of %d calls a second", rate))
		} else {
			a.want(t, 200)
			admitted++
		}
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("only %d calls were admitted", admitted)
		}
	}
	if allowed := 1.1*rate*time.Since(began).Seconds() + rate; float64(admitted) > allowed {
		t.Errorf("%d calls were admitted in %s, at a rate of %d", admitted, time.Since(began), rate)
	}
}

func TestOneTenantsCallersHoldABoundedShareOfTheRouter(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	greedy, modest := s.tenant(t), s.tenant(t)
	greedy.deploy(function{name: "f", code: endlessJS, spec: func(f *fissionv1.FunctionSpec) { f.RequestsPerPod, f.Concurrency = 2, 1 }})
	modest.deploy(function{name: "f", code: says("modest")})
	large := strings.Repeat("x", 32<<10)
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.router, "http://"))
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = io.WriteString(conn, text) // the router may have closed it already
		return conn
	}

	// One instance is kept busy, so that the large calls wait in the router.
	head := fmt.Sprintf("GET /f/stream HTTP/1.1\r\nHost: %s\r\n", greedy.host())
	conns := []net.Conn{send(head + "\r\n"), send(head + "\r\n")}
	testenv.Eventually(t, func() error {
		return same("calls in flight", s.metric(t, "tenon_calls_in_flight"), 2)
	})
	manyHeaders := head + strings.Repeat("A: "+strings.Repeat("b", 315)+"\r\n", 190) // 80 KB, once parsed
	for range 100 {
		conns = append(conns, send(manyHeaders))
	}
	answers := make(chan string, 450)
	for range cap(answers) {
		conn := send(fmt.Sprintf("%sConnection: close\r\nContent-Length: %d\r\n\r\n%s", manyHeaders, len(large), large))
		conns = append(conns, conn)
		go func() {
			text, _ := io.ReadAll(conn)
			answers <- string(text)
		}()
	}
	testenv.Eventually(t, func() error {
		for len(answers) > 0 {
			if lacks(<-answers, "429", "32 MiB of the router's memory") == nil {
				return nil
			}
		}
		return errors.New("no call has been refused for its memory")
	})
	modest.do("POST", "/f", strings.NewReader(large)).want(t, 200, "modest")

	for _, conn := range conns {
		_ = conn.Close()
	}
	testenv.Eventually(t, func() error { return greedy.do("POST", "/f", strings.NewReader(large)).is(200, "done") })
}
