package process

import (
	"io"
	"net"
	"net/http"
	"testing"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheRouterAnswersFromTheFirstConnectionOn(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	for _, calls := range []int{0, 1, 3} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		testenv.Must(t, err)
		router := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "routed") })
		clients := &httpserve.Group{}
		stop := serveNetwork(clients, sandbox.Network{Router: listener}, answerWith(clients, router), nil)
		client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		for range calls {
			answer, err := client.Get("http://" + listener.Addr().String())
			testenv.Must(t, err)
			body, err := io.ReadAll(answer.Body)
			testenv.Must(t, answer.Body.Close())
			if string(body) != "routed" {
				t.Errorf("got %q, %v", body, err)
			}
		}
		stop()
	}
}
