package provision

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// The size of a container that names none, where the plan names none either. They are in millicores and bytes.
const (
	requestCPU    = 10
	limitCPU      = 400
	requestMemory = 64 << 20
	limitMemory   = 128 << 20
)

// hardLimits returns a plan's quotas as a ResourceQuota has them.
func hardLimits(q plan.Quotas) amounts {
	return amounts{
		functions: q.Functions, packages: q.Packages, httpTriggers: q.HTTPTriggers, timeTriggers: q.TimeTriggers,
		versions: quota.Versions().Limit(q), aliases: quota.Aliases().Limit(q),
		corev1.ResourcePods:        q.Pods,
		corev1.ResourceRequestsCPU: q.RequestsCPU, corev1.ResourceRequestsMemory: q.RequestsMemory,
		corev1.ResourceLimitsCPU: q.LimitsCPU, corev1.ResourceLimitsMemory: q.LimitsMemory,
	}.withoutZeros()
}

func resourceQuota(plans *tenant.Plans) resource[*corev1.ResourceQuota] {
	return resource[*corev1.ResourceQuota]{
		kind: "ResourceQuota", name: rbac.PlanLimits,
		empty: func() *corev1.ResourceQuota { return &corev1.ResourceQuota{} },
		fill: func(quota *corev1.ResourceQuota, t tenant.Tenant) bool {
			quota.Spec.Hard = hardLimits(plans.Of(t).Quotas).list()
			return len(quota.Spec.Hard) > 0
		},
		fits:    func(got, want *corev1.ResourceQuota) bool { return equality.Semantic.DeepEqual(got.Spec, want.Spec) },
		replace: func(got, _ *corev1.ResourceQuota) bool { return len(got.Spec.Scopes) > 0 },
	}
}

// limitRange gives a size to containers that name none, which a quota of CPU or memory would otherwise refuse.
func limitRange(plans *tenant.Plans) resource[*corev1.LimitRange] {
	return resource[*corev1.LimitRange]{
		kind: "LimitRange", name: rbac.PlanLimits,
		empty: func() *corev1.LimitRange { return &corev1.LimitRange{} },
		fill: func(limits *corev1.LimitRange, t tenant.Tenant) bool {
			defaults := containerDefaults(plans.Of(t))
			limits.Spec.Limits = []corev1.LimitRangeItem{defaults}
			return len(defaults.DefaultRequest) > 0
		},
		fits: func(got, want *corev1.LimitRange) bool { return equality.Semantic.DeepEqual(got.Spec, want.Spec) },
	}
}

// containerDefaults gives every limit a request too. The API server would add the request otherwise, and the stored
// object would never equal the wanted one.
func containerDefaults(p *plan.Plan) corev1.LimitRangeItem {
	q, i := p.Quotas, p.Instances
	cpuRequest, cpuLimit := defaultSize(
		cmp.Or(i.RequestCPU, requestCPU), cmp.Or(i.LimitCPU, limitCPU), q.RequestsCPU, q.LimitsCPU)
	memoryRequest, memoryLimit := defaultSize(
		cmp.Or(i.RequestMemory, requestMemory), cmp.Or(i.LimitMemory, limitMemory), q.RequestsMemory, q.LimitsMemory)
	requests := amounts{corev1.ResourceCPU: cpuRequest, corev1.ResourceMemory: memoryRequest}
	limits := amounts{corev1.ResourceCPU: cpuLimit, corev1.ResourceMemory: memoryLimit}
	return corev1.LimitRangeItem{
		Type:           corev1.LimitTypeContainer,
		DefaultRequest: requests.withoutZeros().list(),
		Default:        limits.withoutZeros().list(),
	}
}

// defaultSize returns a request and a limit that fit under the quotas of requests and of limits. Either is 0 if no
// quota calls for it.
func defaultSize(request, limit, ofRequests, ofLimits int64) (int64, int64) {
	switch {
	case ofLimits > 0:
		limit = min(limit, ofLimits)
		return plan.Cap(min(request, limit), ofRequests), limit
	case ofRequests > 0:
		return min(request, ofRequests), 0
	}
	return 0, 0
}
