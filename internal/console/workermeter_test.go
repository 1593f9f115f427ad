package console

import (
	"context"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/tenant/quota"
	"github.com/tenon-faas/tenon/test/testenv"
)

type useByNamespace map[string]quota.Use

func (u useByNamespace) Use(namespace string) quota.Use { return u[namespace] }

type quotaStatus corev1.ResourceList

func (q quotaStatus) Measure(context.Context, string) (ResourceUse, error) {
	return ResourceUse{Used: corev1.ResourceList(q)}, nil
}

func TestWithWorkersTheHigherCountIsTheUse(t *testing.T) {
	leader := httptest.NewServer(InstanceMeter{useByNamespace{"acme": {Pods: 3, LimitsCPU: 700}}})
	defer leader.Close()
	status := quotaStatus{corev1.ResourcePods: resource.MustParse("1"), corev1.ResourceLimitsCPU: resource.MustParse("2")}
	meter := WorkerMeter{Quotas: status, Client: leader.Client(), URL: leader.URL}

	use, err := meter.Measure(t.Context(), "acme")
	testenv.Must(t, err)
	testenv.Equal(t, "pods", use.Used.Pods().Value(), 3)
	testenv.Equal(t, "CPU", use.Used.Name(corev1.ResourceLimitsCPU, resource.DecimalSI).MilliValue(), 2000)

	leader.Close()
	use, err = meter.Measure(t.Context(), "acme")
	testenv.Must(t, err)
	testenv.Equal(t, "known amounts without a leader", len(use.Used), 0)
}
