package serve

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/executor/toolchain"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// wireExecutor runs instances in sandboxes, and has the API show each as a Pod.
func (s *server) wireExecutor(r *roles) error {
	cfg, plans := s.cfg, s.cfg.Policy.Plans
	r.policies = egress.NewPolicies(plans)
	r.fetcher = &codecache.Fetcher{Plans: plans, Store: r.archives, Dialer: r.policies.Dialer, Scratch: s.dir.Scratch()}
	cache, err := codecache.NewCache(s.dir.Scratch("code"), r.cluster.Client, r.fetcher)
	if err != nil {
		return err
	}
	r.background = append(r.background, cache.Run)
	host, err := runtimes.NewHost(s.dir.Scratch("runtimes"))
	if err := errors.Join(err, datadir.MakeReadable(s.dir.Scratch("runtimes"))); err != nil {
		return err
	}
	r.backend = &process.Backend{
		Runner: s.runner, Host: host, CodeDir: cache.Dir(), SocketDir: s.dir.Sockets, Memory: cfg.Memory, Disk: cfg.Disk,
		Dialer: r.policies.Dialer, Logs: r.logs, Log: cfg.Log,
	}
	r.backend.Pods = s.api.ShowPods(r.backend.PodLog)
	r.executor = executor.New(executor.Options{
		Cluster: r.cluster, Backend: r.backend, Code: cache, Plans: plans, QuotaReached: r.billing.QuotaReached,
		MaxInstances: cfg.MaxInstances, QueueDepth: cfg.QueueDepth, MaxStarts: 2 * runtime.GOMAXPROCS(0), MaxClaims: max(2, runtime.GOMAXPROCS(0)/2), MaxSpareStarts: 1,
		Standby: cfg.Standby, FunctionSeries: cfg.Router.FunctionSeries, Metrics: r.metrics, Log: cfg.Log,
	})
	return nil
}

func (s *server) wireBuilds(r *roles) {
	tasks := r.executor.Tasks(&process.Tasks{Runner: s.runner, Finder: toolchain.NewFinder(r.backend.Host, s.cacheDir(), s.cfg.Log), Dialer: r.policies.Dialer})
	parallel := max(2, runtime.GOMAXPROCS(0)/4)
	r.builds = build.NewManager(build.Options{
		Cluster: r.cluster, Parallel: parallel, Metrics: r.metrics, Log: s.cfg.Log,
		Builder: build.Builder{Settings: s.cfg.Builds, Fetcher: r.fetcher, Store: r.archives, Runner: tasks, Scratch: s.dir.Scratch()},
	})
	r.linter = lint.New(lint.Options{Runner: tasks, Tenant: r.builds.Tenant, Scratch: s.dir.Scratch(), Parallel: 2 * parallel, Waiting: lint.MaxWaiting})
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
