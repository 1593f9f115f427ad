package versioning

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/deploytest"
	"github.com/tenon-faas/tenon/test/testenv"
)

var shop = tenant.Tenant{Name: "shop"}

// world has the function f, whose Package f-pkg holds the inline code "now".
type world struct {
	t        *testing.T
	api      *deploytest.API
	archives *recordingArchives
	store    *Store
	fn       *fissionv1.Function
	pkg      *fissionv1.Package
	env      *fissionv1.Environment
}

type recordingArchives struct {
	deploytest.Archives
	released []fissionv1.Blob
}

func (a *recordingArchives) Release(_ context.Context, archives []fissionv1.Blob) error {
	a.released = append(a.released, archives...)
	return nil
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: shop.Name, Name: name} }

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, api: deploytest.NewAPI(t), archives: &recordingArchives{},
		fn: &fissionv1.Function{ObjectMeta: named("f")}, pkg: &fissionv1.Package{ObjectMeta: named("f-pkg")},
		env: &fissionv1.Environment{ObjectMeta: named("env")},
	}
	w.store = &Store{Client: w.api, Archives: w.archives, Observers: deploytest.Observers{}}
	w.env.Generation = 1
	w.pkg.Spec.Environment.Name, w.pkg.Spec.Deployment.Literal = "env", []byte("now")
	w.fn.Spec.Environment.Name, w.fn.Spec.Package.PackageRef.Name = "env", "f-pkg"
	w.create(w.env, w.pkg, w.fn)
	return w
}

func (w *world) create(objects ...client.Object) {
	w.t.Helper()
	for _, obj := range objects {
		testenv.Must(w.t, w.api.Create(w.t.Context(), obj))
	}
}

// change reads an object again, and writes it as edit leaves it.
func (w *world) change(obj client.Object, edit func()) {
	w.t.Helper()
	testenv.Must(w.t, w.api.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj))
	edit()
	testenv.Must(w.t, w.api.Update(w.t.Context(), obj))
}

func (w *world) read() versions.Objects {
	w.t.Helper()
	o, err := w.store.Read(w.t.Context(), shop, "f")
	testenv.Must(w.t, err)
	return o
}

func (w *world) adopt() versions.Objects {
	w.t.Helper()
	o, err := w.store.Adopt(w.t.Context(), shop, w.read())
	testenv.Must(w.t, err)
	return o
}

func (w *world) put(text string) *fissionv1.Blob {
	id, sum, err := w.archives.PutWithin(w.t.Context(), blobs.Quota{}, readerOf([]byte(text)))
	testenv.Must(w.t, err)
	return &fissionv1.Blob{URL: blobs.URL(id), SHA256: sum}
}

// text returns a blob's content, or "nothing" for nil.
func (w *world) text(blob *fissionv1.Blob) string {
	w.t.Helper()
	if blob == nil {
		return "nothing"
	}
	id, _ := blobs.ID(blob.URL)
	content, err := w.archives.Open(w.t.Context(), id)
	testenv.Must(w.t, err)
	data, _ := io.ReadAll(content)
	return string(data)
}

// deploy creates a version as the console does, and publishes nothing.
func (w *world) deploy(code string) *fissionv1.FunctionVersion {
	w.t.Helper()
	draft := Draft{Snapshot: w.fn.Spec, Code: &fissionv1.VersionCode{Deployment: w.put(code)}, Environment: w.env}
	v, err := w.store.Create(w.t.Context(), w.read(), draft)
	testenv.Must(w.t, err)
	return v
}

func (w *world) publish(version string) {
	w.change(w.fn, func() { metav1.SetMetaDataAnnotation(&w.fn.ObjectMeta, tenonv1.VersionAnnotation, version) })
}

func (w *world) versionNames() string {
	var names []string
	for _, v := range w.read().Versions {
		names = append(names, strings.TrimPrefix(v.Name, "f-"))
	}
	return strings.Join(names, " ")
}

// production describes what a call of the function would run now: the code, the variables and the memory.
func (w *world) production() string {
	w.t.Helper()
	o := w.read()
	key, code := versions.Key{Function: "f"}, string(w.pkg.Spec.Deployment.Literal)
	if v := o.Published(); v != nil {
		key.Version, code = v.Name, w.text(v.Spec.Code.Deployment)
	}
	settings := o.SettingsOf(key)
	return fmt.Sprint(code, " ", variableNames(settings.Variables), " ", settings.Memory)
}

func variableNames(variables []fissionv1.Variable) (names []string) {
	for _, v := range variables {
		names = append(names, v.Name+"="+v.Value)
	}
	return names
}

func aliasTo(version string) *fissionv1.FunctionAlias {
	return &fissionv1.FunctionAlias{ObjectMeta: named("f-staging"), Spec: fissionv1.FunctionAliasSpec{FunctionName: "f", Version: version}}
}
