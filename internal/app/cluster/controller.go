package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/call/dispatch"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/pod"
	"github.com/tenon-faas/tenon/internal/executor/standby"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/notice"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
)

// Controller is what the flags of `tenon controller` set.
type Controller struct {
	Common
	ListenAddr, ServiceAddr, RouterAddr, StorageAddr, StreamAddr string
	// RouterService is the host name of the routers' Service.
	RouterService string
	// IngressClass is that of triggers' Ingresses, none of which may have ConsoleHost.
	IngressClass, ConsoleHost string
	ScratchDir                string
	Domain                    string
	Policy                    tenant.Policy
	MaxInstances              int
	Standby                   standby.Bounds
	FunctionSeries            int
	DNS                       []netip.Prefix
	Pods                      pod.Config
	Builds                    build.Settings
	Streams                   stream.Settings
	Logs                      logs.Settings
	Billing                   billing.Settings
	Queues                    queue.Settings
}

// controllers are what runs while this replica leads. A replica that stands by
// has them ready, with full caches.
type controllers struct {
	cluster  *kube.Cluster
	scratch  string
	archives *blobs.Client
	streams  *stream.Conn
	fetcher  *codecache.Fetcher
	backend  *pod.Backend
	hub      *dispatch.Hub
	executor *executor.Executor
	builds   *build.Manager
	// router serves no call. It decides the claims, and writes the triggers' status.
	router   *router.Router
	registry *tenant.Registry
	notifier *notice.Notifier
	billing  *billing.Service
	trail    *audit.Trail

	// background runs for as long as the backend has its pods.
	background []func(context.Context)
	// parts follow each tenant together with its routes, and triggers run once all tenants have been added.
	parts    []tenant.Part
	triggers []func(context.Context)
	// services is what consoles may ask.
	services *http.ServeMux
	// operatorRoutes are added to the admin listener, of a replica that stands by too.
	operatorRoutes admin.Routes

	follower *tenant.Follower
	// tookOver is closed once this replica leads, and has dealt with the instances of the last.
	tookOver chan struct{}
}

// Run stands by or leads, until ctx ends or the lead is lost.
func (c *Controller) Run(ctx context.Context) error {
	return lifecycle.UnlessCancelled(ctx, c.run(ctx))
}

func (c *Controller) run(ctx context.Context) error {
	p, err := c.open(pki.Controller)
	if err != nil {
		return err
	}
	config, err := p.apiConfig()
	if err != nil {
		return err
	}
	all := &controllers{scratch: filepath.Join(c.ScratchDir, "tenon"), services: http.NewServeMux(), operatorRoutes: admin.Routes{}}
	all.tookOver = make(chan struct{})
	if all.cluster, err = kube.New(config); err != nil {
		return err
	}
	if err := c.wire(p, all); err != nil {
		return err
	}
	defer all.trail.Close()
	election, err := newElection(p, config)
	if err != nil {
		return err
	}
	stopAdmin, err := p.serveAdmin(all, func(mux *http.ServeMux, status *admin.Server) { status.Add(mux, all.operatorRoutes) })
	if err != nil {
		return err
	}
	defer stopAdmin()

	disconnect, err := p.connect(ctx, config, rbac.Controller, all.cluster)
	defer disconnect()
	if err != nil {
		return err
	}
	defer lifecycle.Start(ctx, all.follower.Run)()
	if all.backend.RouterIP, err = c.findRouter(ctx, p); err != nil {
		return err
	}
	p.ready.waitFor("")
	c.Log.Info("standing by")
	return election.run(ctx, func(ctx context.Context) error { return c.lead(ctx, p, all) })
}

// findRouter returns the address for router.fission, where DNS does not give that.
func (c *Controller) findRouter(ctx context.Context, p *process) (ip string, err error) {
	if c.Namespace == "fission" || c.RouterService == "" {
		return "", nil
	}
	p.ready.waitFor("waiting for DNS to know " + c.RouterService)
	err = poll(ctx, time.Second, func() bool {
		if found, _ := net.DefaultResolver.LookupHost(ctx, c.RouterService); len(found) > 0 {
			ip = found[0]
		}
		return ip != ""
	})
	return ip, err
}

// lead runs the controllers until ctx ends. Routers are told of instances only
// between the adoption and the moment at which the backend lets go of its pods.
func (c *Controller) lead(ctx context.Context, p *process, all *controllers) error {
	c.Log.Info("leading")
	defer lifecycle.Start(ctx, all.background...)()
	defer lifecycle.Start(ctx, all.executor.Run, all.builds.Run)()
	stopRegistry := func() {}
	defer func() { stopRegistry() }()
	defer lifecycle.Start(ctx, all.backend.Run)()
	if all.backend.Survey(ctx); ctx.Err() != nil {
		return ctx.Err()
	}
	stopRegistry = lifecycle.Start(ctx, all.registry.Run)
	if err := lifecycle.Await(ctx, all.registry.Synced()); err != nil {
		return err
	}
	adopted, orphans := all.backend.Settle()
	c.Log.Info("took over the instances", "adopt", adopted, "cleanup", orphans)
	close(all.tookOver)

	listener, err := net.Listen("tcp", c.ListenAddr)
	if err != nil {
		return err
	}
	routers := tls.NewListener(listener, p.identity.Server(dispatch.Protocol, pki.Router))
	defer lifecycle.Start(ctx, all.router.Run, all.notifier.Run, func(ctx context.Context) { all.hub.Serve(ctx, routers, all.executor) })()
	defer lifecycle.Start(ctx, all.triggers...)()
	stopServices, err := p.serveRoles(c.ServiceAddr, all.services, pki.Console)
	if err != nil {
		return err
	}
	defer stopWithin(0, stopServices)
	<-ctx.Done()
	c.Log.Info("giving up the lead")
	return nil
}

func (all *controllers) tenants() admin.Tenants {
	select {
	case <-all.tookOver:
		return all.registry
	default:
		return all.follower
	}
}

func (all *controllers) Get(name string) (tenant.Status, bool) { return all.tenants().Get(name) }

func (all *controllers) List() []tenant.Status { return all.tenants().List() }
