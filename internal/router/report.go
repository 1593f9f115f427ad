package router

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

// queueReport has a trigger's status looked at, if it may be out of date.
func (t *tenantRoutes) queueReport(trigger *fissionv1.HTTPTrigger, first, changed bool) {
	key := types.NamespacedName{Namespace: t.name, Name: trigger.Name}
	switch e := t.entries[trigger.Name]; {
	case t.router.opts.Replica:
	case first, e.missing != "":
		t.router.reports.AddAfter(key, kube.SettleTime)
	case changed || !e.recorded(trigger) || !meta.IsStatusConditionTrue(trigger.Status.Conditions, fissionv1.ConditionReady):
		t.router.reports.Add(key)
	}
}

func (r *Router) report(ctx context.Context, key types.NamespacedName) error {
	t, trigger := r.tenants.Get(key.Namespace), r.opts.Cluster.HTTPTriggers.Get(key.Namespace, key.Name)
	if t == nil || trigger == nil {
		return nil
	}
	t.mu.Lock()
	e := t.entries[key.Name]
	t.mu.Unlock()
	if e == nil || e.uid != trigger.UID || e.generation != trigger.Generation {
		return nil // a sync is on its way
	}
	verdict := t.verdict(e)
	status := fissionv1.HTTPTriggerStatus{Methods: strings.Join(trigger.Spec.AllMethods(), ","), Claim: &e.claim}
	var news bool
	status.Conditions, news = verdict.Apply(trigger.Status.Conditions, trigger.Generation)
	if !news && e.recorded(trigger) {
		return nil
	}
	verdict.Warn = verdict.Warn && news
	return r.opts.Cluster.Report(ctx, trigger, status, verdict)
}

// recorded reports whether the trigger's status has the entry's claim.
func (e *entry) recorded(trigger *fissionv1.HTTPTrigger) bool {
	stored := trigger.Status.Claim
	return stored != nil && stored.Route == e.claim.Route && stored.Time.Equal(&e.claim.Time)
}

func (t *tenantRoutes) verdict(e *entry) kube.Verdict {
	if e.problem != (kube.Verdict{}) {
		return e.problem
	}
	if twin := t.tables.Load().own.Twin(e.route); twin != nil {
		return kube.Problem("Duplicate", fmt.Sprintf("The older trigger %q has the same host, path and method, and gets those requests; change or delete one.", twin.Name))
	}
	own := t.router.ownURL(e.route)
	if !e.shared {
		return kube.Verdict{Ready: true, Reason: "Routed", Message: "Served at " + own}
	}
	if lost, ok := t.router.claims.Lost(e.route); ok {
		return kube.Problem("RouteTaken", fmt.Sprintf("Another tenant has an older claim on %s %s%s. This trigger is still served at %s",
			lost.Method, lost.Host, lost.Path, own))
	}
	return kube.Verdict{Ready: true, Reason: "Routed", Message: fmt.Sprintf("Served at %s%s, and at %s", e.route.Host, e.route.Pattern, own)}
}
