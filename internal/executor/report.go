package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
)

const reasonBuilding = "Building"

// queueReport has a function's status written. With settle, that waits for
// objects that may be on their way.
func (t *tenantState) queueReport(name string, settle bool) {
	key := types.NamespacedName{Namespace: t.tenant.Name, Name: name}
	if settle {
		t.reports.AddAfter(key, kube.SettleTime)
	} else {
		t.reports.Add(key)
	}
}

func (e *Executor) report(ctx context.Context, key types.NamespacedName) error {
	t := e.tenants.Get(key.Namespace)
	if t == nil {
		return nil
	}
	f := t.function(key.Name)
	if f == nil {
		return nil
	}
	r := f.assess()
	if r.news && r.status.Revision != r.fn.Status.Revision && f.orphanMayServe() {
		r.hold = max(r.hold, orphanPeriod)
	}
	if r.news && r.hold > 0 {
		e.reports.AddAfter(key, r.hold)
	} else if r.news {
		// Not r.status itself, which would leave out an empty revision and so keep the old one.
		status := map[string]any{"revision": r.status.Revision, "conditions": r.status.Conditions}
		// A cached Function that lacks the last status would let a write through that hold is there to prevent.
		if err := e.opts.Cluster.ReportIfUnchanged(ctx, r.fn, status, r.verdict); err != nil {
			return err
		}
	}
	if r.caps != "" {
		e.opts.Cluster.Warn(r.fn, "CappedByPlan", r.caps)
		f.mu.Lock()
		defer f.mu.Unlock()
		f.toldCaps = r.caps
	}
	return nil
}

// assessment is the status that a Function should have.
type assessment struct {
	fn      *fissionv1.Function
	verdict kube.Verdict
	status  fissionv1.FunctionStatus
	// news is whether it has another.
	news bool
	// hold is how long that must not be written yet.
	hold time.Duration
	// caps is what its plan overrules, if its owner has not been told.
	caps string
}

func (f *function) assess() assessment {
	f.mu.Lock()
	defer f.mu.Unlock()
	fn := f.spec.fn
	a := assessment{fn: fn, verdict: f.verdict()}
	a.status.Revision = f.spec.revision
	a.status.Conditions, a.news = a.verdict.Apply(fn.Status.Conditions, fn.Generation)
	if fn.Status.Revision != f.spec.revision {
		a.news, a.hold = f.fencing == 0, f.spec.hold()
	}
	a.news = a.news && !f.spec.settling
	if f.spec.caps != f.toldCaps {
		a.caps, f.toldCaps = f.spec.caps, ""
	}
	return a
}

// hold returns what is left of [fissionv1.PinPatience], if only the package has changed, and not by a build.
func (s *spec) hold() time.Duration {
	pinned := s.fn.Spec.Package.PackageRef.ResourceVersion
	last := meta.FindStatusCondition(s.fn.Status.Conditions, fissionv1.ConditionReady)
	if s.pkg == nil || pinned == "" || pinned == s.pkg.ResourceVersion || s.blocked != nil ||
		last == nil || last.ObservedGeneration != s.fn.Generation || last.Reason == reasonBuilding {
		return 0
	}
	return fissionv1.PinPatience - time.Since(s.madeAt)
}

func (f *function) verdict() kube.Verdict {
	s := f.spec
	switch {
	case s.blocked != nil:
		return kube.Problem(s.blocked.Reason, s.blocked.Error())
	case s.building:
		return kube.Verdict{Reason: reasonBuilding, Message: fmt.Sprintf("The Package %q is being built. Calls wait for it.", s.pkg.Name)}
	case f.current != nil && f.current.delay != nil:
		return kube.Problem(f.current.delay.Reason, f.current.delay.Error())
	case f.current != nil && f.current.failure != nil:
		if known, ok := errors.AsType[*lease.Error](f.current.failure); ok {
			return kube.Problem(known.Reason, known.Error())
		}
		return kube.Problem("NotStarted", f.current.failure.Error())
	case s.pkg != nil && s.pkg.BuildState() == fissionv1.BuildFailed:
		return kube.Verdict{Ready: true, Reason: "EarlierBuild", Message: fmt.Sprintf("The last build of the Package %q failed, so the one before runs.", s.pkg.Name)}
	}
	return kube.Verdict{Ready: true, Reason: "Deployed", Message: "Calls reach this revision."}
}
