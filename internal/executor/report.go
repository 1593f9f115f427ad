package executor

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/kube"
)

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
	if r.news {
		// Not r.status itself, which would leave out an empty revision and so keep the old one.
		status := map[string]any{"revision": r.status.Revision, "conditions": r.status.Conditions}
		if err := e.opts.Cluster.Report(ctx, r.fn, status, r.verdict); err != nil {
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
		a.news = f.fencing == 0
	}
	a.news = a.news && !f.spec.settling
	if f.spec.caps != f.toldCaps {
		a.caps, f.toldCaps = f.spec.caps, ""
	}
	return a
}

func (f *function) verdict() kube.Verdict {
	s := f.spec
	switch {
	case s.blocked != nil:
		return kube.Problem(s.blocked.Reason, s.blocked.Error())
	case s.building:
		return kube.Verdict{Reason: "Building", Message: fmt.Sprintf("The Package %q is being built. Calls wait for it.", s.pkg.Name)}
	case f.current != nil && f.current.delay != nil:
		return kube.Problem(f.current.delay.Reason, f.current.delay.Error())
	case f.current != nil && f.current.failure != nil:
		if known, ok := errors.AsType[*Error](f.current.failure); ok {
			return kube.Problem(known.Reason, known.Error())
		}
		return kube.Problem("NotStarted", f.current.failure.Error())
	case s.pkg != nil && s.pkg.BuildState() == fissionv1.BuildFailed:
		return kube.Verdict{Ready: true, Reason: "EarlierBuild", Message: fmt.Sprintf("The last build of the Package %q failed, so the one before runs.", s.pkg.Name)}
	}
	return kube.Verdict{Ready: true, Reason: "Deployed", Message: "Calls reach this revision."}
}
