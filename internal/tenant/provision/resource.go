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
	"github.com/tenon-faas/tenon/internal/tenant"
)

// cacheLag is how long the API server's own caches may take to see a new label or binding.
const cacheLag = time.Second

// resource is one object that a tenant has.
type resource[T interface {
	comparable
	client.Object
}] struct {
	kind, name string
	// empty returns a new one, and fill gives that all but its metadata.
	empty func() T
	// fill reports whether the tenant should have the object at all.
	fill func(T, tenant.Tenant) bool
	// fits reports whether one that exists will do.
	fits func(got, want T) bool
	// replace, if it is set, reports whether got cannot be updated.
	replace func(got, want T) bool
	// beforeUpdate, if it is set, may add metadata to want before that overwrites got.
	beforeUpdate func(got, want T)

	client client.Client
	cache  *kube.Store[T]
}

// record holds a fingerprint of each object as Tenon last had it in order. That tells
// an object that is of an earlier plan from one that someone has changed.
type record struct {
	mu   sync.Mutex
	sums map[objectName]uint64
}

type objectName struct{ kind, name string }

func (r *record) get(name objectName) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sums[name]
}

func (r *record) set(name objectName, sum uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sums == nil {
		r.sums = map[objectName]uint64{}
	}
	r.sums[name] = sum
}

// The fingerprints of an object that Tenon has not had in order yet, and of one that it has deleted.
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

// watch has a tenant looked at again when its object is amiss. amiss may be nil.
func (r resource[T]) watch(p *Provisioner, amiss func(*state)) resource[T] {
	cluster := p.opts.Cluster
	r.client, r.cache = cluster.Client, kube.Watch(cluster, r.empty(), "", byName(r.name))
	r.cache.OnChange(func(namespace, _ string) {
		if s := p.tenants.Get(namespace); s != nil && !r.inOrder(*s.tenant.Load()) {
			if amiss != nil {
				amiss(s)
			}
			p.opts.Recheck(namespace)
		}
	})
	return r
}

func byName(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + name}
}

func (r resource[T]) inOrder(t tenant.Tenant) bool {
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

// ensure makes the object as it should be. If it had been just so before, having to
// is reported, as an error that wraps tenant.ErrRepaired.
func (r resource[T]) ensure(ctx context.Context, t tenant.Tenant, made *record) error {
	want, wanted := r.want(t)
	if !wanted {
		return r.drop(ctx, t, made)
	}
	sum, last := fingerprint(want), made.get(r.key())
	// After a change, what the cache has may be from before the one that came earlier.
	if (last == sum || last == unknown) && r.cached(want) {
		made.set(r.key(), sum)
		return nil
	}
	var undone string
	err := persist(ctx, func() (err error) {
		undone, err = r.write(ctx, want.DeepCopyObject().(T))
		return err
	})
	if err != nil {
		return fmt.Errorf("make the %s %s: %w", r.kind, r.name, err)
	}
	if made.set(r.key(), sum); undone != "" && last == sum {
		return fmt.Errorf("the %s %s was %s, and %w", r.kind, r.name, undone, tenant.ErrRepaired)
	}
	return nil
}

// drop deletes the object if Tenon made it. It costs no request if there is none.
func (r resource[T]) drop(ctx context.Context, t tenant.Tenant, made *record) error {
	if made.get(r.key()) <= dropped && !r.lingers(t) {
		return nil
	}
	if err := r.delete(ctx, t); err != nil {
		return fmt.Errorf("delete the %s %s: %w", r.kind, r.name, err)
	}
	made.set(r.key(), dropped)
	return nil
}

func (r resource[T]) delete(ctx context.Context, t tenant.Tenant) error {
	return persist(ctx, func() error { return client.IgnoreNotFound(r.client.Delete(ctx, r.named(t))) })
}

// write returns what had been done to the object, if it had to write it. The
// cache may be behind, so the API server decides.
func (r resource[T]) write(ctx context.Context, want T) (undone string, err error) {
	if err := r.client.Create(ctx, want); !apierrors.IsAlreadyExists(err) {
		return "deleted", err
	}
	got := r.empty()
	if r.fits(got, want) { // any will do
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

// together runs steps side by side. A failure hides any repair, since a part that has only repaired stops no instance.
func together(steps ...func() error) error {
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

func failed(err error) bool { return err != nil && !errors.Is(err, tenant.ErrRepaired) }

// persist tries again while a refusal may only mean that the API server has not
// yet seen the label or the binding that allows the write.
func persist(ctx context.Context, write func() error) error {
	for wait, deadline := time.Millisecond, time.Now().Add(cacheLag); ; wait *= 2 {
		err := write()
		if passing := apierrors.IsForbidden(err) || apierrors.IsConflict(err); !passing || time.Now().After(deadline) {
			return err
		}
		select {
		case <-time.After(min(wait, 100*time.Millisecond)):
		case <-ctx.Done():
			return err
		}
	}
}
