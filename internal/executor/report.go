package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/lease"
)

const (
	reasonBuilding = "Building"
	// orphanPeriod is how often a report that waits for the function's orphans checks them again.
	orphanPeriod = 250 * time.Millisecond
)

// queueReport has a Function's status written in the background.
func (t *tenantState) queueReport(name string) {
	t.reports.Add(types.NamespacedName{Namespace: t.name, Name: name})
}

// queueReportAfterSettling is queueReport after a pause, in which an object that is missing may still arrive.
func (t *tenantState) queueReportAfterSettling(name string) {
	t.reports.AddAfter(types.NamespacedName{Namespace: t.name, Name: name}, kube.SettleTime)
}

func (t *tenantState) reportIfChangedLocked(f *function) {
	switch want := f.desiredStatus(); {
	case !want.changed && want.caps == "":
	case !want.verdict.Ready || !t.synced:
		t.queueReportAfterSettling(f.key.Function)
	default:
		t.queueReport(f.key.Function)
	}
}

// report writes a Function's status if that has changed, and leaves an Event if its plan overrules its settings. Both
// describe production's key.
func (e *Executor) report(ctx context.Context, key types.NamespacedName) error {
	t := e.tenants.Get(key.Namespace)
	if t == nil {
		return nil
	}
	all := t.family(key.Name)
	if all == nil {
		return nil
	}
	f := all.production()
	want := f.desiredStatus()
	if want.changed && want.status.Revision != want.fn.Status.Revision && f.orphanMayServe() {
		want.delay = max(want.delay, orphanPeriod)
	}
	if want.changed && want.delay > 0 {
		e.reports.AddAfter(key, want.delay)
	} else if want.changed {
		// A map, because the JSON of want.status would omit an empty revision, and so the patch would keep the old one.
		status := map[string]any{"revision": want.status.Revision, "conditions": want.status.Conditions}
		// The delay was worked out from the cached Function. If that lacks the last status, the write must fail.
		if err := e.opts.Cluster.ReportIfUnchanged(ctx, want.fn, status, want.verdict); err != nil {
			return err
		}
	}
	if want.caps != "" {
		e.opts.Cluster.Warn(want.fn, "CappedByPlan", want.caps)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.reportedCaps = want.caps
	}
	return nil
}

// desiredStatus is the status that a Function should have.
type desiredStatus struct {
	fn      *fissionv1.Function
	verdict kube.Verdict
	status  fissionv1.FunctionStatus
	// changed is set if fn has another status, and this one is known to be true.
	changed bool
	// delay is how long the write must still wait.
	delay time.Duration
	// caps says what the plan overrules, if the function's owner has not been told yet.
	caps string
}

func (f *function) desiredStatus() desiredStatus {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn := f.spec.written
	want := desiredStatus{fn: fn, verdict: f.verdictLocked()}
	want.status.Revision = f.spec.revision
	want.status.Conditions, want.changed = want.verdict.Apply(fn.Status.Conditions, fn.Generation)
	if fn.Status.Revision != f.spec.revision {
		want.changed = f.closing == 0
		want.delay = f.spec.pinDelay()
	}
	if f.spec.settling {
		want.changed = false
	}
	if f.spec.caps != f.reportedCaps {
		want.caps = f.spec.caps
		f.reportedCaps = ""
	}
	return want
}

// pinDelay returns how long the status must stay unwritten if only the Package has changed, and not by a build. The
// client that updated the Package goes on to pin its new version in the Function, which it has read before. A write of
// the status in between would make that update fail with a conflict.
func (s *spec) pinDelay() time.Duration {
	pinned := s.fn.Spec.Package.PackageRef.ResourceVersion
	last := meta.FindStatusCondition(s.fn.Status.Conditions, fissionv1.ConditionReady)
	if s.pkg == nil || s.version != nil || pinned == "" || pinned == s.pkg.ResourceVersion || s.blocked != nil ||
		last == nil || last.ObservedGeneration != s.fn.Generation || last.Reason == reasonBuilding {
		return 0
	}
	return fissionv1.PinPatience - time.Since(s.madeAt)
}

// verdictLocked returns the Function's Ready condition.
func (f *function) verdictLocked() kube.Verdict {
	s, r := f.spec, f.current
	switch {
	case s.blocked != nil:
		return kube.Problem(s.blocked.Reason, s.blocked.Error())
	case s.building:
		message := fmt.Sprintf("The Package %q is being built. Calls wait for it.", s.pkg.Name)
		return kube.Verdict{Reason: reasonBuilding, Message: message}
	case r != nil && r.delay != nil:
		return kube.Problem(r.delay.Reason, r.delay.Error())
	case r != nil && r.failure != nil:
		if known, ok := errors.AsType[*lease.Error](r.failure); ok {
			return kube.Problem(known.Reason, known.Error())
		}
		return kube.Problem(ReasonNotStarted, r.failure.Error())
	case s.pkg != nil && s.pkg.BuildState() == fissionv1.BuildFailed:
		message := fmt.Sprintf("The last build of the Package %q failed, so the one before runs.", s.pkg.Name)
		return kube.Verdict{Ready: true, Reason: "EarlierBuild", Message: message}
	}
	return kube.Verdict{Ready: true, Reason: "Deployed", Message: "Calls reach this revision."}
}
