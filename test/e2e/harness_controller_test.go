package e2e

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

// ownCaches are for a controller of the test's own, in a namespace that the server itself leaves alone.
func (sp *space) ownCaches(changes ...func(*rest.Config)) *kube.Cluster {
	config, err := sp.srv.restConfig()
	testenv.Must(sp.t, err)
	for _, change := range changes {
		change(config)
	}
	cluster, err := kube.Connect(config)
	testenv.Must(sp.t, err)
	cluster.Canaries = kube.Watch(cluster, &fissionv1.CanaryConfig{}, sp.name, metav1.ListOptions{})
	cluster.HTTPTriggers = kube.Watch(cluster, &fissionv1.HTTPTrigger{}, sp.name, metav1.ListOptions{})
	cluster.WatchTriggers = kube.Watch(cluster, &fissionv1.KubernetesWatchTrigger{}, sp.name, metav1.ListOptions{})
	cluster.Functions = kube.Watch(cluster, &fissionv1.Function{}, sp.name, metav1.ListOptions{})
	return cluster
}

// lead runs such a controller, with the namespace as its tenant.
func (sp *space) lead(cluster *kube.Cluster, part tenant.Part, run func(context.Context)) (stop func()) {
	ctx := sp.t.Context()
	sp.t.Cleanup(lifecycle.Start(ctx, cluster.Run))
	testenv.Must(sp.t, cmp.Or(cluster.WaitForSync(ctx), part.Add(ctx, tenant.Tenant{Name: sp.name})))
	stop = lifecycle.Start(ctx, run)
	sp.t.Cleanup(stop)
	return stop
}
