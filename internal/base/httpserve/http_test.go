package httpserve_test

import (
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/test/testenv"
)

// failsOnce is a listener whose first Accept finds the kernel out of buffers.
type failsOnce struct {
	net.Listener
	failed atomic.Bool
}

func (l *failsOnce) Accept() (net.Conn, error) {
	if !l.failed.Swap(true) {
		return nil, syscall.ENOBUFS
	}
	return l.Listener.Accept()
}

func TestAListenerOutlastsAFailedAccept(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	clients := httpserve.Clients{Max: 10, Timeout: time.Minute}
	stop := clients.Serve(&failsOnce{Listener: listener}, http.NotFoundHandler(), slog.New(slog.DiscardHandler))
	defer stop(t.Context())

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + listener.Addr().String())
	testenv.Must(t, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusNotFound {
		t.Errorf("the status is %d, want 404", response.StatusCode)
	}
}
