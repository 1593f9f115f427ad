package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/executor/worker/host"
)

// Worker configures `tenon worker`. A worker is none of the roles: it runs tenants' code, so it has no certificate of
// the installation, no token and no access to the Kubernetes API.
type Worker struct {
	host.Options
	ListenAddr, AdminAddr string
}

// Run serves until ctx ends, and then until the worker has drained.
func (w *Worker) Run(ctx context.Context) error {
	if w.Pod == "" {
		return errors.New("POD_UID must be set; the Helm chart runs workers with workers.enabled=true")
	}
	metrics := admin.NewRegistry()
	w.Metrics = metrics
	var prepared atomic.Pointer[host.Host]
	ready := func() error {
		if h := prepared.Load(); h != nil {
			return h.Ready()
		}
		return errors.New("starting")
	}
	adminListener, err := net.Listen("tcp", w.AdminAddr)
	if err != nil {
		return err
	}
	defer lifecycle.StopWithin(time.Second, httpserve.Serve(adminListener, workerStatus(ready, metrics), w.Log))

	listener, err := net.Listen("tcp", w.ListenAddr)
	if err != nil {
		return err
	}
	defer listener.Close()
	h, err := host.New(w.Options)
	if err != nil {
		return err
	}
	prepared.Store(h)
	w.Log.Info("listening", "language", w.Language, "address", listener.Addr(), "admin", adminListener.Addr())
	h.Serve(ctx, listener)
	return nil
}

// workerStatus answers the kubelet's probes. The metrics need no token, since they name no tenant.
func workerStatus(ready func() error, metrics prometheus.Gatherer) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return mux
}

// InstallWorker copies this program into dir, from where a container of a language's own image runs it. The file
// appears whole, and replaces one that an earlier run has left.
func InstallWorker(dir string) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	defer self.Close()
	copied, err := os.CreateTemp(dir, ".tenon")
	if err != nil {
		return err
	}
	defer os.Remove(copied.Name())
	_, err = io.Copy(copied, self)
	if err := errors.Join(err, copied.Chmod(0o755), copied.Close()); err != nil {
		return err
	}
	return os.Rename(copied.Name(), filepath.Join(dir, "tenon"))
}
