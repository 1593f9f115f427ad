package executor

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

// A client has read the Function and updated its Package. The watch of Packages shows that update before the watch of
// Functions shows the status that the client has read.
func TestAFunctionIsLeftUnwrittenWhileItsWatchIsBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx := w.t.Context()
		cached := functionNamed("f")
		cached.Namespace = "lagging" // which is no tenant, so that nothing syncs the function below
		cached.Spec.Package.PackageRef.ResourceVersion = "1"
		w.create(cached)
		read := cached.DeepCopy()
		read.Status.Revision = "first"
		testenv.Must(w.t, w.api.Status().Update(ctx, read))
		w.sleep(0)

		pkg := packageNamed("f")
		pkg.ResourceVersion = "2"
		state := &tenantState{Executor: w.Executor, closed: true}
		building := &spec{inputs: inputs{written: cached, pkg: pkg}, fn: cached, building: true}
		state.families = map[string]family{"f": {{tenant: state, spec: building}}}
		w.tenants.Put("lagging", state)
		defer w.tenants.Take("lagging")
		if err := w.report(ctx, client.ObjectKeyFromObject(cached)); !apierrors.IsConflict(err) {
			w.t.Errorf("the report gave %v, want a conflict, so that it is tried again", err)
		}
		if err := w.api.Update(ctx, read); err != nil {
			w.t.Errorf("the client's update gave %v", err)
		}
	})
}

func TestTheStatusWaitsForAClientToPinTheNewPackage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.deploy("f", func(s *fissionv1.FunctionSpec) { s.Package.PackageRef.ResourceVersion = "1" })
		_, first := w.status("f")
		w.setCode("second")
		_, revision := w.status("f")
		equal(w, "the revision just after the Package changed", revision, first)
		w.sleep(fissionv1.PinPatience)
		_, revision = w.status("f")
		equal(w, "the revision if no client pins it", revision, w.call("f").payload.Revision)
		equal(w, "the revision is unchanged", revision == first, false)
	})
}

func TestCallsWaitForABuild(t *testing.T) {
	inWorld(t, func(w *world) {
		pkg := packageNamed("f")
		pkg.Spec.Source, pkg.Spec.Deployment = pkg.Spec.Deployment, fissionv1.Archive{}
		w.create(pkg, functionNamed("f"))
		c := w.begin("f")
		w.wantStatus("f", reasonBuilding)
		equal(w, "the call waits", c.waiting(), true)
		editObject(w, pkg, func(pkg *fissionv1.Package) {
			pkg.Status.BuildStatus, pkg.Status.BuildLog = fissionv1.BuildFailed, "syntax error"
		})
		c.wantRefused(nil, "did not build:\nsyntax error")
		w.wantStatus("f", "BuildFailed")
	})
}
