package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/app"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/call/dispatch"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/executor/pod"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Controller is what the flags of `tenon controller` set.
type Controller struct {
	Common
	app.Settings
	// ListenAddr is where routers connect, and ServiceAddr where consoles do. Only the leader listens there.
	ListenAddr, ServiceAddr string
	// RouterAddr, StorageAddr and StreamAddr are where the other roles are.
	RouterAddr, StorageAddr, StreamAddr string
	// RouterService is the host name of the routers' Service.
	RouterService string
	// IngressClass is the class of the Ingresses that triggers ask for, none of which may have ConsoleHost.
	IngressClass, ConsoleHost string
	ScratchDir                string
	FunctionSeries            int
	// DNS are the servers, beside the cluster's, that instances may ask.
	DNS     []netip.Prefix
	Pods    pod.Config
	Workers WorkerSettings
}

// Run stands by until this replica is elected, and then leads until ctx ends. A leader that loses its lease exits.
func (c *Controller) Run(ctx context.Context) error {
	return lifecycle.UnlessCancelled(ctx, c.run(ctx))
}

func (c *Controller) run(ctx context.Context) error {
	p, err := c.newProcess(pki.Controller)
	if err != nil {
		return err
	}
	config, err := p.apiConfig()
	if err != nil {
		return err
	}
	r, err := c.newReplica(p, config)
	if err != nil {
		return err
	}
	defer r.records.Close() // the connection to JetStream lasts as long as the process
	election, err := newElection(p, config)
	if err != nil {
		return err
	}
	adminMux, status := p.newAdmin(r.tenants, c.Policy.Plans, p.ready.check)
	status.Add(adminMux, r.operator.Routes) // a replica that stands by answers these too
	stopAdmin, err := p.serveAdmin(adminMux)
	if err != nil {
		return err
	}
	defer stopAdmin()

	stopWatches, err := p.startWatches(ctx, config, rbac.Controller, r.cluster.Conn)
	defer stopWatches()
	if err != nil {
		return err
	}
	r.plans.start()
	defer lifecycle.Start(ctx, r.tenants.follower.Run)()
	if err := r.routerIP.resolve(ctx, p); err != nil {
		return err
	}
	p.ready.setReady()
	c.Log.Info("standing by")
	return election.run(ctx, func(ctx context.Context) error { return c.lead(ctx, p, r) })
}

// lead runs the controllers until ctx ends. Routers are told of instances only after the previous leader's have
// been adopted, and no longer once the backends let go of theirs.
func (c *Controller) lead(ctx context.Context, p *process, r *replica) error {
	c.Log.Info("leading")
	defer r.compute.StartMaintenance(ctx, r.plans.reports.Run, r.provisioner.Run, r.standbyNetwork.Run)()
	defer r.compute.Start(ctx)()
	// The backends start before the registry, and also stop before it. They then leave their instances to the next
	// leader, whatever the registry and the executor do as they stop.
	stopRegistry := func() {}
	defer func() { stopRegistry() }()
	defer lifecycle.Start(ctx, r.backends.run)()
	r.backends.survey(ctx)
	if err := ctx.Err(); err != nil {
		return err
	}
	stopRegistry = lifecycle.Start(ctx, r.controllers.Registry.Run)
	if err := lifecycle.Await(ctx, r.controllers.Registry.Synced()); err != nil {
		return err
	}
	adopted, orphans := r.backends.retireOrphans()
	c.Log.Info("took over the instances", "adopt", adopted, "cleanup", orphans)
	r.tenants.leading.Store(true)

	listener, err := net.Listen("tcp", c.ListenAddr)
	if err != nil {
		return err
	}
	routers := tls.NewListener(listener, p.identity.Server(dispatch.Protocol, pki.Router))
	serveRouters := func(ctx context.Context) { r.hub.Serve(ctx, routers, r.compute.Executor) }
	defer r.controllers.StartRoutes(ctx, serveRouters)()
	defer r.controllers.StartTriggers(ctx)()
	stopServices, err := p.serveRoles(c.ServiceAddr, r.consoleServices(), pki.Console)
	if err != nil {
		return err
	}
	defer lifecycle.StopWithin(0, stopServices)
	<-ctx.Done()
	c.Log.Info("giving up the lead")
	return nil
}

// tenantView gives the tenants' status on any replica: from what the leader has published on the Namespaces, until
// this replica's own registry has taken over.
type tenantView struct {
	follower *tenant.Follower
	registry *tenant.Registry
	// leading is set once this replica leads, and has dealt with the previous leader's instances.
	leading atomic.Bool
}

func (v *tenantView) source() admin.Tenants {
	if v.leading.Load() {
		return v.registry
	}
	return v.follower
}

func (v *tenantView) Get(name string) (tenant.Status, bool) { return v.source().Get(name) }

func (v *tenantView) List() []tenant.Status { return v.source().List() }

// routerIP is the address that pods are given for the name router.fission, where the cluster's DNS does not know
// that name. It is looked up after the backend is constructed, so that the admin listener can report the wait.
type routerIP struct {
	// service is the host name of the routers' Service.
	service string
	found   atomic.Value
}

// resolve waits until DNS knows the routers' Service. In the namespace fission there is nothing to do.
func (r *routerIP) resolve(ctx context.Context, p *process) error {
	if p.Namespace == "fission" || r.service == "" {
		return nil
	}
	p.ready.setWaiting("waiting for DNS to know " + r.service)
	return poll(ctx, time.Second, func() bool {
		addresses, _ := net.DefaultResolver.LookupHost(ctx, r.service)
		if len(addresses) == 0 {
			return false
		}
		r.found.Store(addresses[0])
		return true
	})
}

// get returns the address, or "" if pods need none.
func (r *routerIP) get() string {
	address, _ := r.found.Load().(string)
	return address
}
