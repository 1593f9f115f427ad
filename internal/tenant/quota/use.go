package quota

import (
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// Use is what instances and tasks take of their tenant's quotas, in millicores and bytes.
type Use struct{ Pods, RequestsCPU, LimitsCPU, RequestsMemory, LimitsMemory int64 }

// Plus returns the sum.
func (u Use) Plus(v Use) Use {
	return Use{
		Pods:           u.Pods + v.Pods,
		RequestsCPU:    u.RequestsCPU + v.RequestsCPU,
		LimitsCPU:      u.LimitsCPU + v.LimitsCPU,
		RequestsMemory: u.RequestsMemory + v.RequestsMemory,
		LimitsMemory:   u.LimitsMemory + v.LimitsMemory,
	}
}

// Minus returns the difference.
func (u Use) Minus(v Use) Use {
	return u.Plus(Use{-v.Pods, -v.RequestsCPU, -v.LimitsCPU, -v.RequestsMemory, -v.LimitsMemory})
}

// Shortage is a quota that has less free than is needed.
type Shortage struct {
	// Quota is the plan's name for it.
	Quota               string
	Limit, Used, Needed int64
}

// FirstShortage returns the first quota that u and more together would exceed, or nil.
func (u Use) FirstShortage(more Use, q plan.Quotas) *Shortage {
	for _, s := range [...]Shortage{
		{"pods", q.Pods, u.Pods, more.Pods},
		{"requestsCPU", q.RequestsCPU, u.RequestsCPU, more.RequestsCPU},
		{"limitsCPU", q.LimitsCPU, u.LimitsCPU, more.LimitsCPU},
		{"requestsMemory", q.RequestsMemory, u.RequestsMemory, more.RequestsMemory},
		{"limitsMemory", q.LimitsMemory, u.LimitsMemory, more.LimitsMemory},
	} {
		if s.Limit > 0 && s.Needed > s.Limit-s.Used {
			return new(s)
		}
	}
	return nil
}

// Permanent reports whether the need would exceed the quota even with nothing else in use.
func (s *Shortage) Permanent() bool { return s.Needed > s.Limit }

func (s *Shortage) Error() string {
	limit, used, needed := s.amount(s.Limit), s.amount(s.Used), s.amount(s.Needed)
	if s.Permanent() {
		return fmt.Sprintf("it needs %s of the quota %s, whose limit is %s", needed, s.Quota, limit)
	}
	return fmt.Sprintf("%s has the limit %s, with %s in use and %s more needed", s.Quota, limit, used, needed)
}

func (s *Shortage) amount(n int64) string {
	switch s.Quota {
	case "requestsCPU", "limitsCPU":
		return resource.NewMilliQuantity(n, resource.DecimalSI).String()
	case "requestsMemory", "limitsMemory":
		return resource.NewQuantity(n, resource.BinarySI).String()
	}
	return strconv.FormatInt(n, 10)
}
