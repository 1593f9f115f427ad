package provision

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// cacheLag is how long the API server's own caches may take to see a new label or binding.
const cacheLag = time.Second

// resource is one object that every tenant has.
type resource[T interface {
	comparable
	client.Object
}] struct {
	kind, name string
	// empty returns a new one, and fill gives that all but its metadata.
	empty func() T
	fill  func(T, tenant.Tenant)
	// fits reports whether one that exists will do.
	fits func(got, want T) bool
	// replace is set where an object cannot be updated.
	replace bool

	client client.Client
	cache  *kube.Store[T]
}

func (r resource[T]) want(t tenant.Tenant) T {
	obj := r.empty()
	obj.SetNamespace(t.Name)
	obj.SetName(r.name)
	obj.SetLabels(map[string]string{kube.ManagedByLabel: kube.ManagedBy})
	r.fill(obj, t)
	return obj
}

// watch has a tenant looked at again when its object is amiss. amiss may be nil.
func (r resource[T]) watch(p *Provisioner, amiss func(*state)) resource[T] {
	cluster := p.opts.Cluster
	r.client, r.cache = cluster.Client, kube.Watch(cluster, r.empty(), "", metav1.ListOptions{FieldSelector: "metadata.name=" + r.name})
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

func (r resource[T]) inOrder(t tenant.Tenant) bool {
	var none T
	got := r.cache.Get(t.Name, r.name)
	return got != none && r.fits(got, r.want(t))
}

// ensure makes the object as it should be. If it had been so before, having to
// is reported, as an error that wraps tenant.ErrRepaired.
func (r resource[T]) ensure(ctx context.Context, t tenant.Tenant, established bool) error {
	if r.inOrder(t) {
		return nil
	}
	var undone string
	err := persist(ctx, func() (err error) {
		undone, err = r.write(ctx, t)
		return err
	})
	switch {
	case err != nil:
		return fmt.Errorf("make the %s %s: %w", r.kind, r.name, err)
	case undone != "" && established:
		return fmt.Errorf("the %s %s was %s, and %w", r.kind, r.name, undone, tenant.ErrRepaired)
	}
	return nil
}

// write returns what had been done to the object, if it had to write it. The
// cache may be behind, so the API server decides.
func (r resource[T]) write(ctx context.Context, t tenant.Tenant) (undone string, err error) {
	if err := r.client.Create(ctx, r.want(t)); !apierrors.IsAlreadyExists(err) {
		return "deleted", err
	}
	got, want := r.empty(), r.want(t)
	if r.fits(got, want) { // any will do
		return "", nil
	}
	if err := r.client.Get(ctx, client.ObjectKeyFromObject(want), got); err != nil || r.fits(got, want) {
		return "", err
	}
	if got.GetAnnotations()[planAnnotation] == want.GetAnnotations()[planAnnotation] {
		undone = "changed"
	}
	if r.replace {
		if err := client.IgnoreNotFound(r.client.Delete(ctx, got)); err != nil {
			return "", err
		}
		return undone, r.client.Create(ctx, want)
	}
	want.SetResourceVersion(got.GetResourceVersion())
	return undone, r.client.Update(ctx, want)
}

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
