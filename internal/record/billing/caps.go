package billing

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/work"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// monthlyUse gives each tenant's usage in the current month, once Known reports true.
type monthlyUse interface {
	Known() bool
	Month(tenant types.UID, now time.Time) usage.Counts
}

type conditionWriter interface {
	SetNamespaceCondition(ctx context.Context, ns *corev1.Namespace, condition corev1.NamespaceCondition) error
}

// caps keeps tenant.CapCondition true on the namespaces that have reached a monthly cap, and false
// on those that no longer have.
type caps struct {
	namespaces tenant.Namespaces
	conditions conditionWriter
	plans      *tenant.Plans
	use        monthlyUse
	reached    func(tenant.Tenant, quotaUse)
	queue      *work.Queue[string]
}

// run reconciles every namespace once the usage is known, and again at the start of each month.
func (c *caps) run(ctx context.Context) {
	for swept := (time.Time{}); lifecycle.Sleep(ctx, pollPeriod); {
		if month := usage.MonthOf(time.Now()); c.use.Known() && !month.Equal(swept) {
			swept = month
			c.enqueueAll()
		}
	}
}

// enqueueAll queues every namespace for reconciliation.
func (c *caps) enqueueAll() {
	for _, ns := range c.namespaces.In("") {
		c.queue.Add(ns.Name)
	}
}

func (c *caps) reconcile(ctx context.Context, name string) error {
	ns := c.namespaces.Get("", name)
	now := time.Now()
	if ns == nil || ns.DeletionTimestamp != nil || tenant.PhaseOf(ns) == "" {
		return nil
	}
	t := tenant.Of(ns)
	monthly := c.plans.Of(t).Monthly
	if monthly != (plan.Monthly{}) && !c.use.Known() {
		return nil
	}
	var over []string
	for _, q := range reachedCaps(monthly, c.use.Month(t.UID, now), now) {
		c.reached(t, q)
		over = append(over, fmt.Sprintf("%s is %d, and %d are used", q.Quota, q.Limit, q.Used))
	}
	want := corev1.NamespaceCondition{
		Type:               tenant.CapCondition,
		Status:             corev1.ConditionFalse,
		Reason:             "WithinCaps",
		Message:            "No monthly cap is reached.",
		LastTransitionTime: metav1.NewTime(now),
	}
	if len(over) > 0 {
		want.Status, want.Reason = corev1.ConditionTrue, "CapReached"
		want.Message = fmt.Sprintf("The cap %s. Calls are refused until %s, or until the plan is raised.",
			strings.Join(over, "; the cap "), usage.MonthOf(now).AddDate(0, 1, 0).Format(time.RFC3339))
	}
	if t.Capped == want.Message || t.Capped == "" && len(over) == 0 {
		return nil
	}
	if was := conditionOf(ns, tenant.CapCondition); was.Status == want.Status {
		want.LastTransitionTime = was.LastTransitionTime
	}
	return c.conditions.SetNamespaceCondition(ctx, ns, want)
}

// reachedCaps returns the monthly caps that the usage has reached.
func reachedCaps(limits plan.Monthly, used usage.Counts, now time.Time) (full []quotaUse) {
	for _, q := range []quotaUse{
		{Quota: "monthly.calls", Limit: limits.Calls, Used: used.Calls},
		{Quota: "monthly.gbSeconds", Limit: limits.GBSeconds, Used: used.GBMicroseconds / 1e6},
		{Quota: "monthly.cpuSeconds", Limit: limits.CPUSeconds, Used: used.CPUMicroseconds / 1e6},
		{Quota: "monthly.bytesOut", Limit: limits.BytesOut, Used: used.BytesOut},
	} {
		if q.Limit > 0 && q.Used >= q.Limit {
			q.full = true
			q.since = now.UTC().Format("2006-01")
			full = append(full, q)
		}
	}
	return full
}
