package provision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// MinDeletionTime is how long Kubernetes waits before it empties a deleted namespace. An orphan is therefore at
	// least that much older than the next namespace of the name. A smaller gap is taken for API servers whose clocks
	// differ.
	MinDeletionTime = 5 * time.Second
	// maxOrphansNamed bounds the list in a tenant's status.
	maxOrphansNamed = 10
	orphansProblem  = "a deleted namespace of this name has left behind objects"
)

// OrphanCheck is a part that keeps a tenant from being served while its namespace holds orphans: objects that outlived
// an earlier namespace of the same name. Kubernetes leaves custom resources behind if it deletes a namespace in the
// first moments of an API server, which does not list their kinds yet, or if someone removes the namespace's finalizer.
//
// The check deletes nothing, since only their age marks objects as orphans.
type OrphanCheck struct {
	cluster *kube.Cluster
	keys    *kube.Store[*tenonv1.APIKey]
}

// NewOrphanCheck adds a watch of API keys to a cluster that is not running yet, and returns a check that uses it.
func NewOrphanCheck(cluster *kube.Cluster) *OrphanCheck {
	return &OrphanCheck{cluster: cluster, keys: kube.Watch(cluster, &tenonv1.APIKey{}, "", metav1.ListOptions{})}
}

// Add returns an error that names the orphans in t's namespace, if it has any.
func (c *OrphanCheck) Add(_ context.Context, t tenant.Tenant) error {
	ns := c.cluster.Namespaces.Get("", t.Name)
	if ns == nil || ns.UID != t.UID {
		return fmt.Errorf("the namespace %s has been deleted", t.Name)
	}
	if hasPassedOrphanCheck(ns, t) {
		return nil
	}
	return orphansError(slices.Concat(
		orphansAmong("apikey", c.keys.In(t.Name), ns),
		orphansAmong("canaryconfig", c.cluster.Canaries.In(t.Name), ns),
		orphansAmong("environment", c.cluster.Environments.In(t.Name), ns),
		orphansAmong("function", c.cluster.Functions.In(t.Name), ns),
		orphansAmong("functionalias", c.cluster.Aliases.In(t.Name), ns),
		orphansAmong("functionsettings", c.cluster.Settings.In(t.Name), ns),
		orphansAmong("functionversion", c.cluster.Versions.In(t.Name), ns),
		orphansAmong("httptrigger", c.cluster.HTTPTriggers.In(t.Name), ns),
		orphansAmong("kuberneteswatchtrigger", c.cluster.WatchTriggers.In(t.Name), ns),
		orphansAmong("messagequeuetrigger", c.cluster.QueueTriggers.In(t.Name), ns),
		orphansAmong("package", c.cluster.Packages.In(t.Name), ns),
		orphansAmong("timetrigger", c.cluster.TimeTriggers.In(t.Name), ns),
	))
}

// Remove has nothing to undo.
func (*OrphanCheck) Remove(context.Context, tenant.Tenant) error { return nil }

// hasPassedOrphanCheck reports whether the status on ns shows that t has been set up with no orphans. Such a tenant is
// not checked again, so that a wrong clock cannot stop one that is being served.
func hasPassedOrphanCheck(ns *corev1.Namespace, t tenant.Tenant) bool {
	if !tenant.SinceOf(ns).Equal(t.Since) || tenant.PhaseOf(ns) == tenant.Registering {
		return false
	}
	foundOrphans := func(part tenant.PartStatus) bool { return strings.Contains(part.Error, orphansProblem) }
	return !slices.ContainsFunc(tenant.PartsOf(ns), foundOrphans)
}

// orphansAmong returns kind/name for each of the objects that was made before ns.
func orphansAmong[T client.Object](kind string, objects []T, ns *corev1.Namespace) []string {
	var orphans []string
	for _, object := range objects {
		if ns.CreationTimestamp.Sub(object.GetCreationTimestamp().Time) >= MinDeletionTime {
			orphans = append(orphans, kind+"/"+object.GetName())
		}
	}
	return orphans
}

// orphansError returns nil for no orphans.
func orphansError(orphans []string) error {
	if len(orphans) == 0 {
		return nil
	}
	slices.Sort(orphans)
	named := strings.Join(orphans[:min(len(orphans), maxOrphansNamed)], ", ")
	return fmt.Errorf("%s (%d in all): %s. Delete them, or the namespace", orphansProblem, len(orphans), named)
}
