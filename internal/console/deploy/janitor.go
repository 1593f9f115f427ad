package deploy

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// Janitor ends the updates that a console does not. It applies the settings that wait for a build, or whose
// console has died, and deletes the Package that an update leaves when it is cut short: the new one, or the one
// that it has replaced. It is a part of each tenant, and asks the API server only once the caches show such work.
type Janitor struct {
	cluster   *kube.Cluster
	service   *Service
	packages  kube.Index[*fissionv1.Package]
	functions kube.Index[*fissionv1.Function]
	tenants   tenant.Table[tenant.Tenant]
	// queue holds functions.
	queue *work.Queue[types.NamespacedName]
}

// NewJanitor returns one that follows the objects of its tenants.
func NewJanitor(cluster *kube.Cluster, service *Service) *Janitor {
	j := &Janitor{
		cluster: cluster, service: service, packages: packageIndex(cluster), functions: kube.FunctionsByPackage(cluster),
	}
	j.queue = work.NewQueue(work.Options{Workers: 4, MaxBackoff: 5 * time.Second, Log: service.Log}, j.visit)
	cluster.Settings.OnChange(j.add)
	cluster.Packages.OnChange(j.addOwnerOf)
	cluster.Functions.OnVersion(func(before, after *fissionv1.Function) {
		if before != nil { // it may have been the last to run another function's Package
			j.addOwnerOf(before.Namespace, before.Spec.Package.PackageRef.Name)
		}
		if after != nil {
			j.add(after.Namespace, after.Name)
		}
	})
	return j
}

func (j *Janitor) add(namespace, function string) {
	if function != "" && j.tenants.Get(namespace) != nil {
		j.queue.Add(types.NamespacedName{Namespace: namespace, Name: function})
	}
}

// addOwnerOf queues the function that a Package was made for, and those that run it.
func (j *Janitor) addOwnerOf(namespace, name string) {
	if pkg := j.cluster.Packages.Get(namespace, name); pkg != nil {
		j.add(namespace, pkg.Labels[functionLabel])
	}
	for _, fn := range j.functions.Get(namespace, name) {
		j.add(namespace, fn.Name)
	}
}

// Run works until ctx ends.
func (j *Janitor) Run(ctx context.Context) { j.queue.Run(ctx) }

// Add has it look after t.
func (j *Janitor) Add(_ context.Context, t tenant.Tenant) error {
	j.tenants.Put(t.Name, &t)
	for _, settings := range j.cluster.Settings.In(t.Name) {
		j.add(t.Name, settings.Name)
	}
	for _, pkg := range j.cluster.Packages.In(t.Name) {
		j.add(t.Name, pkg.Labels[functionLabel])
	}
	return nil
}

// Remove ends that.
func (j *Janitor) Remove(_ context.Context, t tenant.Tenant) error {
	j.tenants.Take(t.Name)
	return nil
}

func (j *Janitor) visit(ctx context.Context, key types.NamespacedName) error {
	t, fn := j.tenants.Get(key.Namespace), j.cluster.Functions.Get(key.Namespace, key.Name)
	if t == nil || t.Suspended || fn == nil { // Add comes again when it resumes
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return errors.Join(j.settle(ctx, *t, fn), j.sweep(ctx, *t, fn))
}

func (j *Janitor) settle(ctx context.Context, t tenant.Tenant, fn *fissionv1.Function) error {
	pkg := j.cluster.Packages.Get(t.Name, fn.Spec.Package.PackageRef.Name)
	if !pendingDue(j.cluster.Settings.Get(t.Name, fn.Name), pkg) {
		return nil
	}
	f, err := j.service.settled(ctx, t, fn.Name)
	if err == nil && pendingDue(f.Settings, f.Package) {
		return errors.New("the new code is not live yet")
	}
	return err
}

func (j *Janitor) sweep(ctx context.Context, t tenant.Tenant, fn *fissionv1.Function) error {
	packages := j.packages.Get(t.Name, fn.Name)
	var users []*fissionv1.Function
	for _, pkg := range packages {
		users = append(users, j.functions.Get(t.Name, pkg.Name)...)
	}
	due, next := strays(packages, users, time.Now())
	if !next.IsZero() {
		j.queue.AddAfter(client.ObjectKeyFromObject(fn), time.Until(next))
	}
	if len(due) == 0 {
		return nil
	}
	return j.service.removeStrays(ctx, t, fn.Name)
}

// removeStrays reads a function's Packages first, so that it sees the Function of every update that it sees the
// Package of.
func (s *Service) removeStrays(ctx context.Context, t tenant.Tenant, function string) error {
	now := time.Now()
	packages, err := s.packagesOf(ctx, t, function)
	if err != nil {
		return err
	}
	fn, err := find[fissionv1.Function](ctx, s.Client, t, function)
	if fn == nil {
		return err
	}
	due, _ := strays(pointers(packages), []*fissionv1.Function{fn}, now)
	for _, pkg := range due {
		used, err := s.inUse(ctx, t, pkg.Name, "", live.Version{})
		if err != nil {
			return err
		}
		if used {
			continue
		}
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
