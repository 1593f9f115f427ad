package serve

import (
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/console/web"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/process"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/canary"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/notice"
)

// roles are the parts of Tenon, wired to each other by plain calls.
type roles struct {
	metrics *prometheus.Registry
	cluster *kube.Cluster
	tokens  *auth.Tokens

	archives *blobs.Keeper
	streams  *stream.Conn
	logs     *logs.Store
	meter    *usage.Meter
	usage    *usage.Reader
	billing  *billing.Service
	trail    *audit.Trail
	calls    *async.Store
	owners   *account.History

	policies *egress.Policies
	fetcher  *codecache.Fetcher
	backend  *process.Backend
	executor *executor.Executor
	builds   *build.Manager
	linter   lint.Checker

	router    *router.Router
	outcomes  *canary.Counter
	functions *deploy.Service
	console   *console.Server
	site      *web.Site
	registry  *tenant.Registry
	notifier  *notice.Notifier

	// operatorRoutes are added to the admin listener.
	operatorRoutes admin.Routes
	// background runs from the moment the caches have synced until the instances are gone.
	background []func(context.Context)
	// parts follow each tenant together with its routes, and triggers run once all routes are served.
	parts    []tenant.Part
	triggers []func(context.Context)
	// closers are called when all else has stopped, from last to first.
	closers []func() error
}

func (r *roles) close() (err error) {
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (s *server) wire(ctx context.Context, r *roles) error {
	cfg, plans := s.cfg, s.cfg.Policy.Plans
	key, err := s.dir.Secret("tenant-token-key", "")
	if err != nil {
		return err
	}
	r.tokens = auth.NewTokens(s.token, key)
	if r.cluster, err = kube.New(s.api.Config); err != nil {
		return err
	}
	plans.Measure(r.metrics)
	if err := s.wireArchives(ctx, r); err != nil {
		return err
	}
	if err := s.wireStreams(r); err != nil {
		return err
	}
	if err := s.wireExecutor(r); err != nil {
		return err
	}
	s.wireBuilds(r)
	r.outcomes = &canary.Counter{}
	settings := cfg.Router
	settings.PublicURL = cfg.Console.RouterURL
	r.router = router.New(router.Options{
		Cluster: r.cluster, Instances: r.executor, Identifier: r.tokens, Plans: plans, Meter: r.meter, Gate: router.WatchGate(r.cluster, cfg.Console.Identity),
		Domain: cfg.Domain, Port: portOf(s.listeners.router), Settings: settings, Async: router.Async{Store: r.calls, Trail: r.trail}, Outcomes: r.outcomes,
		Tracer: s.tracer, Metrics: r.metrics, Log: cfg.Log,
	})
	r.backend.Router = r.router.ForInstance
	s.wireConsole(r)
	s.wireTriggers(r)
	r.registry = tenant.NewRegistry(tenant.Options{
		Policy: cfg.Policy, Namespaces: r.cluster.Namespaces, Publisher: r.cluster, Metrics: r.metrics, Log: cfg.Log,
		Parts: tenant.Parts(r.tokens, r.policies, r.executor, r.builds, tenant.All(r.router, r.logs.Retention(plans), tenant.All(r.parts...))),
	})
	s.wireOperator(r)
	r.notifier = notice.New(r.cluster, r.registry, r.backend, cfg.Log)
	return nil
}
