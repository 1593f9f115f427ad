package blobs_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"go.uber.org/goleak"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// flakyListener is a listener that hangs up on every connection while away is set.
type flakyListener struct {
	net.Listener
	away     atomic.Bool
	rejected chan struct{}
}

func (d *flakyListener) Accept() (net.Conn, error) {
	for {
		conn, err := d.Listener.Accept()
		if err != nil || !d.away.Load() {
			return conn, err
		}
		_ = conn.Close()
		lifecycle.Notify(d.rejected)
	}
}

func openArchives(t *testing.T) *blobs.Archives {
	t.Helper()
	archives, err := blobs.OpenDir(t.TempDir())
	testenv.Must(t, err)
	t.Cleanup(func() { _ = archives.Close() })
	return archives
}

func serve(t *testing.T, handler http.Handler) (*blobs.Client, *flakyListener, *httptest.Server) {
	t.Helper()
	return serveWithRedialTimeout(t, handler, time.Minute)
}

func serveWithRedialTimeout(t *testing.T, handler http.Handler, timeout time.Duration) (*blobs.Client, *flakyListener, *httptest.Server) {
	t.Helper()
	ca, server := testenv.NewCA(t), httptest.NewUnstartedServer(handler)
	d := &flakyListener{Listener: server.Listener, rejected: make(chan struct{}, 1)}
	server.Listener, server.TLS = d, ca.Identity(t, pki.Storage).Server(blobs.Protocol, pki.Controller)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	config := ca.Identity(t, pki.Controller).Client(blobs.Protocol, pki.Storage)
	return blobs.NewClient(d.Addr().String(), config, timeout), d, server
}

func TestARoundTripWaitsForStorageToStart(t *testing.T) {
	t.Parallel()
	client, listener, _ := serve(t, newStore(openArchives(t), newObjects(), time.Hour).ForRoles())
	listener.away.Store(true)
	go func() {
		<-listener.rejected
		listener.away.Store(false)
	}()
	for _, content := range []string{strings.Repeat("\r\n--archive", 100_000), ""} {
		id, sum, err := client.Put(t.Context(), strings.NewReader(content))
		testenv.Must(t, err)
		stored, err := client.Open(t.Context(), id)
		testenv.Must(t, err)
		got, err := io.ReadAll(stored)
		testenv.Must(t, errors.Join(err, stored.Close()))
		if string(got) != content || sum != fmt.Sprintf("%x", sha256.Sum256(got)) {
			t.Errorf("%d bytes came back as %d, with the sum %s", len(content), len(got), sum)
		}
	}
	for _, id := range []string{strings.Repeat("a", 26), "../x&id="} {
		if _, err := client.Open(t.Context(), id); !errors.Is(err, blobs.ErrNotFound) {
			t.Errorf("opening %q gave %v", id, err)
		}
	}
}

func TestASourceThatFailsStoresNothing(t *testing.T) {
	archives := openArchives(t)
	client, _, server := serve(t, newStore(archives, newObjects(), time.Hour).ForRoles())
	broken := errors.New("the build failed")
	for _, size := range []int{0, 1 << 20} {
		source := io.MultiReader(strings.NewReader(strings.Repeat("x", size)), iotest.ErrReader(broken))
		if id, _, err := client.Put(t.Context(), source); !errors.Is(err, broken) || strings.Contains(err.Error(), "storage") || id != "" {
			t.Errorf("after %d bytes Put gave %q, %v", size, id, err)
		}
	}
	server.Close() // which waits for the handlers
	if ids, err := archives.List(t.Context()); len(ids) > 0 || err != nil {
		t.Errorf("storage has %v, %v", ids, err)
	}
}

func TestStoragesOwnRefusalComesBack(t *testing.T) {
	client, _, _ := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "no space left", http.StatusInternalServerError)
	}))
	if _, _, err := client.Put(t.Context(), strings.NewReader("code")); err == nil || !strings.Contains(err.Error(), "no space left") {
		t.Errorf("Put gave %v", err)
	}
}

func TestACallerThatLeavesEndsTheWaitForStorage(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	client, listener, server := serve(t, http.NotFoundHandler())
	defer server.Close()
	listener.away.Store(true)
	ctx, leave := context.WithCancel(t.Context())
	go func() {
		<-listener.rejected
		leave()
	}()
	if _, _, err := client.Put(ctx, strings.NewReader("code")); !errors.Is(err, context.Canceled) {
		t.Errorf("Put gave %v", err)
	}
}

func TestRedialingEndsAtItsTimeout(t *testing.T) {
	t.Parallel()
	client, listener, _ := serveWithRedialTimeout(t, http.NotFoundHandler(), 10*time.Millisecond)
	listener.away.Store(true)
	stored := fissionv1.Blob{URL: blobs.URL(strings.Repeat("a", 26))}
	_, _, putErr := client.Put(t.Context(), strings.NewReader(strings.Repeat("code", 1<<20)))
	_, openErr := client.Open(t.Context(), idOf(stored))
	for _, err := range []error{putErr, openErr, client.Release(t.Context(), []fissionv1.Blob{stored})} {
		if !errors.Is(err, blobs.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
	}
	testenv.Must(t, client.Release(t.Context(), []fissionv1.Blob{{URL: "https://example.com/code.zip"}}))
}

func TestStorageThatDiesDuringAnUploadIsUnavailable(t *testing.T) {
	client, _, _ := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	if _, _, err := client.Put(t.Context(), strings.NewReader(strings.Repeat("code", 4<<20))); !errors.Is(err, blobs.ErrUnavailable) {
		t.Errorf("Put gave %v", err)
	}
}
