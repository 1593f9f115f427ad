package provision

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// cacheLag is how long the API server's own caches may take to see a new label or binding.
const cacheLag = time.Second

// object is a pointer to an API type.
type object interface {
	comparable
	client.Object
}

// resource describes one object that Tenon keeps in each tenant, and how to keep it as it should be.
type resource[T object] struct {
	kind, name string
	// empty returns a new object of the kind.
	empty func() T
	// fill sets all but the object's metadata, and reports whether the tenant should have the object at all.
	fill func(T, tenant.Tenant) bool
	// fits reports whether the object that exists is as good as the wanted one.
	fits func(got, want T) bool
	// replace, if it is set, reports whether got cannot be updated, and must be deleted and created again.
	replace func(got, want T) bool
	// beforeUpdate, if it is set, may add metadata to want before that overwrites got.
	beforeUpdate func(got, want T)

	client client.Client
	cache  *kube.Store[T]
}

// fingerprints holds a hash of each of a tenant's objects, as this process last saw or made it correct. That tells an
// object that belongs to an earlier plan from one that someone has changed.
type fingerprints struct {
	// mu guards sums.
	mu   sync.Mutex
	sums map[objectName]uint64
}

type objectName struct{ kind, name string }

func (r *fingerprints) get(name objectName) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sums[name]
}

func (r *fingerprints) set(name objectName, sum uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sums == nil {
		r.sums = map[objectName]uint64{}
	}
	r.sums[name] = sum
}

// The fingerprints of an object that this process has not seen correct yet, and of one that it has deleted.
const (
	unknown = iota
	dropped
)

func fingerprint(obj client.Object) uint64 {
	sum := fnv.New64a()
	_ = json.NewEncoder(sum).Encode(obj) // it holds plain data only
	return max(sum.Sum64(), dropped+1)
}

func (r resource[T]) key() objectName { return objectName{r.kind, r.name} }

// named returns the object with only its metadata.
func (r resource[T]) named(t tenant.Tenant) T {
	obj := r.empty()
	obj.SetNamespace(t.Name)
	obj.SetName(r.name)
	obj.SetLabels(map[string]string{kube.ManagedByLabel: kube.ManagedBy})
	return obj
}

func (r resource[T]) want(t tenant.Tenant) (obj T, wanted bool) {
	obj = r.named(t)
	return obj, r.fill(obj, t)
}

// watch is watchIn with a watch of its own, of the objects that have r's name in any namespace.
func (r resource[T]) watch(p *Provisioner, onDrift func(*tenantState)) resource[T] {
	return r.watchIn(kube.Watch(p.opts.Cluster, r.empty(), "", byName(r.name)), p, onDrift)
}

// watchIn returns r with a cache, which may also hold objects of other names. When a tenant's object is no longer
// as it should be, it calls onDrift, unless that is nil, and has the tenant added again.
func (r resource[T]) watchIn(cache *kube.Store[T], p *Provisioner, onDrift func(*tenantState)) resource[T] {
	r.client = p.opts.Cluster.Client
	r.cache = cache
	r.onChange(func(namespace string) {
		if s := p.tenants.Get(namespace); s != nil && !r.upToDate(*s.tenant.Load()) {
			if onDrift != nil {
				onDrift(s)
			}
			p.opts.Recheck(namespace)
		}
	})
	return r
}

// onChange calls changed whenever the object of r's name changes in a namespace.
func (r resource[T]) onChange(changed func(namespace string)) {
	r.cache.OnChange(func(namespace, name string) {
		if name == r.name {
			changed(namespace)
		}
	})
}

func byName(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + name}
}

// upToDate reports whether the cache has the tenant's object as it should be, or none if there should be none.
func (r resource[T]) upToDate(t tenant.Tenant) bool {
	if want, wanted := r.want(t); wanted {
		return r.cached(want)
	}
	return !r.lingers(t)
}

func (r resource[T]) cached(want T) bool {
	var none T
	got := r.cache.Get(want.GetNamespace(), r.name)
	return got != none && r.fits(got, want)
}

// lingers reports whether the cache has an object that Tenon made, and has not deleted.
func (r resource[T]) lingers(t tenant.Tenant) bool {
	var none T
	got := r.cache.Get(t.Name, r.name)
	return got != none && got.GetLabels()[kube.ManagedByLabel] == kube.ManagedBy && got.GetDeletionTimestamp() == nil
}

// ensure makes the object as it should be. If the object had been correct before and someone has changed or deleted
// it, ensure puts it back and reports that, as an error that wraps tenant.ErrRepaired.
func (r resource[T]) ensure(ctx context.Context, t tenant.Tenant, applied *fingerprints) error {
	want, wanted := r.want(t)
	if !wanted {
		return r.drop(ctx, t, applied)
	}
	sum, last := fingerprint(want), applied.get(r.key())
	// Once the wanted object has changed, the cache proves nothing: it may hold a version from before the last write.
	if (last == sum || last == unknown) && r.cached(want) {
		applied.set(r.key(), sum)
		return nil
	}
	var drift string
	err := retryWrite(ctx, func() (err error) {
		drift, err = r.write(ctx, want.DeepCopyObject().(T))
		return err
	})
	if err != nil {
		return fmt.Errorf("make the %s %s: %w", r.kind, r.name, err)
	}
	applied.set(r.key(), sum)
	if drift != "" && last == sum {
		return fmt.Errorf("the %s %s was %s, and %w", r.kind, r.name, drift, tenant.ErrRepaired)
	}
	return nil
}

// drop deletes the object if Tenon made it. It costs no request if there is none.
func (r resource[T]) drop(ctx context.Context, t tenant.Tenant, applied *fingerprints) error {
	if applied.get(r.key()) <= dropped && !r.lingers(t) {
		return nil
	}
	if err := r.delete(ctx, t); err != nil {
		return fmt.Errorf("delete the %s %s: %w", r.kind, r.name, err)
	}
	applied.set(r.key(), dropped)
	return nil
}

func (r resource[T]) delete(ctx context.Context, t tenant.Tenant) error {
	return retryWrite(ctx, func() error { return client.IgnoreNotFound(r.client.Delete(ctx, r.named(t))) })
}

// write creates or corrects the object. If it had to, drift says what had happened to the object: "deleted" or
// "changed". The cache may be behind, so the API server decides.
func (r resource[T]) write(ctx context.Context, want T) (drift string, err error) {
	if err := r.client.Create(ctx, want); !apierrors.IsAlreadyExists(err) {
		return "deleted", err
	}
	got := r.empty()
	if r.fits(got, want) { // even an empty object fits, so there is no need to read the stored one
		return "", nil
	}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(want), got); err != nil || r.fits(got, want) {
		return "", err
	}
	if r.replace != nil && r.replace(got, want) {
		if err := client.IgnoreNotFound(r.client.Delete(ctx, got)); err != nil {
			return "", err
		}
		return "changed", r.client.Create(ctx, want)
	}
	if r.beforeUpdate != nil {
		r.beforeUpdate(got, want)
	}
	want.SetResourceVersion(got.GetResourceVersion())
	return "changed", r.client.Update(ctx, want)
}

// inParallel runs steps at the same time. A failure hides any repair in the result, since an error that wraps
// tenant.ErrRepaired lets instances start.
func inParallel(steps ...func() error) error {
	errs := make([]error, len(steps))
	var wg sync.WaitGroup
	for i, step := range steps {
		wg.Go(func() { errs[i] = step() })
	}
	wg.Wait()
	for _, err := range errs {
		if failed(err) {
			return err
		}
	}
	return errors.Join(errs...)
}

// failed reports whether err is a failure, and not only the report of a repair.
func failed(err error) bool { return err != nil && !errors.Is(err, tenant.ErrRepaired) }

// retryWrite calls write again, for up to cacheLag, after a conflict or a refusal. A refusal may only mean that the
// API server has not yet seen the label or the binding that allows the write.
func retryWrite(ctx context.Context, write func() error) error {
	deadline := time.Now().Add(cacheLag)
	for wait := time.Millisecond; ; wait *= 2 {
		err := write()
		transient := apierrors.IsForbidden(err) || apierrors.IsConflict(err)
		if !transient || time.Now().After(deadline) {
			return err
		}
		if !lifecycle.Sleep(ctx, min(wait, 100*time.Millisecond)) {
			return err
		}
	}
}
