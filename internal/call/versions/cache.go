package versions

import (
	"errors"
	"fmt"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// Cache reads a function's objects from the watches.
type Cache struct {
	cluster  *kube.Routing
	versions kube.Index[*fissionv1.FunctionVersion]
	aliases  kube.Index[*fissionv1.FunctionAlias]
}

// NewCache must be called before the cluster runs.
func NewCache(cluster *kube.Routing) *Cache {
	return &Cache{cluster: cluster, versions: cluster.VersionsByFunction(), aliases: cluster.AliasesByFunction()}
}

// Get returns a function's objects, which must not be changed. Their Function is nil if there is none.
func (c *Cache) Get(namespace, function string) Objects {
	return Objects{
		Function: c.cluster.Functions.Get(namespace, function),
		Settings: c.cluster.Settings.Get(namespace, function),
		Versions: c.versions.Get(namespace, function),
		Aliases:  c.aliases.Get(namespace, function),
	}
}

// Problem returns the Ready condition of a trigger whose calls would find nothing at ref, or else the zero value.
func (c *Cache) Problem(namespace string, ref Ref) kube.Verdict {
	objects := c.Get(namespace, ref.Function)
	if objects.Function == nil {
		message := fmt.Sprintf("There is no Function %q in this namespace; create it.", ref.Function)
		return kube.Problem("FunctionNotFound", message)
	}
	_, err := objects.Resolve(ref)
	if missing, ok := errors.AsType[*NotFoundError](err); ok {
		return kube.Problem(missing.Reason, fmt.Sprintf("It cannot be called, since %s; create that.", missing.Message))
	}
	return kube.Verdict{}
}

// OnChange calls changed after each change of any of a function's objects. It must be called before the cluster runs,
// and changed must not block.
func (c *Cache) OnChange(changed func(namespace, function string)) {
	c.cluster.Functions.OnChange(changed)
	c.cluster.Settings.OnChange(changed)
	c.cluster.Versions.OnVersion(func(before, after *fissionv1.FunctionVersion) {
		for _, v := range []*fissionv1.FunctionVersion{before, after} {
			if v != nil {
				changed(v.Namespace, v.Spec.FunctionName)
			}
		}
	})
	c.cluster.Aliases.OnVersion(func(before, after *fissionv1.FunctionAlias) {
		for _, alias := range []*fissionv1.FunctionAlias{before, after} {
			if alias != nil {
				changed(alias.Namespace, alias.Spec.FunctionName)
			}
		}
	})
}
