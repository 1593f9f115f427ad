package serve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"

	"github.com/tenon-faas/tenon/internal/app/serve/apiserver"
	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/record/telemetry/otlp"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// server is what outlasts the roles: the machine's resources, and the API.
type server struct {
	cfg       *Config
	dir       *datadir.Dir
	reserve   *datadir.Reserve
	runner    *sandbox.Runner
	listeners *listeners
	token     string
	api       *apiserver.Server
	// jetStream is nil if the operator has one.
	jetStream *stream.Server
	tracer    trace.Tracer
	ready     atomic.Bool

	// metricsToken can only read metrics.
	metricsToken string
}

// Run serves until ctx ends, and then shuts down in order: callers drain,
// instances stop, and the API goes last.
func Run(ctx context.Context, cfg *Config) (err error) {
	tracer, stopTracing, err := otlp.Start(ctx, "tenon", cfg.Log)
	if err != nil {
		return err
	}
	defer stopTracing()
	s := &server{cfg: cfg, tracer: tracer}
	if s.dir, err = datadir.Open(cfg.DataDir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.dir.Close()) }()
	if s.reserve, err = datadir.OpenReserve(s.dir.Scratch()); err != nil {
		return err
	}
	defer s.reserve.Close()
	defer lifecycle.Start(ctx, s.reserve.Run)()
	plans, err := s.loadPlans()
	if err != nil {
		return err
	}
	if s.runner, err = sandbox.NewRunner(s.dir.Scratch("sandboxes"), s.privateDirs()); err != nil {
		return err
	}
	if s.listeners, err = listen(cfg, !s.runner.Isolated()); err != nil {
		return err
	}
	defer s.listeners.close()
	if err := s.startAPI(ctx); err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	defer s.api.Stop()
	r := &roles{metrics: admin.NewRegistry(), operatorRoutes: admin.Routes{}}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := s.wire(ctx, r); err != nil {
		return lifecycle.UnlessCancelled(ctx, err)
	}
	r.background = append(r.background, plans.follow)
	return lifecycle.UnlessCancelled(ctx, s.run(ctx, r))
}

// privateDirs are what no sandbox may see.
func (s *server) privateDirs() []string {
	dirs := []string{s.dir.Path()}
	home, _ := os.UserHomeDir()
	if home, err := filepath.EvalSymlinks(home); err == nil && filepath.IsAbs(home) && !isSystemDir(home) {
		dirs = append(dirs, home)
	}
	return dirs
}

// isSystemDir is true of the homes that service accounts are given.
func isSystemDir(dir string) bool {
	return dir == "/" || dir == "/usr/bin" || dir == "/usr/sbin" || dir == "/bin" || dir == "/sbin"
}

func (s *server) startAPI(ctx context.Context) (err error) {
	if err := s.loadTokens(); err != nil {
		return err
	}
	opts := apiserver.Options{EtcdDir: s.dir.Path("etcd"), SocketDir: s.dir.Sockets, Listener: s.listeners.kube, Token: s.token, Plans: s.cfg.Policy.Plans, Log: s.cfg.Log}
	if opts.Certificate, err = s.dir.Keep("api-server.pem", apiserver.NewCertificate); err != nil {
		return err
	}
	kubeconfig, err := opts.Kubeconfig(addressOf(s.listeners.kube))
	if err != nil {
		return fmt.Errorf("%w; delete %s to have a new one made", err, s.dir.Path("api-server.pem"))
	}
	if err := s.dir.WriteFile("kubeconfig", kubeconfig); err != nil {
		return err
	}
	opts.Reserve = s.reserve
	s.api, err = apiserver.Start(ctx, opts)
	return err
}

func (s *server) run(ctx context.Context, r *roles) error {
	drain, expire := context.WithCancel(context.WithoutCancel(ctx))
	defer expire()
	stopAdmin := httpserve.Serve(s.listeners.admin, s.adminHandler(r), s.cfg.Log)
	defer func() { expire(); stopAdmin(drain) }()

	defer lifecycle.Start(ctx, r.cluster.Run)()
	if err := r.cluster.WaitForSync(ctx); err != nil {
		return err
	}
	defer lifecycle.Start(ctx, r.background...)()
	var triggers sync.WaitGroup
	defer triggers.Wait() // a call of theirs that outlasts the grace ends with its instance
	// The registry stops first, so that it adds no tenant to an executor that has stopped.
	defer lifecycle.Start(ctx, r.executor.Run, r.builds.Run)()
	defer lifecycle.Start(ctx, r.registry.Run)()
	if err := lifecycle.Await(ctx, r.registry.Synced()); err != nil {
		return err
	}
	defer lifecycle.Start(ctx, r.router.Run, r.notifier.Run)()
	stopTriggers := lifecycle.Start(ctx, r.triggers...)
	stopRouter := s.cfg.Router.Clients.Serve(s.listeners.router, r.router, s.cfg.Log)
	stopConsole := s.cfg.Router.Clients.Serve(s.listeners.console, r.site, s.cfg.Log)
	defer func() {
		s.ready.Store(false)
		grace, cancel := context.WithTimeout(drain, s.cfg.ShutdownGrace)
		defer cancel()
		stopped := make(chan struct{})
		triggers.Go(func() {
			defer close(stopped)
			stopTriggers()
		})
		r.console.EndStreams()
		stopRouter(grace)
		stopConsole(grace)
		stopAdmin(grace)
		_ = lifecycle.Await(grace, stopped)
	}()

	s.ready.Store(true)
	if err := s.announce(ctx, r); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		s.cfg.Log.Info("shutting down")
		return nil
	case err := <-s.api.Failed():
		return errors.Join(errors.New("the API server stopped"), err)
	}
}
