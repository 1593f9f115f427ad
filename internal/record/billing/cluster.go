package billing

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// watched is the world as the leader's caches have it.
type watched struct {
	*kube.Cluster
	plans *tenant.Plans
}

func (w watched) cached(name string) *corev1.Namespace { return w.Namespaces.Get("", name) }

// current lists, which a controller may do outside its tenants too.
func (w watched) current(ctx context.Context, name string) (*corev1.Namespace, error) {
	var found corev1.NamespaceList
	if err := w.Client.List(ctx, &found, client.MatchingFields{"metadata.name": name}); err != nil || len(found.Items) == 0 {
		return nil, err
	}
	return &found.Items[0], nil
}

func (w watched) objects(t tenant.Tenant) []reading {
	quotas := w.plans.Of(t).Quotas
	return []reading{
		count("quotas.functions", quotas.Functions, w.Functions, t), count("quotas.packages", quotas.Packages, w.Packages, t),
		count("quotas.httpTriggers", quotas.HTTPTriggers, w.HTTPTriggers, t), count("quotas.timeTriggers", quotas.TimeTriggers, w.TimeTriggers, t),
	}
}

func count[T client.Object](quota string, limit int64, objects *kube.Store[T], t tenant.Tenant) reading {
	q := reading{Quota: quota, Limit: limit, since: "full"}
	if limit > 0 {
		q.Used = int64(len(objects.In(t.Name)))
		q.full = q.Used >= limit
	}
	return q
}

// watch has h look at each namespace that may have something new to tell.
func (w watched) watch(h *herald) {
	w.Namespaces.OnChange(func(_, name string) { h.queue.Add(name) })
	later := func(namespace, _ string) { h.queue.AddAfter(namespace, settleTime) }
	w.Functions.OnChange(later)
	w.Packages.OnChange(later)
	w.HTTPTriggers.OnChange(later)
	w.TimeTriggers.OnChange(later)
	w.plans.OnChange(func() {
		for _, ns := range w.Namespaces.All() {
			h.queue.Add(ns.Name)
		}
	})
}
