package console

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
)

// ResourceMeter measures the pods, CPU and memory that a tenant's instances take.
type ResourceMeter interface {
	Measure(ctx context.Context, namespace string) (ResourceUse, error)
}

// ResourceUse is the result of a [ResourceMeter].
type ResourceUse struct {
	// Used lacks the resources that nothing counts.
	Used corev1.ResourceList
	// OtherQuotas are the ResourceQuotas in the namespace that Tenon did not make.
	OtherQuotas []corev1.ResourceQuota
}

// QuotaMeter is the [ResourceMeter] of a cluster, where Kubernetes counts the use in the tenant's ResourceQuota.
type QuotaMeter struct {
	Client client.Reader
}

// Measure implements [ResourceMeter].
func (m QuotaMeter) Measure(ctx context.Context, namespace string) (ResourceUse, error) {
	var all corev1.ResourceQuotaList
	err := m.Client.List(ctx, &all, client.InNamespace(namespace))
	if err != nil {
		return ResourceUse{}, err
	}
	var use ResourceUse
	for _, q := range all.Items {
		if q.Name == quota.Name {
			use.Used = q.Status.Used
		} else {
			use.OtherQuotas = append(use.OtherQuotas, q)
		}
	}
	return use, nil
}

// Instances is the executor, which knows what a tenant's instances take.
type Instances interface {
	Use(namespace string) quota.Use
}

// InstanceMeter is the executor's own count. It is the [ResourceMeter] of `tenon serve`, where instances are no pods.
type InstanceMeter struct {
	Instances Instances
}

// Measure implements [ResourceMeter].
func (m InstanceMeter) Measure(_ context.Context, namespace string) (ResourceUse, error) {
	use := m.Instances.Use(namespace)
	whole := func(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }
	milli := func(n int64) resource.Quantity { return *resource.NewMilliQuantity(n, resource.DecimalSI) }
	return ResourceUse{Used: corev1.ResourceList{
		corev1.ResourcePods:           whole(use.Pods),
		corev1.ResourceRequestsCPU:    milli(use.RequestsCPU),
		corev1.ResourceLimitsCPU:      milli(use.LimitsCPU),
		corev1.ResourceRequestsMemory: whole(use.RequestsMemory),
		corev1.ResourceLimitsMemory:   whole(use.LimitsMemory),
	}}, nil
}
