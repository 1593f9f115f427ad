package app

import (
	"context"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/auth/identity"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/console/web"
)

// ConsoleOptions are the dependencies of [NewConsole].
type ConsoleOptions struct {
	Process
	Config console.Config
	// Address is where the console listens. Demo logins depend on whether that is loopback.
	Address net.Addr
	// RouterURL is where the public reaches the router, unless Config says. {namespace} stands for the tenant's.
	RouterURL string
	// Domain is the one under which each function has a host, or "".
	Domain        string
	Proxies       auth.Proxies
	OperatorToken string
	LogRetention  time.Duration
	// MaxMemory is the most that a function may ask for, and MemoryOverhead what an instance takes of its tenant's
	// quota on top of that, both in bytes.
	MaxMemory, MemoryOverhead int64
	// MetersCPU is set if the backend measures the CPU time of instances.
	MetersCPU bool
	// ScratchDir is where uploads wait.
	ScratchDir string

	Client     client.Client
	Namespaces *kube.Store[*corev1.Namespace]
	Records    *Records

	// The rest are parts of this process in `tenon serve`, and clients of the other roles on a cluster.
	Archives      deploy.Archives
	Index         deploy.Index
	Observers     deploy.Observers
	Router        invoke.Router
	Linter        lint.Checker
	Loader        versions.Loader
	OperatorPages http.Handler
	Resources     console.ResourceMeter
}

// Console is the tenants' API, with the web pages in front of it.
type Console struct {
	http.Handler
	api    *console.Server
	owners *account.History
}

// NewConsole constructs the console.
func NewConsole(opts ConsoleOptions) *Console {
	records := opts.Records
	owners := account.NewHistory(records.Streams, opts.Namespaces, opts.Log)
	demo := opts.Config.Demo(opts.Address)
	accounts := account.New(account.Options{
		Client: opts.Client, Namespaces: opts.Namespaces, History: owners, Log: opts.Log,
		Config: opts.Config.Identity, Verifier: identity.NewVerifier(opts.Config.Identity, demo),
	})
	functions := deploy.NewWriter(deploy.Options{
		Client: opts.Client, Archives: opts.Archives, Index: opts.Index, Observers: opts.Observers, Logs: records,
		Plans: opts.Plans, MaxMemory: opts.MaxMemory, MemoryOverhead: opts.MemoryOverhead, Log: opts.Log,
		Loader: opts.Loader,
	})
	api := console.New(console.Options{
		Config:           opts.Config,
		Address:          opts.Address,
		DefaultRouterURL: opts.RouterURL,
		Domain:           opts.Domain,
		Proxies:          opts.Proxies,
		LogRetention:     opts.LogRetention,
		MetersCPU:        opts.MetersCPU,
		Scratch:          opts.ScratchDir,
		Accounts:         accounts,
		Functions:        functions,
		Router:           opts.Router,
		Linter:           opts.Linter,
		Resources:        opts.Resources,
		Logs:             records.Logs,
		Audit:            records.Audit,
		Usage:            records.Usage,
		Requests:         records.Requests,
		Calls:            records.Calls,
		Metrics:          opts.Metrics,
		Log:              opts.Log,
	})
	pages := web.New(web.Options{
		Console: api, OperatorAPI: opts.OperatorPages, Demo: demo,
		OperatorToken: opts.OperatorToken, Streams: records.Streams,
	})
	return &Console{Handler: pages, api: api, owners: owners}
}

// Run records who owns each tenant, until ctx ends. The cache of Namespaces must have synced.
func (c *Console) Run(ctx context.Context) { c.owners.Run(ctx) }

// EndStreams ends the responses that would go on for ever, such as followed logs, so that the listener can drain.
func (c *Console) EndStreams() { c.api.EndStreams() }
