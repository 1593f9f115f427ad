package executor

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/test/testenv"
)

// A client has read the Function and updated its Package. The watch of packages shows that before
// the watch of functions shows the status that the client has read.
func TestAFunctionIsLeftUnwrittenWhileItsWatchIsBehind(t *testing.T) {
	scheme := runtime.NewScheme()
	testenv.Must(t, fissionv1.AddToScheme(scheme))
	cached := &fissionv1.Function{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "f"}}
	cached.Spec.Package.PackageRef.ResourceVersion = "1"
	api := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(cached).Build()
	testenv.Must(t, api.Create(t.Context(), cached))
	read := cached.DeepCopy()
	read.Status.Revision = "first"
	testenv.Must(t, api.Status().Update(t.Context(), read))

	e := &Executor{opts: Options{Cluster: &kube.Cluster{Client: api}}}
	state, pkg := &tenantState{Executor: e}, &fissionv1.Package{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "2"}}
	building := &spec{inputs: inputs{fn: cached, pkg: pkg}, building: true}
	state.functions = map[string]*function{"f": {tenant: state, spec: building}}
	e.tenants.Put("shop", state)
	if err := e.report(t.Context(), client.ObjectKeyFromObject(cached)); !apierrors.IsConflict(err) {
		t.Errorf("the report gave %v, want a conflict, so that it is tried again", err)
	}
	if err := api.Update(t.Context(), read); err != nil {
		t.Errorf("the client's update gave %v", err)
	}
}
