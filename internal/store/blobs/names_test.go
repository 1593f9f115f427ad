package blobs

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestVersionsAndUnmigratedRevisionsNameArchives(t *testing.T) {
	source, built, earlier := strings.Repeat("a", 26), strings.Repeat("b", 26), strings.Repeat("c", 26)
	v := &fissionv1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "f-v1"}}
	v.Spec.Code = &fissionv1.VersionCode{
		Source: &fissionv1.Blob{URL: URL(source)}, Deployment: &fissionv1.Blob{URL: URL(built) + "#source=1"},
	}
	settings := &tenonv1.FunctionSettings{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "g"}}
	settings.Spec.Revisions = []tenonv1.Revision{{Deployment: &fissionv1.Blob{URL: URL(earlier)}}}
	scheme := runtime.NewScheme()
	testenv.Must(t, fissionv1.AddToScheme(scheme))
	testenv.Must(t, tenonv1.AddToScheme(scheme))

	got, err := ClusterNames{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(v, settings).Build()}.Current(t.Context())
	testenv.Must(t, err)
	testenv.Equal(t, "what a sweep keeps", got, map[string]bool{source: true, built: true, earlier: true})
	testenv.Equal(t, "what the version is charged for", namedByVersion(v), []string{source, built})
}
