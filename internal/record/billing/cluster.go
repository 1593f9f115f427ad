package billing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// cachedCluster implements clusterView with the leader's caches.
type cachedCluster struct {
	*kube.Cluster
	plans *tenant.Plans
}

func (w cachedCluster) cached(name string) *corev1.Namespace { return w.Namespaces.Get("", name) }

// current uses a list in place of a get, because a controller may also list namespaces that are not its tenants.
func (w cachedCluster) current(ctx context.Context, name string) (*corev1.Namespace, error) {
	var found corev1.NamespaceList
	err := w.Client.List(ctx, &found, client.MatchingFields{"metadata.name": name})
	if err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

func (w cachedCluster) objects(t tenant.Tenant) []quotaUse {
	quotas := w.plans.Of(t).Quotas
	return []quotaUse{
		objectQuota("quotas.functions", quotas.Functions, w.Functions, t),
		objectQuota("quotas.packages", quotas.Packages, w.Packages, t),
		objectQuota("quotas.httpTriggers", quotas.HTTPTriggers, w.HTTPTriggers, t),
		objectQuota("quotas.timeTriggers", quotas.TimeTriggers, w.TimeTriggers, t),
	}
}

// objectQuota compares the number of a tenant's objects of one kind with the quota for that kind.
func objectQuota[T client.Object](quota string, limit int64, objects *kube.Store[T], t tenant.Tenant) quotaUse {
	q := quotaUse{Quota: quota, Limit: limit, since: "full"}
	if limit > 0 {
		q.Used = int64(len(objects.In(t.Name)))
		q.full = q.Used >= limit
	}
	return q
}

// watch has the publisher reconcile a namespace after any change that may call for an event.
func (w cachedCluster) watch(p *publisher) {
	w.Namespaces.OnChange(func(_, name string) { p.queue.Add(name) })
	later := func(namespace, _ string) { p.queue.AddAfter(namespace, settleTime) }
	w.Functions.OnChange(later)
	w.Packages.OnChange(later)
	w.HTTPTriggers.OnChange(later)
	w.TimeTriggers.OnChange(later)
	w.plans.OnChange(func() {
		for _, ns := range w.Namespaces.All() {
			p.queue.Add(ns.Name)
		}
	})
}
