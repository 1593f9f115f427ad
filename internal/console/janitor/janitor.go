// Package janitor does the work on functions that no request is waiting for. It runs on the leader, and:
//
//   - deletes a function whose time to live is over, which also ends a delete that was cut short;
//   - deletes a function whose create was cut short;
//   - deletes the Packages that no deploy has come back for, and those that one has left when it was cut short;
//   - makes the Package of a published function again, if that is missing;
//   - publishes the version of a roll-out that has succeeded, and deletes the alias of any that has ended;
//   - deletes the record of a deleted function's roll-out.
//
// So every change of package deploy ends whole or not at all, wherever its console stops. The janitor decides from the
// caches whether there is work, and asks the API server only then.
package janitor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/console/deploy"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// settleTime is how long the janitor leaves a function alone after a change, which the console may still be making.
const settleTime = time.Second

// Options configure a Janitor. All are required.
type Options struct {
	Cluster   *kube.Cluster
	Archives  deploy.Archives
	Observers deploy.Observers
	Logs      deploy.Logs
	Index     deploy.Index
	Log       *slog.Logger
}

// Janitor is a [tenant.Part]. It watches Functions and Packages itself. For expiry it keeps no
// timers: the scheduler of time triggers calls [Janitor.Expire] when a function is due.
type Janitor struct {
	cluster *kube.Cluster
	objects *deploy.Objects
	cache   *versions.Cache
	log     *slog.Logger
	// packages are indexed by the function that they were made for, and functions by the Package that they run.
	packages  kube.Index[*fissionv1.Package]
	functions kube.Index[*fissionv1.Function]
	tenants   tenant.Table[tenant.Tenant]
	// queue holds the functions to look at.
	queue *work.Queue[types.NamespacedName]
}

// New adds indexes and handlers to the cluster's caches, and so must be called before the cluster runs.
func New(opts Options) *Janitor {
	cluster := opts.Cluster
	j := &Janitor{
		cluster: cluster,
		objects: &deploy.Objects{
			Client: cluster.Client, Index: opts.Index, Archives: opts.Archives,
			Observers: opts.Observers, Logs: opts.Logs, Log: opts.Log,
		},
		cache:     versions.NewCache(cluster.Routing),
		log:       opts.Log,
		packages:  deploy.PackageIndex(cluster),
		functions: kube.FunctionsByPackage(cluster),
	}
	j.queue = work.NewQueue(work.Options{Workers: 4, MaxBackoff: 5 * time.Second, Log: opts.Log}, j.reconcile)
	j.cache.OnChange(j.enqueue)
	j.watchRollouts()
	cluster.Packages.OnChange(func(namespace, name string) {
		j.enqueueUsersOf(namespace, name)
		if cluster.Packages.Get(namespace, name) == nil {
			j.enqueueUnmirrored(namespace)
		}
	})
	cluster.Functions.OnVersion(func(before, _ *fissionv1.Function) {
		if before != nil { // this function may have been the last to run another function's Package
			j.enqueueUsersOf(before.Namespace, before.Spec.Package.PackageRef.Name)
		}
	})
	return j
}

func (j *Janitor) enqueue(namespace, function string) {
	if function != "" && j.tenants.Get(namespace) != nil {
		j.queue.AddAfter(types.NamespacedName{Namespace: namespace, Name: function}, settleTime)
	}
}

// enqueueUsersOf queues the function that a Package was made for, and those that run it.
func (j *Janitor) enqueueUsersOf(namespace, name string) {
	if pkg := j.cluster.Packages.Get(namespace, name); pkg != nil {
		j.enqueue(namespace, pkg.Labels[deploy.FunctionLabel])
	}
	for _, fn := range j.functions.Get(namespace, name) {
		j.enqueue(namespace, fn.Name)
	}
}

// enqueueUnmirrored queues the functions that lack their Package, for which the quota may have room now.
func (j *Janitor) enqueueUnmirrored(namespace string) {
	for _, fn := range j.cluster.Functions.In(namespace) {
		if j.cluster.Packages.Get(namespace, fn.Spec.Package.PackageRef.Name) == nil {
			j.enqueue(namespace, fn.Name)
		}
	}
}

// Run works until ctx ends.
func (j *Janitor) Run(ctx context.Context) { j.queue.Run(ctx) }

// Add starts the work for a tenant, and queues all its functions.
func (j *Janitor) Add(_ context.Context, t tenant.Tenant) error {
	j.tenants.Put(t.Name, &t)
	for _, fn := range j.cluster.Functions.In(t.Name) {
		j.enqueue(t.Name, fn.Name)
	}
	j.enqueueRollouts(t)
	for _, pkg := range j.cluster.Packages.In(t.Name) {
		j.enqueue(t.Name, pkg.Labels[deploy.FunctionLabel])
	}
	return nil
}

// Remove stops the work for a tenant.
func (j *Janitor) Remove(_ context.Context, t tenant.Tenant) error {
	j.tenants.Take(t.Name)
	return nil
}

func (j *Janitor) reconcile(ctx context.Context, key types.NamespacedName) error {
	t := j.tenants.Get(key.Namespace)
	if t == nil || t.Suspended { // Add is called again when a tenant resumes
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, deploy.WriteTimeout)
	defer cancel()
	cached := j.cache.Get(key.Namespace, key.Name)
	if deadline, unfinished := deploy.CreateDeadline(cached.Function); unfinished {
		if time.Now().Before(deadline) {
			j.queue.AddAfter(key, time.Until(deadline))
			return nil
		}
		return j.objects.RemoveUnfinished(ctx, *t, cached.Function)
	}
	return errors.Join(
		j.settleRollout(ctx, *t, key.Name, cached),
		j.sweepPackages(ctx, *t, key.Name, cached),
		j.restoreMirror(ctx, *t, cached),
	)
}

// restoreMirror makes a published function's Package again if the caches lack it.
func (j *Janitor) restoreMirror(ctx context.Context, t tenant.Tenant, cached versions.Objects) error {
	fn := cached.Function
	if fn == nil || !deploy.HasMirror(cached.LastPublished()) ||
		j.cluster.Packages.Get(t.Name, fn.Spec.Package.PackageRef.Name) != nil {
		return nil
	}
	return j.objects.RestoreMirror(ctx, t, fn.Name)
}
