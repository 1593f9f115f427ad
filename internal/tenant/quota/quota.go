// Package quota checks a tenant's objects and instances against its plan's quotas. It words a refusal as a
// ResourceQuota does, and parses those of real ResourceQuotas, so that a tenant gets the same answer from `tenon
// serve` and from a cluster.
package quota

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Name is the name of the ResourceQuota that holds a plan's quotas.
const Name = rbac.PlanLimits

// Kind is a kind of object that a plan counts.
type Kind struct {
	// Kind and Plural are its names in the API, Setting is its name in a plan, and Words its name in a message.
	Kind, Plural, Setting, Words string
	// Limit returns a plan's quota for the kind, or 0 if there is none.
	Limit func(plan.Quotas) int64
}

// Functions is a kind that is counted.
func Functions() Kind {
	return Kind{"Function", "functions", "functions", "functions", func(q plan.Quotas) int64 { return q.Functions }}
}

// Packages is a kind that is counted.
func Packages() Kind {
	return Kind{"Package", "packages", "packages", "packages", func(q plan.Quotas) int64 { return q.Packages }}
}

// HTTPTriggers is a kind that is counted.
func HTTPTriggers() Kind {
	limit := func(q plan.Quotas) int64 { return q.HTTPTriggers }
	return Kind{"HTTPTrigger", "httptriggers", "httpTriggers", "HTTP triggers", limit}
}

// TimeTriggers is a kind that is counted.
func TimeTriggers() Kind {
	limit := func(q plan.Quotas) int64 { return q.TimeTriggers }
	return Kind{"TimeTrigger", "timetriggers", "timeTriggers", "time triggers", limit}
}

// For each function that a plan allows, a tenant may have so many versions and aliases. Its functions share the sums.
const (
	// versionsPerFunction has room for the ten that are kept, one in each of twenty stages, and deploys under way.
	versionsPerFunction = 40
	// aliasesPerFunction has room for twenty stages and a roll-out.
	aliasesPerFunction = 25
)

// Versions is a kind that is counted. Its quota follows from that of functions.
func Versions() Kind {
	limit := func(q plan.Quotas) int64 { return perFunction(q, versionsPerFunction) }
	return Kind{"FunctionVersion", "functionversions", "functions", "versions", limit}
}

// Aliases is a kind that is counted. Its quota follows from that of functions.
func Aliases() Kind {
	limit := func(q plan.Quotas) int64 { return perFunction(q, aliasesPerFunction) }
	return Kind{"FunctionAlias", "functionaliases", "functions", "stages and aliases", limit}
}

func perFunction(q plan.Quotas, each int64) int64 { return min(q.Functions, math.MaxInt32) * each }

// Planned returns the kinds that have a setting of their own in a plan.
func Planned() []Kind { return []Kind{Functions(), Packages(), HTTPTriggers(), TimeTriggers()} }

// Kinds returns every kind that is counted.
func Kinds() []Kind { return append(Planned(), Versions(), Aliases()) }

// GroupResource returns the kind's resource in the API.
func (k Kind) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: fissionv1.GroupVersion.Group, Resource: k.Plural}
}

// Resource returns what a ResourceQuota calls the count.
func (k Kind) Resource() corev1.ResourceName {
	return corev1.ResourceName("count/" + k.GroupResource().String())
}

// Check returns an [Exceeded] if a tenant that has used objects of the kind may not have one more.
func (k Kind) Check(q plan.Quotas, used int) error {
	if limit := k.Limit(q); limit > 0 && int64(used) >= limit {
		return Exceeded{Quota: Name, Resource: k.Resource(), Used: int64(used), Limit: limit}
	}
	return nil
}

// Exceeded is the refusal of one more object.
type Exceeded struct {
	// Quota names the ResourceQuota.
	Quota       string
	Resource    corev1.ResourceName
	Used, Limit int64
}

// Error words the refusal as the API server's own admission does.
func (e Exceeded) Error() string {
	return fmt.Sprintf("exceeded quota: %s, requested: %[2]s=1, used: %[2]s=%[3]d, limited: %[2]s=%[4]d",
		e.Quota, e.Resource, e.Used, e.Limit)
}

// APIError returns the error that the console gives the tenant.
func (e Exceeded) APIError() error {
	what := string(e.Resource)
	for _, k := range Kinds() {
		if k.Resource() == e.Resource {
			what = k.Words
		}
	}
	if e.Quota != Name {
		what += " in the ResourceQuota " + e.Quota
	}
	return apierror.Forbidden("the quota of %s is used up: %d of %d; delete some, or ask the operator for more",
		what, e.Used, e.Limit)
}
