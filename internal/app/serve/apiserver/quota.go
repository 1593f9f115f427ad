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

// countedWriteTime bounds a write that holds a turn.
const countedWriteTime = 30 * time.Second

// quotas holds each tenant to its plan's counts of objects.
//
// It keeps no count. A create takes the turn of its namespace and kind, has etcd count
// the keys, and writes. Admission could not do that, since it does not see the write end.
type quotas struct {
	plans *tenant.Plans
	etcd  *embed.Etcd
	turns fair.KeyedLock
}

// allowance is what admission has found for a request. It stays zero for one that no quota binds.
type allowance struct {
	kind            quota.Kind
	quotas          plan.Quotas
	namespace, name string
}

type allowanceKey struct{}

func withAllowance(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), allowanceKey{}, &allowance{})))
	})
}

// allowanceOf returns nil unless a quota binds the request.
func allowanceOf(ctx context.Context) *allowance {
	if a, _ := ctx.Value(allowanceKey{}).(*allowance); a != nil && a.namespace != "" {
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

// admit notes the quota of a create in ns. A dry run, which never reaches the store, is judged here.
func (q *quotas) admit(ctx context.Context, a admission.Attributes, ns *corev1.Namespace) error {
	kind, counted := kindOf(a.GetResource().GroupResource())
	if phase := tenant.PhaseOf(ns); !counted || q.plans == nil || ns.Labels[tenant.Label] != "true" && (phase == "" || phase == tenant.Removed) {
		return nil
	}
	found := allowance{kind: kind, quotas: q.plans.Of(tenant.Of(ns)).Quotas, namespace: ns.Name, name: a.GetName()}
	switch {
	case kind.Limit(found.quotas) == 0:
	case a.IsDryRun():
		return q.check(ctx, &found)
	default:
		*ctx.Value(allowanceKey{}).(*allowance) = found
	}
	return nil
}

func (a *allowance) folder() string { return folderOf(a.kind.GroupResource(), a.namespace) }

func (q *quotas) check(ctx context.Context, a *allowance) error {
	count, err := countKeys(ctx, q.etcd, a.folder())
	if err != nil {
		return err
	}
	if err := a.kind.Check(a.quotas, count); err != nil {
		return apierrors.NewForbidden(a.kind.GroupResource(), a.name, err)
	}
	return nil
}

// reserve returns once there is room for the request's object, which nothing else takes until release.
func (q *quotas) reserve(ctx context.Context) (release func(), err error) {
	a := allowanceOf(ctx)
	if a == nil {
		return func() {}, nil
	}
	if release, err = q.turns.Take(ctx, a.folder()); err != nil {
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

func (c countedStores) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	opts, err := c.RESTOptionsGetter.GetRESTOptions(resource, example)
	if _, counted := kindOf(resource); err != nil || !counted {
		return opts, err
	}
	plain := opts.Decorator
	opts.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		store, destroy, err := plain(config, prefix, key, newObject, newList, attrs, triggers, indexers)
		return countedStore{store, c.quotas}, destroy, err
	}
	return opts, nil
}

type countedStore struct {
	storage.Interface
	quotas *quotas
}

// outlast keeps a caller that hangs up from ending the turn while etcd still has its write.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), countedWriteTime)
}

func (s countedStore) Create(ctx context.Context, key string, obj, out runtime.Object, ttl uint64) error {
	release, err := s.quotas.reserve(ctx)
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := outlast(ctx)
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
	writing, cancel := outlast(ctx)
	defer cancel()
	return s.Interface.GuaranteedUpdate(writing, key, out, mayCreate, preconditions, func(existing runtime.Object, meta storage.ResponseMeta) (runtime.Object, *uint64, error) {
		obj, ttl, err := update(existing, meta)
		if err == nil && meta.ResourceVersion == 0 && release == nil {
			release, err = s.quotas.reserve(ctx)
		}
		return obj, ttl, err
	}, cached)
}
