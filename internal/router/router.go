// Package router takes HTTP requests to the functions that HTTPTriggers name.
//
// Each tenant has a table of its own, which is replaced whole when its triggers
// change. Routing a request takes no lock and calls nobody.
package router

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/gate"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Instances gives calls somewhere to run.
type Instances interface {
	Acquire(ctx context.Context, namespace, function string) (lease.Lease, error)
}

// Identifier tells who sent a request, and takes Tenon's credentials out of its headers.
type Identifier interface {
	Identify(http.Header) auth.Caller
}

// Options configure a Router.
type Options struct {
	Cluster    *kube.Cluster
	Instances  Instances
	Identifier Identifier
	Plans      *tenant.Plans
	Meter      Meter
	Gate       Gate
	Async      Async
	Outcomes   Outcomes
	Settings
	// Replica marks one of several routers. It writes nothing, and takes the claims from the triggers' status.
	Replica bool
	// Domain gives each tenant the host <namespace>.<Domain>, and each console function one too. It may be blank.
	Domain string
	// Port is where callers reach the router, for messages.
	Port    int
	Metrics prometheus.Registerer
	// Tracer is nil to make no spans, and to leave a caller's trace context as it is.
	Tracer trace.Tracer
	Log    *slog.Logger
}

// Router is the public handler, and each tenant's part "router".
type Router struct {
	opts    Options
	started time.Time
	// login is nil unless Fission's authentication is on.
	login   *gate.Login
	tenants tenant.Table[tenantRoutes]
	claims  route.Claims
	// prefixes holds the console tenants, by the first segment that each owns.
	prefixes    prefixOwners
	customHosts customHosts
	// publicScheme and publicHost are those of Settings.PublicURL.
	publicScheme, publicHost string
	// busy holds as keys the *tenantRoutes whose use the other routers are to hear of.
	busy sync.Map

	triggersOf kube.Index[*fissionv1.HTTPTrigger]
	// syncs and reports hold triggers.
	syncs   *work.Queue[types.NamespacedName]
	reports *work.Queue[types.NamespacedName]
	// reporting is set once every tenant that existed at start has its routes.
	reporting atomic.Bool
	metrics   *metrics
	calls     *telemetry.Calls
	buffers   bufferPool
	proxyLog  *log.Logger
	// failureLog keeps a flood of failing calls out of the log.
	failureLog *rate.Limiter
}

// New returns a router that follows the triggers of its tenants.
func New(opts Options) *Router {
	r := &Router{opts: opts, started: time.Now(), login: gate.NewLogin(opts.Login), metrics: newMetrics(opts.Metrics), failureLog: rate.NewLimiter(50, 500)}
	r.publicScheme, r.publicHost = publicAddress(opts.PublicURL)
	r.calls = telemetry.NewCalls(opts.FunctionSeries, r.series)
	opts.Metrics.MustRegister(r.calls)
	r.proxyLog = slog.NewLogLogger(opts.Log.Handler(), slog.LevelDebug)
	r.triggersOf = kube.HTTPTriggersByFunction(opts.Cluster)
	r.syncs = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, func(_ context.Context, trigger types.NamespacedName) error {
		if t := r.tenants.Get(trigger.Namespace); t != nil {
			t.sync(trigger.Name)
		}
		return nil
	})
	r.reports = work.NewQueue(work.Options{Workers: 4, Log: opts.Log}, r.report)
	r.followChanges()
	return r
}

// Run keeps the tables and the triggers' status current, until ctx ends. It must
// be called, and requests served, only once the tenants that existed at start have
// been added: before that, a claim could seem the oldest and not be.
func (r *Router) Run(ctx context.Context) {
	r.reporting.Store(!r.opts.Replica)
	var wg sync.WaitGroup
	wg.Go(func() { r.syncs.Run(ctx) })
	wg.Go(func() { r.reports.Run(ctx) })
	wg.Wait()
}

// Add starts routing to t.
func (r *Router) Add(_ context.Context, t tenant.Tenant) error {
	routes, plan := r.tenants.Get(t.Name), r.opts.Plans.Of(t)
	if routes == nil {
		routes = &tenantRoutes{router: r, name: t.Name}
		routes.tables.Store(&tables{})
	}
	next := termsOf(t, r.opts.Plans.NameOf(t), plan.Calls)
	next.replica, next.sharedRoutes = r.opts.Replica, plan.SharedRoutes
	if old := routes.terms.Load(); old != nil && old.calls == next.calls {
		next.paidUntil.Store(old.paidUntil.Load())
		next.allPaidUntil.Store(old.allPaidUntil.Load())
	}
	routes.terms.Store(next)
	r.tenants.Put(t.Name, routes)
	routes.configure(&space{since: t.Since, shared: plan.SharedRoutes, prefix: t.Prefix(), imported: t.ImportedClaims})
	return nil
}

// Remove takes t's routes away.
func (r *Router) Remove(_ context.Context, t tenant.Tenant) error {
	if routes := r.tenants.Take(t.Name); routes != nil {
		routes.configure(nil)
	}
	return nil
}
