package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/tenon-faas/tenon/internal/app"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/podnames"
	"github.com/tenon-faas/tenon/internal/executor/worker"
	"github.com/tenon-faas/tenon/internal/executor/worker/scale"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
	"github.com/tenon-faas/tenon/internal/record/cputime"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant/provision"
)

// WorkerSettings are what the controller's flags say of workers. They apply if Controller.Pods.Workers is set.
type WorkerSettings struct {
	scale.Bounds
	// Languages are those that have a Deployment of workers.
	Languages []runtimes.Language
	// Idle is how long a worker must have been spare before it is removed.
	Idle time.Duration
}

// workers is the parts that a controller has only on a cluster with workers. It is a [backend].
type workers struct {
	*worker.Fleet
	tenants *worker.Tenants
	meter   *usage.Meter
	network *provision.Workers
	scaler  *scale.Scaler
}

// workerDependencies are the parts of a replica that its workers use.
type workerDependencies struct {
	config      *rest.Config
	cluster     *kube.Cluster
	records     *app.Records
	provisioner *provision.Provisioner
	codeDir     string
	replica     *app.Forward[replica]
}

// newWorkers constructs the parts, and starts none.
func (c *Controller) newWorkers(p *process, deps workerDependencies) (*workers, error) {
	w := &workers{}
	namespace := rbac.WorkerNamespace(c.Namespace)
	key := []byte(p.key)
	network := deps.provisioner.Workers()
	w.tenants = worker.NewTenants(worker.TenantOptions{
		Plans: c.Policy.Plans, Key: key, APIServer: deps.provisioner.APIServer, NeedsPods: network.NeedsPods,
		Evict:  func(tenant types.UID) { w.Evict(tenant) },
		Synced: func() <-chan struct{} { return deps.replica.Get().controllers.Registry.Synced() },
		Log:    c.Log,
	})
	meter := usage.NewMeter(usage.MeterOptions{
		Streams: deps.records.Streams, Plans: c.Policy.Plans, FlushTimeout: meterTimeout,
		Metrics: p.metrics, Log: c.Log,
	})
	cpu := cputime.NewRecorder(cputime.Options{
		Usage: meter, Namespaces: deps.cluster.Namespaces, Plans: c.Policy.Plans,
		Metrics: p.metrics, FunctionSeries: c.FunctionSeries,
	})
	labeled := metav1.ListOptions{LabelSelector: podnames.WorkerLabel}
	w.Fleet = worker.New(worker.Options{
		Pods:      kube.Watch(deps.cluster, &corev1.Pod{}, namespace, labeled),
		Languages: c.Workers.Languages, Min: c.Workers.Min, Max: c.Workers.Max,
		Identity: p.identity, Key: key, CodeDir: deps.codeDir,
		Tenants: w.tenants, Records: worker.Records{Logs: deps.records.Logs, CPU: cpu},
		Metrics: p.metrics, Log: c.Log,
	})
	scaler, err := scale.New(scale.Options{
		Config: deps.config, Namespace: namespace, Fleet: w.Fleet, CA: p.identity.CA, Seed: worker.SharedSeed(key),
		Bounds: c.Workers.Bounds, Idle: c.Workers.Idle, Metrics: p.metrics, Log: c.Log,
	})
	if err != nil {
		return nil, err
	}
	w.meter, w.network, w.scaler = meter, network, scaler
	return w, nil
}

// Run keeps the workers until ctx ends. The meter stops last, so that it records all the CPU time that has arrived.
func (w *workers) Run(ctx context.Context) {
	defer lifecycle.Start(ctx, w.meter.Run)()
	defer lifecycle.Start(ctx, w.network.Run, w.scaler.Run)()
	w.Fleet.Run(ctx)
}
