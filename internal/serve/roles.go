package serve

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/code"
	"github.com/tenon-faas/tenon/internal/egress"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/notice"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/runtimes"
	"github.com/tenon-faas/tenon/internal/sandbox"
	"github.com/tenon-faas/tenon/internal/storage"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// roles are the parts of Tenon, wired to each other by plain calls.
type roles struct {
	metrics  *prometheus.Registry
	cluster  *kube.Cluster
	archives *storage.Archives
	tokens   *auth.Tokens
	executor *executor.Executor
	builds   *build.Manager
	router   *router.Router
	registry *tenant.Registry
	notifier *notice.Notifier
}

func (s *server) newRoles() (*roles, error) {
	cfg, r := s.cfg, &roles{metrics: admin.NewRegistry()}
	key, err := s.dir.Secret("tenant-token-key", "")
	if err != nil {
		return nil, err
	}
	r.tokens = auth.NewTokens(s.token, key)
	if r.cluster, err = kube.New(s.api.Config); err != nil {
		return nil, err
	}
	if r.archives, err = storage.OpenDir(s.dir.Path("blobs")); err != nil {
		return nil, err
	}
	plans := tenant.BuiltinPlans(cfg.PoolIdle)
	policies := egress.NewPolicies(plans)
	fetcher := &code.Fetcher{Store: r.archives, Dialer: policies.Dialer, Scratch: s.dir.Scratch()}
	cache, err := code.NewCache(s.dir.Scratch("code"), r.cluster.Client, fetcher)
	if err != nil {
		return nil, err
	}
	host, err := runtimes.NewHost(s.dir.Scratch("runtimes"))
	if err := errors.Join(err, sandbox.MakeReadable(s.dir.Scratch("runtimes"))); err != nil {
		return nil, err
	}

	backend := &process.Backend{
		Runner: s.runner, Host: host, CodeDir: cache.Dir(), SocketDir: s.dir.Sockets, Disk: cfg.Disk, Dialer: policies.Dialer, Log: cfg.Log,
		Memory: cfg.Memory,
	}
	r.executor = executor.New(executor.Options{
		Cluster: r.cluster, Backend: backend, Code: cache, Plans: plans,
		MaxInstances: cfg.MaxInstances, QueueDepth: cfg.QueueDepth, MaxStarts: 2 * runtime.GOMAXPROCS(0), MaxClaims: max(2, runtime.GOMAXPROCS(0)/2), MaxSpareStarts: 1,
		Metrics: r.metrics, Log: cfg.Log,
	})
	r.builds = build.NewManager(build.Options{
		Cluster: r.cluster, Fetcher: fetcher, Store: r.archives, Go: build.NewGoCompiler(s.runner, s.cacheDir(), cfg.Log),
		Language: func(env *fissionv1.Environment) (runtimes.Language, error) {
			return runtimes.ForImage(env.Spec.Runtime.Image)
		},
		Scratch: s.dir.Scratch(), Parallel: max(2, runtime.GOMAXPROCS(0)/4), Metrics: r.metrics, Log: cfg.Log,
	})
	r.router = router.New(router.Options{
		Cluster: r.cluster, Instances: r.executor, Identifier: r.tokens, Plans: plans,
		Domain: cfg.Domain, Port: portOf(s.listeners.router), MaxBody: cfg.MaxBody, Metrics: r.metrics, Log: cfg.Log,
	})
	backend.Router = r.router.ForInstance
	r.registry = tenant.NewRegistry(tenant.Options{
		Policy: cfg.Policy, Namespaces: r.cluster.Namespaces, Publisher: r.cluster, Metrics: r.metrics, Log: cfg.Log,
		Parts: tenant.Parts(r.tokens, policies, r.executor, r.builds, r.router),
	})
	r.notifier = notice.New(r.cluster, r.registry, backend.Assess, cfg.Log)
	return r, nil
}

// cacheDir falls back to the data directory for a user who has no home to write to.
func (s *server) cacheDir() string {
	if dir, err := filepath.Abs(s.cfg.CacheDir); err == nil && s.cfg.CacheDir != "" {
		return dir
	}
	if dir, err := os.UserCacheDir(); err == nil && os.MkdirAll(filepath.Join(dir, "tenon"), 0o755) == nil {
		return filepath.Join(dir, "tenon")
	}
	return s.dir.Path("cache")
}

func (s *server) adminHandler(r *roles) http.Handler {
	status := &admin.Server{Tenants: r.registry, Tokens: r.tokens, Metrics: r.metrics, Ready: func() error {
		if !s.ready.Load() {
			return errors.New("starting, or shutting down")
		}
		return nil
	}}
	mux := http.NewServeMux()
	status.Register(mux)
	mux.Handle(storage.Path, status.OperatorOnly(r.archives))
	r.router.RegisterSystem(mux)
	return mux
}
