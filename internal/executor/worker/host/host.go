// Package host is the process in a worker's pod. It runs the instances of many tenants as sandboxes, on the orders of
// the leading controller, and admits the routers' calls to each of them as a pod's agent does.
package host

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/instance/agent/relay"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/store/codecache"
)

// Options configure a worker.
type Options struct {
	Language runtimes.Language
	// Pod is the UID of the worker's pod.
	Pod string
	// CredentialsDir is where the workers' Secret is mounted.
	CredentialsDir string
	// ScratchDir is for the code and the sockets. What is in it is lost at a start.
	ScratchDir string
	// CodeCache bounds the bytes of code in ScratchDir.
	CodeCache int64
	// RouterAddr is the host and port of the routers' Service.
	RouterAddr string
	// MaxInstances bounds the sandboxes, and Memory the bytes that they hold together with the worker itself.
	MaxInstances int
	Memory       int64
	// InstanceDisk is how many bytes an instance may keep in /tmp.
	InstanceDisk int64
	// ShutdownGrace is how long a worker that is told to stop lets calls run on.
	ShutdownGrace time.Duration
	Metrics       prometheus.Registerer
	Log           *slog.Logger
}

// Host is one worker.
type Host struct {
	opts Options
	// key is the one that routers pin.
	key         ed25519.PublicKey
	credentials *credentials
	instances   *table
	code        *codecache.Cache
	network     *network
	records     *records
	// refuser serves the routers that ask for an instance which the worker does not run.
	refuser *relay.Relay
	// startSlots bounds the sandboxes that start at once, and largeLoads the loads that take much memory.
	startSlots, largeLoads *fair.Slots
	// dismissals are the ended instances that still have routers to send away.
	dismissals sync.WaitGroup
	// stopping is set once the process has been told to stop.
	stopping atomic.Bool
	// loadTimeout and orphanTimeout are the constants of those names, except in tests.
	loadTimeout, orphanTimeout time.Duration

	// problem says why no instance can run. If it is set, the fields below it may be nil.
	problem error
	runner  *sandbox.Runner
	backend *process.Backend
	room    *room
}

// New returns a worker that is prepared for its first start. The caller must call Serve, which also frees the worker. A
// worker that cannot run instances safely is no error: it runs none, and tells the controller why.
func New(opts Options) (*Host, error) {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // which never fails
	own, err := pki.SelfSigned(seed)
	if err != nil {
		return nil, err
	}
	processors := runtime.GOMAXPROCS(0)
	h := &Host{
		opts: opts, key: ed25519.NewKeyFromSeed(seed).Public().(ed25519.PublicKey), instances: newTable(),
		credentials: &credentials{dir: opts.CredentialsDir, own: own, log: opts.Log},
		startSlots:  fair.NewSlots(2*processors, processors), largeLoads: fair.NewSlots(maxLargeLoads, 1),
		loadTimeout: loadTimeout, orphanTimeout: orphanTimeout, refuser: relay.NewRefuser(),
	}
	languages, err := h.openScratch()
	if err != nil {
		return nil, fmt.Errorf("prepare the scratch directory: %w", err)
	}
	if h.network, err = newNetwork(opts); err != nil {
		return nil, err
	}
	h.records = newRecords(opts.Log)
	h.problem = h.prepareSandboxes(languages)
	if h.problem != nil {
		opts.Log.Error("this worker can run no instance", "error", h.problem)
	}
	h.credentials.reload()
	h.registerMetrics()
	return h, nil
}

// Serve answers the controller and the routers. When ctx ends it drains, and returns once every instance is gone.
func (h *Host) Serve(ctx context.Context, listener net.Listener) {
	if h.runner != nil {
		defer h.runner.Close()
	}
	defer lifecycle.Start(ctx, h.credentials.run, h.code.Run)()
	defer h.listen(listener)()
	<-ctx.Done()
	h.shutDown()
	h.records.close(recordsTimeout)
}

// Ready returns why the worker should get no instance, or nil. One that is merely full is ready.
func (h *Host) Ready() error {
	switch {
	case h.problem != nil:
		return h.problem
	case h.instances.isDraining():
		return errors.New("draining")
	case h.credentials.current.Load() == nil:
		return errNoCredentials
	}
	return nil
}

func (h *Host) status() wire.Status {
	var status wire.Status
	if h.problem != nil {
		status.Problem = h.problem.Error()
	} else {
		status = h.room.status()
	}
	status.Draining = h.instances.isDraining()
	status.Stopping = h.stopping.Load()
	return status
}

func (h *Host) registerMetrics() {
	gauge := func(name, help string, value func() int) prometheus.Collector {
		opts := prometheus.GaugeOpts{Name: name, Help: help}
		return prometheus.NewGaugeFunc(opts, func() float64 { return float64(value()) })
	}
	h.opts.Metrics.MustRegister(
		gauge("tenon_worker_sandboxes", "Sandboxes of instances in this worker.", h.instances.count),
		gauge("tenon_worker_paused_sandboxes", "Sandboxes that are paused.", func() int { return h.status().Paused }),
	)
}
