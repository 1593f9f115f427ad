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

	"github.com/tenon-faas/tenon/internal/app"
	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// apiTimeout is how long a tenant's request waits for an answer of the API server.
	apiTimeout = 10 * time.Second
	// agentMemory is the least that a pod's agent takes of its tenant's quota.
	agentMemory = 64 << 20
	// maxClients bounds the connections to the console, and clientTimeout how long a slow one may stall.
	maxClients    = 10_000
	clientTimeout = 30 * time.Second
)

// Console is what the flags of `tenon console` set.
type Console struct {
	Common
	console.Config
	ConsoleAddr string
	// These four are where the other roles are.
	RouterAddr, ControllerAddr, StorageAddr, StreamAddr string

	ScratchDir, Domain           string
	Policy                       tenant.Policy
	Proxies                      auth.Proxies
	MaxMemory                    int64
	Streams                      stream.Settings
	Logs                         logs.Settings
	ShutdownDelay, ShutdownGrace time.Duration
	// Workers is set on a cluster that has workers, which meter CPU time.
	Workers bool
}

// Run serves tenants until ctx ends, and then until they have had time to move to another replica.
func (c *Console) Run(ctx context.Context) error { return lifecycle.UnlessCancelled(ctx, c.run(ctx)) }

func (c *Console) run(ctx context.Context) error {
	p, err := c.newProcess(pki.Console)
	if err != nil {
		return err
	}
	config, err := p.apiConfig()
	if err != nil {
		return err
	}
	conn, err := kube.Connect(config)
	if err != nil {
		return err
	}
	// Requests get a client with a timeout, which the watches of conn must not have.
	requestConfig := rest.CopyConfig(config)
	requestConfig.Timeout = apiTimeout
	api, err := kube.NewClient(requestConfig)
	if err != nil {
		return err
	}
	namespaces := kube.Watch(conn, &corev1.Namespace{}, "", metav1.ListOptions{})
	plans := p.watchPlans(conn, c.Policy.Plans)
	plans.workers = c.Workers
	tenants := tenant.NewFollower(c.Policy, namespaces, c.Log)
	streams, err := p.openStreams(c.Streams, c.StreamAddr)
	if err != nil {
		return err
	}
	defer streams.Close()
	shared := p.withPlans(c.Policy.Plans)
	records := app.NewRecords(shared, streams, c.Logs)
	defer records.Close()
	adminMux, _ := p.newAdmin(tenants, c.Policy.Plans, p.ready.check)
	stopAdmin, err := p.serveAdmin(adminMux)
	if err != nil {
		return err
	}
	defer stopAdmin()

	listener, err := net.Listen("tcp", c.ConsoleAddr)
	if err != nil {
		return err
	}
	leader, leaderURL := p.httpClient(pki.Controller), "https://"+c.ControllerAddr
	var resources console.ResourceMeter = console.QuotaMeter{Client: api}
	if c.Workers {
		resources = console.WorkerMeter{Quotas: resources, Client: leader, URL: leaderURL}
	}
	server := app.NewConsole(app.ConsoleOptions{
		Process: shared, Config: c.Config, Address: listener.Addr(), RouterURL: "http://{namespace}." + c.Domain,
		Domain: c.Domain, Proxies: c.Proxies, OperatorToken: p.operatorToken, LogRetention: c.Logs.Retention,
		MaxMemory: c.MaxMemory, MemoryOverhead: agentMemory, ScratchDir: c.ScratchDir, MetersCPU: c.Workers,
		Client: api, Namespaces: namespaces, Records: records,

		Archives: p.storageClient(c.StorageAddr, redialTimeout),
		Index:    deploy.RemoteIndex{Client: leader, URL: leaderURL},
		Observers: live.Remote{
			{Client: leader, Addresses: func() []string { return []string{c.ControllerAddr} }},
			p.everyRouter(conn, c.RouterAddr),
		},
		Router:        p.anyRouter(c.RouterAddr),
		Linter:        lint.Client{HTTP: leader, URL: leaderURL},
		Loader:        versions.RemoteLoader{HTTP: leader, URL: leaderURL},
		OperatorPages: c.operatorPagesProxy(p),
		Resources:     resources,
	})
	var gate trafficGate
	clients := httpserve.Clients{Max: maxClients, Timeout: clientTimeout}
	stopServing := clients.Serve(listener, gate.wrap(server), c.Log)
	defer lifecycle.StopWithin(0, stopServing)

	stopWatches, err := p.startWatches(ctx, config, rbac.Console, conn)
	defer stopWatches()
	if err != nil {
		return err
	}
	plans.start()
	defer lifecycle.Start(ctx, tenants.Run, server.Run)()
	p.serveUntilDone(ctx, &gate, c.ShutdownDelay)
	server.EndStreams()
	lifecycle.StopWithin(c.ShutdownGrace, stopServing)
	return nil
}

// operatorPagesProxy passes the requests of the operator's pages on to the leading controller.
func (c *Console) operatorPagesProxy(p *process) http.Handler {
	const noLeader = "no controller leads just now; try again in a moment, and if that lasts, run tenon doctor"
	return &httputil.ReverseProxy{
		Transport: p.httpClient(pki.Controller).Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: c.ControllerAddr, Path: operatorPagesPath})
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			apierror.New(http.StatusServiceUnavailable, noLeader).Write(w)
		},
	}
}
