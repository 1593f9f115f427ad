package cluster

import (
	"context"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/console/web"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// rolePatience is how long a tenant's request waits for another role to take a connection.
	rolePatience = 3 * time.Second
	// apiPatience is how long it waits for an answer of the API server.
	apiPatience = 10 * time.Second
	// agentMemory is the least that a pod's agent takes of a quota.
	agentMemory = 64 << 20
	// These bound the connections, and how long a slow one may keep the console waiting.
	maxClients, clientTimeout = 10_000, 30 * time.Second
)

// Console is what the flags of `tenon console` set.
type Console struct {
	Common
	console.Config
	ConsoleAddr                                         string
	RouterAddr, ControllerAddr, StorageAddr, StreamAddr string
	ScratchDir, Domain                                  string
	Policy                                              tenant.Policy
	Proxies                                             auth.Proxies
	MaxMemory                                           int64
	Streams                                             stream.Settings
	Logs                                                logs.Settings
	ShutdownDelay, ShutdownGrace                        time.Duration
}

// Run serves tenants until ctx ends, and then until they have had time to go elsewhere.
func (c *Console) Run(ctx context.Context) error { return lifecycle.UnlessCancelled(ctx, c.run(ctx)) }

func (c *Console) run(ctx context.Context) error {
	p, err := c.open(pki.Console)
	if err != nil {
		return err
	}
	config, err := p.apiConfig()
	if err != nil {
		return err
	}
	cluster, err := kube.Connect(config)
	if err != nil {
		return err
	}
	impatient := rest.CopyConfig(config)
	impatient.Timeout = apiPatience
	if cluster.Client, err = kube.NewClient(impatient); err != nil {
		return err
	}
	cluster.Namespaces = kube.Watch(cluster, &corev1.Namespace{}, "", metav1.ListOptions{})
	p.followPlans(cluster, c.Policy.Plans)
	tenants := tenant.NewFollower(c.Policy, cluster.Namespaces, c.Log)
	streams, err := p.openStreams(c.Streams, c.StreamAddr)
	if err != nil {
		return err
	}
	defer streams.Close()
	trail := audit.New(streams, p.metrics, c.Log)
	defer trail.Close()
	stopAdmin, err := p.serveAdmin(tenants, func(*http.ServeMux, *admin.Server) {})
	if err != nil {
		return err
	}
	defer stopAdmin()
	listener, err := net.Listen("tcp", c.ConsoleAddr)
	if err != nil {
		return err
	}
	server := c.newServer(p, listener.Addr(), cluster, streams, trail)
	server.Accounts.History = account.NewHistory(streams, cluster.Namespaces, c.Log)
	var door door
	stopServing := httpserve.Clients{Max: maxClients, Timeout: clientTimeout}.Serve(listener, door.before(c.newSite(p, listener.Addr(), server, streams)), c.Log)
	defer stopWithin(0, stopServing)

	disconnect, err := p.connect(ctx, config, rbac.Console, cluster)
	defer disconnect()
	if err != nil {
		return err
	}
	defer lifecycle.Start(ctx, tenants.Run, server.Accounts.History.Run)()
	door.keepOpen(ctx, p, c.ShutdownDelay)
	server.EndStreams()
	stopWithin(c.ShutdownGrace, stopServing)
	return nil
}

func (c *Console) newServer(p *process, address net.Addr, cluster *kube.Cluster, streams *stream.Conn, trail *audit.Trail) *console.Server {
	store := logs.New(streams, c.Logs, c.Log)
	archives := blobs.NewClient(c.StorageAddr, p.identity.Client(pki.HTTP, pki.Storage))
	archives.Patience = rolePatience
	controller := p.clientOf(pki.Controller)

	opts := c.Options(address, "http://{namespace}."+c.Domain, cluster, c.Log)
	opts.Functions = &deploy.Service{
		Client: cluster.Client, Archives: archives, Logs: store, Plans: c.Policy.Plans, MaxMemory: c.MaxMemory, MemoryBeside: agentMemory, Log: c.Log,
		Index: deploy.RemoteIndex{Client: controller, URL: "https://" + c.ControllerAddr},
		Witnesses: live.Remote{
			{Client: controller, Addresses: func() []string { return []string{c.ControllerAddr} }},
			p.watchRouters(cluster, c.RouterAddr),
		},
	}
	opts.Router = invoke.NewRemote(c.RouterAddr, p.identity.Client(pki.HTTP, pki.Router), c.Log)
	opts.Logs, opts.Linter = store, lint.Client{HTTP: controller, URL: "https://" + c.ControllerAddr}
	opts.Scratch, opts.Metrics = c.ScratchDir, p.metrics
	opts.Audit, opts.LogRetention, opts.Proxies = trail, c.Logs.Retention, c.Proxies
	opts.Usage, opts.Calls = usage.NewReader(streams), async.NewStore(streams, c.Policy.Plans, p.metrics, c.Log)
	opts.Domain = c.Domain
	return console.New(opts)
}

func (c *Console) newSite(p *process, address net.Addr, server *console.Server, streams *stream.Conn) *web.Site {
	desk := &httputil.ReverseProxy{
		Transport: p.clientOf(pki.Controller).Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: c.ControllerAddr, Path: deskPath})
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			apierror.New(http.StatusServiceUnavailable, "no controller leads just now; try again in a moment, and if that lasts, run tenon doctor").Write(w)
		},
	}
	return web.New(web.Options{Console: server, Desk: desk, Demo: c.Demo(address), OperatorToken: p.token, Streams: streams})
}
