package role

import "github.com/tenon-faas/tenon/internal/build"

// parallelBuilds is for all tenants together.
const parallelBuilds = 16

func (c *Controller) wireBuilds(p *process, all *controllers) {
	all.builds = build.NewManager(build.Options{
		Cluster: all.cluster, Fetcher: all.fetcher, Store: all.archives, Language: all.backend.Language, Go: build.PodCompiler{Pods: all.backend, Scratch: all.scratch},
		Scratch: all.scratch, Parallel: parallelBuilds, Metrics: p.metrics, Log: c.Log,
	})
}
