package apiserver

import (
	"context"
	"net/http"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// countedWriteTime bounds a write that holds the lock of its namespace and kind.
const countedWriteTime = 30 * time.Second

// quotas holds each tenant to its plan's counts of objects.
//
// It keeps no count. A create takes the lock of its namespace and kind, has etcd count the keys, and writes. Admission
// alone could not do that, since it does not see the end of the write.
type quotas struct {
	plans *tenant.Plans
	etcd  *embed.Etcd
	locks fair.KeyedLock
}

// quotaCheck passes the quota of a create from admission to the store, in the request's context. It stays zero for a
// request to which no quota applies.
type quotaCheck struct {
	kind            quota.Kind
	quotas          plan.Quotas
	namespace, name string
}

type quotaCheckKey struct{}

func withQuotaCheck(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), quotaCheckKey{}, &quotaCheck{})))
	})
}

// quotaCheckOf returns nil unless a quota applies to the request.
func quotaCheckOf(ctx context.Context) *quotaCheck {
	if a, _ := ctx.Value(quotaCheckKey{}).(*quotaCheck); a != nil && a.namespace != "" {
		return a
	}
	return nil
}

func kindOf(resource schema.GroupResource) (quota.Kind, bool) {
	for _, kind := range quota.Kinds() {
		if kind.GroupResource() == resource {
			return kind, true
		}
	}
	return quota.Kind{}, false
}

// admit records the quota of a create in ns, for the store to check. A dry run never reaches the store, so it is
// checked here.
func (q *quotas) admit(ctx context.Context, a admission.Attributes, ns *corev1.Namespace) error {
	kind, counted := kindOf(a.GetResource().GroupResource())
	phase := tenant.PhaseOf(ns)
	isTenant := ns.Labels[tenant.Label] == "true" || phase != "" && phase != tenant.Removed
	if !counted || q.plans == nil || !isTenant {
		return nil
	}
	found := quotaCheck{kind: kind, quotas: q.plans.Of(tenant.Of(ns)).Quotas, namespace: ns.Name, name: a.GetName()}
	switch {
	case kind.Limit(found.quotas) == 0:
	case a.IsDryRun():
		return q.check(ctx, &found)
	default:
		*ctx.Value(quotaCheckKey{}).(*quotaCheck) = found
	}
	return nil
}

func (a *quotaCheck) keyPrefix() string { return keyPrefixOf(a.kind.GroupResource(), a.namespace) }

func (q *quotas) check(ctx context.Context, a *quotaCheck) error {
	count, err := countKeys(ctx, q.etcd, a.keyPrefix())
	if err != nil {
		return err
	}
	if err := a.kind.Check(a.quotas, count); err != nil {
		return apierrors.NewForbidden(a.kind.GroupResource(), a.name, err)
	}
	return nil
}

// reserve takes the lock of the request's namespace and kind, and fails if the quota is used up. No other create of
// that kind there can pass until release.
func (q *quotas) reserve(ctx context.Context) (release func(), err error) {
	a := quotaCheckOf(ctx)
	if a == nil {
		return func() {}, nil
	}
	release, err = q.locks.Take(ctx, a.keyPrefix())
	if err != nil {
		return nil, err
	}
	if err := q.check(ctx, a); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// countedStores gives each kind that is counted a [countedStore].
type countedStores struct {
	generic.RESTOptionsGetter
	quotas *quotas
}

func (c countedStores) GetRESTOptions(
	resource schema.GroupResource, example runtime.Object,
) (generic.RESTOptions, error) {
	opts, err := c.RESTOptionsGetter.GetRESTOptions(resource, example)
	if _, counted := kindOf(resource); err != nil || !counted {
		return opts, err
	}
	plain := opts.Decorator
	opts.Decorator = func(
		config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object,
		attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		store, destroy, err := plain(config, prefix, key, newObject, newList, attrs, triggers, indexers)
		return countedStore{store, c.quotas}, destroy, err
	}
	return opts, nil
}

// countedStore checks the quota before each write that creates an object.
type countedStore struct {
	storage.Interface
	quotas *quotas
}

// detach returns a context that does not end when the caller hangs up. The lock would otherwise be released while etcd
// is still working on the write.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), countedWriteTime)
}

func (s countedStore) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	release, err := s.quotas.reserve(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := detach(ctx)
	defer cancel()
	return s.Interface.Create(ctx, key, obj, out, ttl)
}

// GuaranteedUpdate is how server-side apply creates. Its admission runs inside update.
func (s countedStore) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, mayCreate bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	if !mayCreate {
		return s.Interface.GuaranteedUpdate(ctx, key, out, mayCreate, preconditions, update, cached)
	}
	var release func()
	defer func() {
		if release != nil {
			release()
		}
	}()
	writing, cancel := detach(ctx)
	defer cancel()
	checked := func(existing runtime.Object, meta storage.ResponseMeta) (runtime.Object, *uint64, error) {
		obj, ttl, err := update(existing, meta)
		if err == nil && meta.ResourceVersion == 0 && release == nil {
			release, err = s.quotas.reserve(ctx)
		}
		return obj, ttl, err
	}
	return s.Interface.GuaranteedUpdate(writing, key, out, mayCreate, preconditions, checked, cached)
}
