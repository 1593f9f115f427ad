package serve

import (
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/deploy"
	"github.com/tenon-faas/tenon/internal/live"
	"github.com/tenon-faas/tenon/internal/trigger/timer"
)

// wireConsole also makes the scheduler, which deletes expired functions as the console would.
func (s *server) wireConsole(r *roles) {
	functions := &deploy.Service{
		Client: r.cluster.Client, Archives: r.archives, Witnesses: live.Local{r.executor, r.router}, Logs: r.logs,
		Plans: s.cfg.Policy.Plans, MaxMemory: s.cfg.Memory.Max, Log: s.cfg.Log,
	}
	r.timers = timer.New(timer.Options{Cluster: r.cluster, Router: r.router, Expirer: functions, Plans: s.cfg.Policy.Plans, Metrics: r.metrics, Log: s.cfg.Log})
	opts := s.cfg.Console.Options(s.listeners.console.Addr(), urlOf(s.listeners.router), r.cluster, s.cfg.Log)
	opts.Functions, opts.Router, opts.Logs, opts.Linter = functions, r.router, r.logs, r.linter
	opts.Scratch, opts.Metrics = s.dir.Scratch(), r.metrics
	opts.Instances, opts.LogRetention, opts.Proxies = r.executor, s.cfg.Logs.Retention, s.cfg.Router.Proxies
	opts.Usage, opts.Audit, opts.Calls = r.usage, r.async.Trail, r.async.Store
	r.console = console.New(opts)
}
