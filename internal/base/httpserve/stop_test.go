package httpserve_test

import (
	"bufio"
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestStopLetsRequestsFinishAndWaitsForNobodyElse(t *testing.T) {
	running, finish := make(chan struct{}), make(chan struct{})
	limits := httpserve.Clients{Max: 10, Timeout: time.Hour}
	connect, stop := start(t, limits, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(running)
			<-finish
		}
	})
	silent := connect("")
	idle := connect(request)
	awaitOK(t, idle)
	busy := connect("GET /slow HTTP/1.1\r\nHost: a\r\n\r\n")
	<-running

	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stop(context.Background())
	}()
	// http.Server alone would close the silent connection after 5 s.
	testenv.Must(t, silent.SetDeadline(time.Now().Add(4*time.Second)))
	awaitClosed(t, silent)
	awaitClosed(t, idle)

	close(finish)
	response, err := http.ReadResponse(bufio.NewReader(busy), nil)
	testenv.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK || !response.Close {
		t.Errorf("the running request got %s with close=%t, want 200 and the end of the connection", response.Status, response.Close)
	}
	<-stopped
}

func TestStopCutsOffWhatOutlastsIt(t *testing.T) {
	running := make(chan struct{})
	connect, stop := start(t, httpserve.Clients{Max: 10, Timeout: time.Hour}, func(_ http.ResponseWriter, r *http.Request) {
		close(running)
		<-r.Context().Done()
	})
	conn := connect(request)
	<-running
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	stop(expired)
	awaitClosed(t, conn)
}
