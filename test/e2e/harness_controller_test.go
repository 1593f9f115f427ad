package e2e

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// ownCaches returns informer caches for a controller that runs in the test's process. The namespace must not be a
// tenant, so that the server's own controllers leave it alone.
func (ns *testNamespace) ownCaches(changes ...func(*rest.Config)) *kube.Cluster {
	config, err := ns.srv.restConfig()
	testenv.Must(ns.t, err)
	for _, change := range changes {
		change(config)
	}
	conn, err := kube.Connect(config)
	testenv.Must(ns.t, err)
	cluster := &kube.Cluster{Routing: &kube.Routing{Conn: conn}}
	cluster.Canaries = kube.Watch(cluster, &fissionv1.CanaryConfig{}, ns.name, metav1.ListOptions{})
	cluster.HTTPTriggers = kube.Watch(cluster, &fissionv1.HTTPTrigger{}, ns.name, metav1.ListOptions{})
	cluster.WatchTriggers = kube.Watch(cluster, &fissionv1.KubernetesWatchTrigger{}, ns.name, metav1.ListOptions{})
	cluster.Functions = kube.Watch(cluster, &fissionv1.Function{}, ns.name, metav1.ListOptions{})
	cluster.Versions = kube.Watch(cluster, &fissionv1.FunctionVersion{}, ns.name, metav1.ListOptions{})
	cluster.Aliases = kube.Watch(cluster, &fissionv1.FunctionAlias{}, ns.name, metav1.ListOptions{})
	cluster.Settings = kube.Watch(cluster, &tenonv1.FunctionSettings{}, ns.name, metav1.ListOptions{})
	return cluster
}

// runController runs a controller on such caches, as if it were the leader and the namespace its tenant.
func (ns *testNamespace) runController(cluster *kube.Cluster, part tenant.Part, run func(context.Context)) (stop func()) {
	ctx := ns.t.Context()
	ns.t.Cleanup(lifecycle.Start(ctx, cluster.Run))
	testenv.Must(ns.t, cmp.Or(cluster.WaitForSync(ctx), part.Add(ctx, tenant.Tenant{Name: ns.name})))
	stop = lifecycle.Start(ctx, run)
	ns.t.Cleanup(stop)
	return stop
}
