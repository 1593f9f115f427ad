package serve

import (
	"net/http"

	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/console/web"
	"github.com/tenon-faas/tenon/internal/store/blobs"
)

func (s *server) wireConsole(r *roles) {
	r.functions = &deploy.Service{
		Client: r.cluster.Client, Archives: r.archives, Witnesses: live.Local{r.executor, r.router}, Logs: r.logs,
		Plans: s.cfg.Policy.Plans, MaxMemory: s.cfg.Memory.Max, Log: s.cfg.Log,
		Index: deploy.NewCacheIndex(r.cluster),
	}
	opts := s.cfg.Console.Options(s.listeners.console.Addr(), urlOf(s.listeners.router), r.cluster, s.cfg.Log)
	opts.Functions, opts.Router, opts.Logs, opts.Linter = r.functions, r.router, r.logs, r.linter
	opts.Scratch, opts.Metrics = s.dir.Scratch(), r.metrics
	opts.Instances, opts.LogRetention, opts.Proxies = r.executor, s.cfg.Logs.Retention, s.cfg.Router.Proxies
	opts.Usage, opts.Audit, opts.Calls = r.usage, r.trail, r.calls
	opts.Accounts.History = r.owners
	opts.Domain = s.cfg.Domain
	r.console = console.New(opts)
}

// wireOperator adds the operator's routes, and puts the pages in front of the console.
func (s *server) wireOperator(r *roles) {
	steering := admin.Steering{Client: r.cluster.Client, Tenants: r.registry, Plans: s.cfg.Policy.Plans, Record: r.trail.RecordOperator}
	steering.AddTo(r.operatorRoutes)
	desk := admin.Desk{Steering: steering, Namespaces: r.cluster.Namespaces, Instances: r.executor, Metrics: r.metrics}
	r.site = web.New(web.Options{Console: r.console, Desk: desk.Handler(), Demo: s.cfg.Console.Demo(s.listeners.console.Addr()), OperatorToken: s.token, Streams: r.streams})
}

func (s *server) adminHandler(r *roles) http.Handler {
	status := &admin.Server{Tenants: r.registry, Plans: s.cfg.Policy.Plans, Tokens: r.tokens, Metrics: r.metrics, Ready: s.checkReady}
	status.MetricsToken = s.metricsToken
	mux := http.NewServeMux()
	status.Register(mux)
	status.Add(mux, r.operatorRoutes)
	mux.Handle(blobs.Path, status.OperatorOnly(r.archives))
	r.router.RegisterSystem(mux)
	return mux
}
