package codecache_test

import (
	"bytes"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheCodeOfVersions(t *testing.T) {
	archives, err := blobs.OpenDir(t.TempDir())
	testenv.Must(t, err)
	defer archives.Close()
	scheme := runtime.NewScheme()
	testenv.Must(t, fissionv1.AddToScheme(scheme))
	api, plans := fake.NewClientBuilder().WithScheme(scheme).Build(), tenant.NewPlans(plan.Builtin(0))
	fetcher := &codecache.Fetcher{Store: archives, Plans: plans, Scratch: t.TempDir()}
	cache, err := codecache.NewCache(codecache.Options{Dir: filepath.Join(t.TempDir(), "code"), Reader: api, Fetcher: fetcher})
	testenv.Must(t, err)
	zip := testenv.Zip(t, map[string]string{"a": "a", "b": "b"})
	// Each version has a copy of its own in storage.
	create := func(name string, uid types.UID, mark string) *fissionv1.FunctionVersion {
		id, sum, err := archives.Put(t.Context(), bytes.NewReader(zip))
		testenv.Must(t, err)
		v := &fissionv1.FunctionVersion{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: uid}}
		v.Spec.Code = &fissionv1.VersionCode{Deployment: &fissionv1.Blob{URL: blobs.URL(id) + mark, SHA256: sum}}
		testenv.Must(t, api.Create(t.Context(), v))
		return v
	}
	dirOf := func(namespace types.UID, v *fissionv1.FunctionVersion) (string, error) {
		owner := tenant.Tenant{Name: "shop", UID: namespace, Plan: plan.Standard}
		entry, err := cache.AcquireVersion(t.Context(), owner, codecache.VersionRef(v, unzip.Layout{FileName: "f"}), v)
		if err != nil {
			return "", err
		}
		defer cache.Release(entry)
		return entry.Dir, nil
	}

	first, second := create("f-v1", "1", ""), create("f-v2", "2", "")
	want, err := dirOf("old", first)
	testenv.Must(t, err)
	got, err := dirOf("old", second)
	testenv.Must(t, err)
	testenv.Equal(t, "the directory of a version with the same code", got, want)

	testenv.Must(t, errors.Join(api.Delete(t.Context(), first), api.Delete(t.Context(), second)))
	sent := create("f-v2", "3", "")
	for _, earlier := range []*fissionv1.FunctionVersion{first, second} {
		if _, err := dirOf("new", earlier); !errors.Is(err, codecache.ErrOutdated) {
			t.Errorf("a namespace that was made again got %v for the earlier one's %s", err, earlier.Name)
		}
	}

	testenv.Must(t, plans.Load([]byte("plans: {standard: {archives: {files: 1}}}")))
	_, err = dirOf("new", create("f-v3", "4", "#source=1"))
	testenv.Must(t, err)
	if _, err := dirOf("new", sent); err == nil || !strings.Contains(err.Error(), "limit of 1 files") {
		t.Errorf("code that Tenon did not build got %v, want the plan's limit", err)
	}
}
