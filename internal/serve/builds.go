package serve

import (
	"os"
	"path/filepath"
	"runtime"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/lint"
	"github.com/tenon-faas/tenon/internal/runtimes"
)

type buildParts struct {
	builds *build.Manager
	linter lint.Checker
}

func (s *server) wireBuilds(r *roles) {
	r.builds = build.NewManager(build.Options{
		Cluster: r.cluster, Fetcher: r.fetcher, Store: r.archives, Go: build.NewGoCompiler(s.runner, s.cacheDir(), s.cfg.Log),
		Language: func(env *fissionv1.Environment) (runtimes.Language, error) {
			return runtimes.ForImage(env.Spec.Runtime.Image)
		},
		Scratch: s.dir.Scratch(), Parallel: max(2, runtime.GOMAXPROCS(0)/4), Metrics: r.metrics, Log: s.cfg.Log,
	})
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
