package cluster

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/dispatch"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/instance/agent/link"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/telemetry/otlp"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/canary"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// meterPatience outlasts a restart of storage, which an upgrade brings together with that of the routers.
const meterPatience = time.Minute

// Router is what the flags of `tenon router` set.
type Router struct {
	Common
	RouterAddr, ForwardAddr, ListenAddr, ControllerAddr string
	Domain                                              string
	Policy                                              tenant.Policy
	Settings                                            router.Settings
	Identity                                            *identity.Config
	QueueDepth                                          int
	StreamAddr                                          string
	Streams                                             stream.Settings
	// Trusted are the namespaces whose pods are the operator.
	Trusted                      []string
	ShutdownDelay, ShutdownGrace time.Duration
}

// Run routes until ctx ends, and then until callers have had time to go elsewhere.
func (r *Router) Run(ctx context.Context) error { return lifecycle.UnlessCancelled(ctx, r.run(ctx)) }

func (r *Router) run(ctx context.Context) error {
	if err := onLoopback("--forward-addr", r.ForwardAddr); err != nil {
		return err
	}
	p, err := r.open(pki.Router)
	if err != nil {
		return err
	}
	config, err := p.apiConfig()
	if err != nil {
		return err
	}
	cluster, err := kube.NewForRouter(config)
	if err != nil {
		return err
	}
	p.followPlans(cluster, r.Policy.Plans)
	tracer, stopTracing, err := otlp.Start(ctx, "tenon-router", r.Log)
	if err != nil {
		return err
	}
	defer stopTracing()
	streams, err := p.openStreams(r.Streams, r.StreamAddr)
	if err != nil {
		return err
	}
	defer streams.Close()
	meter := usage.NewMeter(usage.MeterOptions{Streams: streams, Plans: r.Policy.Plans, Patience: meterPatience, Metrics: p.metrics, Log: r.Log})
	defer lifecycle.Start(ctx, meter.Run)() // until after the last call
	// A router stores calls by itself, so that it can while no controller leads.
	later := router.Async{Store: async.NewStore(streams, r.Policy.Plans, p.metrics, r.Log), Trail: audit.New(streams, p.metrics, r.Log)}
	defer later.Trail.Close()
	dispatcher, outcomes := r.newDispatcher(p, cluster), &canary.Counter{}
	routes := router.New(router.Options{
		Cluster: cluster, Instances: dispatcher, Identifier: p.tokens, Plans: r.Policy.Plans, Meter: meter, Replica: true,
		Domain: r.Domain, Settings: r.Settings, Gate: router.WatchGate(cluster, r.Identity), Metrics: p.metrics, Log: r.Log,
		Async: later, Outcomes: outcomes, Tracer: tracer,
	})
	dispatcher.ShareLimits(routes)
	roles := http.NewServeMux()
	roles.Handle("POST "+canary.Path, outcomes)
	roles.Handle("/", live.Local{routes})
	tenants := tenant.NewFollower(r.Policy, cluster.Namespaces, r.Log, p.tokens, routes)
	addresses := r.followAddresses(cluster, dispatcher)

	var door door
	stopAdmin, err := p.serveAdmin(tenants, func(mux *http.ServeMux, _ *admin.Server) { routes.RegisterSystem(mux) })
	if err != nil {
		return err
	}
	defer stopAdmin()
	public, err := net.Listen("tcp", r.RouterAddr)
	if err != nil {
		return err
	}
	stopPublic := r.Settings.Clients.Serve(public, door.before(routes.ByOrigin(addresses.Of)), r.Log)
	defer stopWithin(0, stopPublic)
	stopForward, err := p.serve(r.ForwardAddr, door.before(routes.ByOrigin(func(string) auth.Caller { return auth.Caller{Operator: true} })))
	if err != nil {
		return err
	}
	defer stopWithin(0, stopForward)
	stopRoles, err := p.serveRoles(r.ListenAddr, door.before(invoke.Handler(routes, roles)), pki.Console, pki.Controller)
	if err != nil {
		return err
	}
	defer stopWithin(0, stopRoles)

	disconnect, err := p.connect(ctx, config, rbac.Router, cluster)
	defer disconnect()
	if err != nil {
		return err
	}
	defer lifecycle.Start(ctx, tenants.Run, dispatcher.Run)()
	if err := lifecycle.Await(ctx, tenants.Synced()); err != nil {
		return err
	}
	defer lifecycle.Start(ctx, routes.Run)()
	p.ready.waitFor("waiting for a leading controller at " + r.ControllerAddr)
	if err := poll(ctx, 10*time.Millisecond, dispatcher.Informed); err != nil {
		return err
	}
	door.keepOpen(ctx, p, r.ShutdownDelay)
	stopWithin(r.ShutdownGrace, stopPublic, stopForward, stopRoles)
	return nil
}

func (r *Router) newDispatcher(p *process, cluster *kube.Cluster) *dispatch.Dispatcher {
	hub := &tls.Dialer{Config: p.identity.Client(dispatch.Protocol, pki.Controller), NetDialer: &net.Dialer{Timeout: 2 * time.Second}}
	return dispatch.NewDispatcher(dispatch.Options{
		Functions: cluster.Functions, QueueDepth: r.QueueDepth, Metrics: p.metrics, Log: r.Log,
		DialHub:   func(ctx context.Context) (net.Conn, error) { return hub.DialContext(ctx, "tcp", r.ControllerAddr) },
		DialAgent: func(e link.Endpoint) (net.Conn, error) { return e.Dial(p.identity) },
	})
}

func (r *Router) followAddresses(cluster *kube.Cluster, dispatcher *dispatch.Dispatcher) *auth.Addresses {
	addresses := &auth.Addresses{Standby: rbac.StandbyNamespace(r.Namespace), Claimant: func(pod types.UID) string {
		name, uid := dispatcher.Claimant(pod)
		if ns := cluster.Namespaces.Get("", name); ns == nil || ns.UID != uid { // one made again inherits nothing
			return ""
		}
		return name
	}}
	addresses.Follow(cluster.WatchInstances(), func(namespace string) auth.Caller { return auth.Caller{Tenant: namespace} })
	for _, namespace := range r.Trusted {
		others := kube.Watch(cluster, &corev1.Pod{}, namespace, metav1.ListOptions{LabelSelector: "!" + kube.InstanceLabel})
		addresses.Follow(others, func(string) auth.Caller { return auth.Caller{Operator: true} })
	}
	return addresses
}
