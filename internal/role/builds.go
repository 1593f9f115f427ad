package role

import (
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/lint"
)

// These are for all tenants together.
const parallelBuilds, parallelLints = 16, 8

func (c *Controller) wireBuilds(p *process, all *controllers) {
	tasks := all.executor.Tasks(all.backend)
	all.builds = build.NewManager(build.Options{
		Cluster: all.cluster, Parallel: parallelBuilds, Metrics: p.metrics, Log: c.Log,
		Builder: build.Builder{Settings: c.Builds, Fetcher: all.fetcher, Store: all.archives, Runner: tasks, Scratch: all.scratch},
	})
	linter := lint.New(lint.Options{Runner: tasks, Tenant: all.builds.Tenant, Scratch: all.scratch, Parallel: parallelLints, Waiting: lint.MaxWaiting})
	all.services.Handle("POST "+lint.Path, lint.Handler(linter, all.scratch))
}
