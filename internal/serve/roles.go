package serve

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/admin"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/code"
	"github.com/tenon-faas/tenon/internal/console"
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
	"github.com/tenon-faas/tenon/internal/trigger/timer"
	"github.com/tenon-faas/tenon/internal/web"
)

// roles are the parts of Tenon, wired to each other by plain calls.
type roles struct {
	metrics  *prometheus.Registry
	cluster  *kube.Cluster
	tokens   *auth.Tokens
	policies *egress.Policies
	fetcher  *code.Fetcher
	backend  *process.Backend
	executor *executor.Executor
	router   *router.Router
	registry *tenant.Registry
	notifier *notice.Notifier
	timers   *timer.Scheduler
	console  *console.Server
	site     *web.Site
	storageParts
	buildParts
	logParts
	usageParts
	asyncParts
	canaryParts

	// operatorRoutes are added to the admin listener.
	operatorRoutes admin.Routes
	// background runs from the moment the caches have synced until the instances are gone.
	background []func(context.Context)
	// parts follow each tenant together with its routes, and triggers run once all routes are served.
	parts    []tenant.Part
	triggers []func(context.Context)
	// closers are called after that, from last to first.
	closers []func() error
}

func (r *roles) close() (err error) {
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *server) wire(ctx context.Context, r *roles) error {
	cfg := s.cfg
	key, err := s.dir.Secret("tenant-token-key", "")
	if err != nil {
		return err
	}
	r.tokens = auth.NewTokens(s.token, key)
	if r.cluster, err = kube.New(s.api.Config); err != nil {
		return err
	}
	if err := s.wireStorage(ctx, r); err != nil {
		return err
	}
	plans := cfg.Policy.Plans
	plans.Measure(r.metrics)
	r.policies = egress.NewPolicies(plans)
	r.fetcher = &code.Fetcher{Plans: plans, Store: r.archives, Dialer: r.policies.Dialer, Scratch: s.dir.Scratch()}
	cache, err := code.NewCache(s.dir.Scratch("code"), r.cluster.Client, r.fetcher)
	if err != nil {
		return err
	}
	host, err := runtimes.NewHost(s.dir.Scratch("runtimes"))
	if err := errors.Join(err, sandbox.MakeReadable(s.dir.Scratch("runtimes"))); err != nil {
		return err
	}

	r.backend = &process.Backend{
		Runner: s.runner, Host: host, CodeDir: cache.Dir(), SocketDir: s.dir.Sockets, Disk: cfg.Disk, Dialer: r.policies.Dialer, Log: cfg.Log,
		Memory: cfg.Memory,
	}
	if err := s.wireLogs(ctx, r); err != nil {
		return err
	}
	if err := s.wireUsage(r); err != nil {
		return err
	}
	r.executor = executor.New(executor.Options{
		Cluster: r.cluster, Backend: r.backend, Code: cache, Plans: plans, QuotaReached: r.billing.QuotaReached,
		MaxInstances: cfg.MaxInstances, QueueDepth: cfg.QueueDepth, MaxStarts: 2 * runtime.GOMAXPROCS(0), MaxClaims: max(2, runtime.GOMAXPROCS(0)/2), MaxSpareStarts: 1,
		FunctionSeries: cfg.Router.FunctionSeries, Metrics: r.metrics, Log: cfg.Log,
	})
	s.wireBuilds(r)
	s.wireAsync(r)
	s.wireOutcomes(r)
	r.router = router.New(router.Options{
		Cluster: r.cluster, Instances: r.executor, Identifier: r.tokens, Plans: plans, Meter: r.meter, Gate: router.WatchGate(r.cluster, cfg.Console.Identity),
		Domain: cfg.Domain, Port: portOf(s.listeners.router), Settings: cfg.Router, Async: r.async, Outcomes: r.outcomes, Tracer: s.tracer, Metrics: r.metrics, Log: cfg.Log,
	})
	r.backend.Router = r.router.ForInstance
	s.wireConsole(r)
	s.wireDelivery(r)
	s.wireQueues(r)
	s.wireWatches(r)
	s.wirePods(r)
	r.registry = tenant.NewRegistry(tenant.Options{
		Policy: cfg.Policy, Namespaces: r.cluster.Namespaces, Publisher: r.cluster, Metrics: r.metrics, Log: cfg.Log,
		Parts: tenant.Parts(r.tokens, r.policies, r.executor, r.builds, tenant.All(r.router, r.timers, r.logs.Retention(plans), tenant.All(r.parts...))),
	})
	s.wireOperator(r)
	r.notifier = notice.New(r.cluster, r.registry, r.backend, cfg.Log)
	return nil
}

func (s *server) adminHandler(r *roles) http.Handler {
	status := &admin.Server{Tenants: r.registry, Plans: s.cfg.Policy.Plans, Tokens: r.tokens, Metrics: r.metrics, Ready: func() error {
		if !s.ready.Load() {
			return errors.New("starting, or shutting down")
		}
		return nil
	}}
	mux := http.NewServeMux()
	status.Register(mux)
	status.Add(mux, r.operatorRoutes)
	mux.Handle(storage.Path, status.OperatorOnly(r.archives))
	r.router.RegisterSystem(mux)
	return mux
}
