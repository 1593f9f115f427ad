package cluster

import (
	"context"
	"net/http"
	"os"
	"path/filepath"

	"github.com/prometheus/client_golang/prometheus"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/build"
	"github.com/tenon-faas/tenon/internal/build/lint"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/dispatch"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/console/admin"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/executor/pod"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/billing"
	"github.com/tenon-faas/tenon/internal/record/logs"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/router"
	"github.com/tenon-faas/tenon/internal/router/canary"
	"github.com/tenon-faas/tenon/internal/router/ingress"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/notice"
	"github.com/tenon-faas/tenon/internal/tenant/provision"
	"github.com/tenon-faas/tenon/internal/trigger/queue"
	"github.com/tenon-faas/tenon/internal/trigger/timer"
	"github.com/tenon-faas/tenon/internal/trigger/watch"
)

// parallelPods is how many pods one function or pool may have starting. The
// calls that wait may well finish on the first of them.
const parallelPods = 10

func (c *Controller) wire(p *process, all *controllers) error {
	scratch := all.scratch
	if err := os.RemoveAll(scratch); err != nil { // a container that restarts keeps its volumes
		return err
	}
	c.Policy.Own = c.Namespace
	cluster, plans := all.cluster, c.Policy.Plans
	p.followPlans(cluster, plans)
	all.background = append(all.background, p.plans.answerer())
	all.archives = blobs.NewClient(c.StorageAddr, p.identity.Client(blobs.Protocol, pki.Storage))
	fetchRules := egress.NewPolicies(plans)
	all.fetcher = &codecache.Fetcher{Plans: plans, Store: all.archives, Dialer: fetchRules.Dialer, Scratch: scratch}
	cache, err := codecache.NewCache(filepath.Join(scratch, "code"), cluster.Client, all.fetcher)
	if err != nil {
		return err
	}
	cache.Packed = true
	all.background = append(all.background, cache.Run)

	all.backend = pod.New(pod.Options{
		Config: c.Pods, Client: cluster.Client, LogTail: cluster.LogTail, Pods: cluster.WatchInstances(),
		Identity: p.identity, Key: []byte(p.key), CodeDir: cache.Dir(), Log: c.Log,
	})
	if err := c.wireStreams(p, all); err != nil {
		return err
	}
	all.hub = dispatch.NewHub()
	all.executor = executor.New(executor.Options{
		Cluster: cluster, Backend: all.backend, Code: cache, Plans: plans, Routers: all.hub, QuotaReached: all.billing.QuotaReached,
		MaxInstances: c.MaxInstances, MaxStarts: c.MaxInstances, MaxClaims: parallelPods, MaxSpareStarts: parallelPods, Standby: c.Standby,
		FunctionSeries: c.FunctionSeries, Metrics: p.metrics, Log: c.Log,
	})
	c.wireBuilds(p, all)
	all.router = router.New(router.Options{Cluster: cluster, Plans: plans, Domain: c.Domain, Port: 80, Metrics: prometheus.NewRegistry(), Log: c.Log})
	all.services.Handle("POST "+live.Path, live.Local{all.executor})
	provisioner := provision.New(provision.Options{
		Cluster: cluster, Plans: plans, Namespace: c.Namespace, DNS: c.DNS, Vacate: all.backend.Vacate, Log: c.Log,
		Replace:    all.backend.Replace,
		Recheck:    func(namespace string) { all.registry.Recheck(namespace) },
		LastWrites: func(ctx context.Context, namespace string) error { return all.notifier.Retire(ctx, namespace) },
	})
	network := provisioner.Standby()
	all.backend.Standbys = pod.Standbys{Namespace: rbac.StandbyNamespace(c.Namespace), Network: network, Claims: all.hub}
	fetchRules.APIServer, all.background = provisioner.APIServer, append(all.background, provisioner.Run, network.Run)
	c.wireTriggers(p, all, fetchRules)
	all.registry = tenant.NewRegistry(tenant.Options{
		Policy: c.Policy, Namespaces: cluster.Namespaces, Publisher: cluster, Metrics: p.metrics, Log: c.Log,
		Parts: tenant.Parts(provision.Access{Provisioner: provisioner}, tenant.All(provision.Isolation{Provisioner: provisioner}, fetchRules),
			all.executor, all.builds, tenant.All(all.router, all.backend.Logs.Store.Retention(plans), tenant.All(all.parts...))),
	})
	c.wireOperator(p, all)
	all.notifier = notice.New(cluster, all.registry, all.backend, c.Log)
	all.follower = tenant.NewFollower(c.Policy, cluster.Namespaces, c.Log, p.tokens)
	return nil
}

// wireStreams has the leader copy what pods print and book usage, and every replica answer for usage and the
// audit trail. The connection lasts as long as the process.
func (c *Controller) wireStreams(p *process, all *controllers) error {
	if err := c.Logs.Check(); err != nil {
		return err
	}
	open, err := all.cluster.LogOpener()
	if err != nil {
		return err
	}
	if all.streams, err = p.openStreams(c.Streams, c.StreamAddr); err != nil {
		return err
	}
	store := logs.New(all.streams, c.Logs, c.Log)
	all.backend.Logs = pod.Logs{Store: store, Open: open, Namespaces: all.cluster.Namespaces}
	all.trail = audit.New(all.streams, p.metrics, c.Log)
	all.billing = billing.New(billing.Options{
		Settings: c.Billing, Streams: all.streams, Cluster: all.cluster, Plans: c.Policy.Plans, Metrics: p.metrics, Log: c.Log,
	})
	all.operatorRoutes[usage.Route], all.operatorRoutes[audit.Route] = usage.NewReader(all.streams), all.trail
	all.billing.AddTo(all.operatorRoutes)
	all.background = append(all.background, store.Run, all.trail.Trim, all.billing.Run)
	all.background = append(all.background, func(ctx context.Context) { all.streams.KeepReplicas(ctx, c.Log) })
	return nil
}

// These are for all tenants together.
const parallelBuilds, parallelLints = 16, 8

func (c *Controller) wireBuilds(p *process, all *controllers) {
	tasks := all.executor.Tasks(all.backend)
	all.builds = build.NewManager(build.Options{
		Cluster: all.cluster, Parallel: parallelBuilds, Metrics: p.metrics, Log: c.Log,
		Builder: build.Builder{Settings: c.Builds, Fetcher: all.fetcher, Store: all.archives, Runner: tasks, Scratch: all.scratch},
	})
	linter := lint.New(lint.Options{Runner: tasks, Tenant: all.builds.Tenant, Scratch: all.scratch, Parallel: parallelLints, Waiting: lint.MaxWaiting})
	all.services.Handle("POST "+lint.Path, lint.Handler(linter, all.scratch))
}

// wireTriggers makes all that acts for a tenant with no caller. Each follows the tenant together with its routes.
func (c *Controller) wireTriggers(p *process, all *controllers, policies *egress.Policies) {
	cluster, plans := all.cluster, c.Policy.Plans
	calls := invoke.NewRemote(c.RouterAddr, p.identity.Client(pki.HTTP, pki.Router), c.Log)
	index := deploy.NewCacheIndex(cluster)
	all.services.Handle("POST "+deploy.IndexPath, index)
	expirer := &deploy.Service{
		Client: cluster.Client, Archives: all.archives, Logs: all.backend.Logs.Store, Log: c.Log,
		Witnesses: live.Local{all.executor}, Index: index,
	}
	stored := async.NewStore(all.streams, plans, p.metrics, c.Log)
	for _, trigger := range []interface {
		tenant.Part
		Run(context.Context)
	}{
		timer.New(timer.Options{Cluster: cluster, Plans: plans, Router: calls, Expirer: expirer, Metrics: p.metrics, Log: c.Log}),
		deploy.NewJanitor(cluster, expirer),
		async.NewCourier(async.CourierOptions{Store: stored, Router: calls, Namespaces: cluster.Namespaces, Metrics: p.metrics, Log: c.Log}),
		queue.New(queue.Options{
			Settings: c.Queues, Cluster: cluster, Router: calls, Plans: plans, Metrics: p.metrics, Log: c.Log,
			DeadLetters: stored,
			Brokers:     egress.Brokers{Network: policies.Dialer, JetStream: c.StreamAddr + "," + c.Streams.URL},
		}),
		watch.New(watch.Options{
			Cluster: cluster, Router: calls, Streams: all.streams, Calls: stored, Metrics: p.metrics, Log: c.Log,
		}),
		canary.New(canary.Options{Cluster: cluster, Routers: canary.Remote(p.watchRouters(cluster, c.RouterAddr)), Metrics: p.metrics, Log: c.Log}),
		ingress.New(ingress.Options{
			Cluster: cluster, Ingresses: kube.Watch(cluster, &networkingv1.Ingress{}, "", metav1.ListOptions{}), Namespace: c.Namespace,
			Claims: all.router, Plans: plans, Domain: c.Domain, Class: c.IngressClass, ConsoleHost: c.ConsoleHost, Log: c.Log,
		}),
	} {
		all.parts, all.triggers = append(all.parts, trigger), append(all.triggers, trigger.Run)
	}
}

// deskPath is where consoles find the operator's desk, among the leader's services.
const deskPath = "/operator"

func (c *Controller) wireOperator(p *process, all *controllers) {
	steering := admin.Steering{Client: all.cluster.Client, Tenants: all, Plans: c.Policy.Plans, Record: all.trail.RecordOperator}
	steering.AddTo(all.operatorRoutes)
	desk := admin.Desk{Steering: steering, Namespaces: all.cluster.Namespaces, Instances: all.executor, Metrics: p.metrics}
	all.services.Handle(deskPath+"/", http.StripPrefix(deskPath, desk.Handler()))
}
