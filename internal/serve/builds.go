package serve

import (
	"os"
	"path/filepath"
	"runtime"

	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/build/toolchain"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/lint"
)

type buildParts struct {
	builds *build.Manager
	linter lint.Checker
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
