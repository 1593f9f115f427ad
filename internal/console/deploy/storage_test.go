package deploy

import (
	"context"
	"net/http"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

// hundreds is a storage in which each archive has 100 bytes.
type hundreds struct {
	Archives
	used int64
}

func (h hundreds) Usage(_ context.Context, query blobs.UsageQuery) (blobs.Usage, error) {
	usage := blobs.Usage{Used: h.used, Sizes: map[string]int64{}}
	for _, id := range query.IDs {
		usage.Sizes[id] = 100
	}
	return usage, nil
}

// functionOf has a version for each letter, which names its archive. The last is published, and a stage has the one
// with the number staged.
func functionOf(archives string, staged int64) *Function {
	f := &Function{Function: &fissionv1.Function{ObjectMeta: objectMeta(shop, "f")}}
	for i, letter := range archives {
		v := &fissionv1.FunctionVersion{ObjectMeta: objectMeta(shop, fissionv1.VersionName("f", int64(i+1)))}
		blob := &fissionv1.Blob{URL: blobs.URL(strings.Repeat(string(letter), 26))}
		v.Spec = fissionv1.FunctionVersionSpec{FunctionName: "f", Sequence: int64(i + 1), Code: &fissionv1.VersionCode{Deployment: blob}}
		f.Versions = append(f.Versions, v)
		f.Annotations = map[string]string{tenonv1.VersionAnnotation: v.Name}
	}
	alias := &fissionv1.FunctionAlias{Spec: fissionv1.FunctionAliasSpec{FunctionName: "f", Version: fissionv1.VersionName("f", staged)}}
	f.Aliases = append(f.Aliases, alias)
	return f
}

func withStorageQuota(t *testing.T, w *Writer, used int64) {
	w.Archives = hundreds{Archives: w.Archives, used: used}
	testenv.Must(t, w.Plans.Load([]byte("plans: {standard: {quotas: {storage: 1000}}}")))
}

func TestAnUpdateEvictsNoMoreVersionsThanItNeeds(t *testing.T) {
	for _, tt := range []struct {
		name, archives     string
		used, size, staged int64
		build, preview     bool
		want               string
	}{
		{name: "it fits", archives: "abc", used: 900, size: 100},
		{name: "the oldest makes room", archives: "abc", used: 950, size: 100, want: "f-v1"},
		{name: "a later version keeps the oldest archive", archives: "abac", used: 950, size: 100, want: "f-v1f-v2"},
		{name: "a stage keeps its version", archives: "abc", used: 950, size: 100, staged: 1, want: "f-v2"},
		{name: "the replaced one goes last", archives: "abc", used: 1000, size: 300, want: "f-v1f-v2f-v3"},
		{name: "a preview replaces none", archives: "abc", used: 1000, size: 300, preview: true, want: "refused"},
		{name: "nothing goes in vain", archives: "abc", used: 1000, size: 301, want: "refused"},
		{name: "over a lowered limit, use does not grow", archives: "abc", used: 5000, size: 100, want: "f-v1"},
		{name: "a build needs room for its result", archives: "abc", used: 950, size: 10, build: true, want: "f-v1"},
		{name: "what serves during a build stays", archives: "abc", used: 1000, size: 300, build: true, want: "refused"},
	} {
		w, _ := newWriter(t)
		withStorageQuota(t, w, tt.used)
		u := upload{size: tt.size, build: tt.build, replaces: !tt.preview}
		q, evicts, err := w.fitInQuota(t.Context(), shop, functionOf(tt.archives, tt.staged), u)
		got := ""
		for _, v := range evicts {
			got += v.Name
		}
		if apierror.HasStatus(err, http.StatusForbidden) {
			got = "refused"
		} else if err != nil || q.Check(tt.used, tt.size) != nil {
			t.Errorf("%s: storage would refuse it under %+v: %v", tt.name, q, err)
		}
		testenv.Equal(t, tt.name, got, tt.want)
	}
}

func TestOnlyADeployThatSucceedsEvicts(t *testing.T) {
	w, _ := withFunction(t, "nodejs", Changes{})
	testenv.Must(t, replace(t, w))
	withStorageQuota(t, w, 1000)
	wantStatus(t, deployWith(t, w, "broken", Changes{}), http.StatusUnprocessableEntity, "oops")
	wantKept(t, w, "1 [2]")
	testenv.Must(t, deployWith(t, w, "newer", Changes{}))
	wantKept(t, w, "2 [3]")
}

func TestABuildWhoseResultDoesNotFitIsTriedOnceMore(t *testing.T) {
	w, _ := withFunction(t, "go", Changes{})
	_, err := w.Configure(t.Context(), shop, "f", Changes{Timeout: 5})
	testenv.Must(t, err)
	for range 2 {
		endBuild(t, w, replace(t, w), "storing: "+blobs.QuotaMessage)
	}
	wantStatus(t, replace(t, w), http.StatusUnprocessableEntity, blobs.QuotaMessage)
	wantKept(t, w, "[2]")
}
