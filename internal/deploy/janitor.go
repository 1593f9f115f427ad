package deploy

import (
	"context"
	"slices"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/work"
)

// Janitor deletes the Package that an update leaves when it is cut short: the new one, or the one that it
// has replaced. It is a part of each tenant, and asks the API server only once the caches show such a Package.
type Janitor struct {
	cluster *kube.Cluster
	service *Service
	tenants tenant.Table[tenant.Tenant]
	queue   *work.Queue[string]
}

// NewJanitor returns one that follows the objects of its tenants.
func NewJanitor(cluster *kube.Cluster, service *Service) *Janitor {
	j := &Janitor{cluster: cluster, service: service}
	j.queue = work.NewQueue(work.Options{Workers: 2, Log: service.Log}, j.visit)
	changed := func(namespace, _ string) {
		if j.tenants.Get(namespace) != nil {
			j.queue.Add(namespace)
		}
	}
	cluster.Packages.OnChange(changed)
	cluster.Functions.OnChange(changed)
	return j
}

// Run works until ctx ends.
func (j *Janitor) Run(ctx context.Context) { j.queue.Run(ctx) }

// Add has it look after t.
func (j *Janitor) Add(_ context.Context, t tenant.Tenant) error {
	j.tenants.Put(t.Name, &t)
	j.queue.Add(t.Name)
	return nil
}

// Remove ends that.
func (j *Janitor) Remove(_ context.Context, t tenant.Tenant) error {
	j.tenants.Take(t.Name)
	return nil
}

func (j *Janitor) visit(ctx context.Context, namespace string) error {
	t := j.tenants.Get(namespace)
	if t == nil || t.Suspended { // Add comes again when it resumes
		return nil
	}
	due, next := strays(j.cluster.Packages.In(namespace), j.cluster.Functions.In(namespace), time.Now())
	if !next.IsZero() {
		j.queue.AddAfter(namespace, time.Until(next))
	}
	if len(due) == 0 {
		return nil
	}
	return j.service.removeStrays(ctx, *t)
}

// removeStrays lists the Packages first, so that it sees the Function of every update that it sees the Package of.
func (s *Service) removeStrays(ctx context.Context, t tenant.Tenant) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var packages fissionv1.PackageList
	var functions fissionv1.FunctionList
	now, err := time.Now(), s.List(ctx, t, &packages)
	if err == nil {
		err = s.List(ctx, t, &functions)
	}
	if err != nil {
		return err
	}
	due, _ := strays(pointers(packages.Items), pointers(functions.Items), now)
	for _, pkg := range due {
		if _, err := s.remove(ctx, pkg); err != nil {
			return err
		}
		s.Log.Info("deleted a package that an update had left", "namespace", t.Name, "package", pkg.Name)
		s.release(ctx, t, blobsOf(pkg.Spec.Source, pkg.Spec.Deployment))
	}
	return nil
}

// strays returns the Packages that the console made for a function which runs another of the console's, once no
// update can still be at work on either. next is when one more will be due, or zero.
//
// One whose function is missing, or runs a Package of its owner's, stays: an import or its owner may yet want it.
func strays(packages []*fissionv1.Package, functions []*fissionv1.Function, now time.Time) (due []*fissionv1.Package, next time.Time) {
	packageOf, used := make(map[string]string, len(functions)), make(map[string]*fissionv1.Package, len(functions))
	for _, fn := range functions {
		packageOf[fn.Name], used[fn.Spec.Package.PackageRef.Name] = fn.Spec.Package.PackageRef.Name, nil
	}
	unused := slices.DeleteFunc(slices.Clone(packages), func(pkg *fissionv1.Package) bool {
		_, isUsed := used[pkg.Name]
		if isUsed {
			used[pkg.Name] = pkg
		}
		return isUsed
	})
	for _, pkg := range unused {
		function := pkg.Labels[functionLabel]
		current := used[packageOf[function]]
		if function == "" || current == nil || current.Labels[functionLabel] != function {
			continue
		}
		at := slices.MaxFunc([]time.Time{pkg.CreationTimestamp.Time, current.CreationTimestamp.Time}, time.Time.Compare).Add(creatingTime)
		if !now.Before(at) {
			due = append(due, pkg)
		} else if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return due, next
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
