package codecache_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/internal/store/codecache"
	"github.com/tenon-faas/tenon/internal/store/unzip"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onePackage answers every Get with a Package that has this deployment.
type onePackage struct {
	client.Reader
	deployment fissionv1.Archive
}

func (o *onePackage) Get(_ context.Context, _ client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	into.(*fissionv1.Package).Spec.Deployment = o.deployment
	return nil
}

func TestTheCacheGivesAStoredArchiveOnlyForItsSum(t *testing.T) {
	archives, err := blobs.OpenDir(t.TempDir())
	testenv.Must(t, err)
	defer archives.Close()
	id, sum, err := archives.Put(t.Context(), strings.NewReader("private"))
	testenv.Must(t, err)
	api := &onePackage{}
	fetcher := &codecache.Fetcher{Store: archives, Scratch: t.TempDir()}
	cache, err := codecache.NewCache(codecache.Options{Dir: filepath.Join(t.TempDir(), "code"), Reader: api, Fetcher: fetcher})
	testenv.Must(t, err)
	owners := fissionv1.Archive{URL: blobs.URL(id), Checksum: fissionv1.Checksum{Sum: strings.ToUpper(sum)}}
	read := func(uid types.UID, deployment fissionv1.Archive, digest string) string {
		api.deployment = deployment
		ref := codecache.Ref{Package: "p", Digest: digest, Layout: unzip.Layout{FileName: "f"}}
		entry, err := cache.Acquire(t.Context(), tenant.Tenant{Name: "t", UID: uid}, ref)
		if err != nil {
			return err.Error()
		}
		defer cache.Release(entry)
		content, err := os.ReadFile(filepath.Join(cache.Dir(), entry.Dir, "f"))
		testenv.Must(t, err)
		return string(content)
	}
	if got := read("owner", owners, owners.Digest()); got != "private" {
		t.Fatalf("the owner got %q", got)
	}
	for want, guess := range map[string]fissionv1.Archive{
		"needs its SHA-256": {URL: owners.URL},
		"checksum.sum":      {URL: "https://elsewhere.example/v1/archive?id=" + id + "#source=1"},
		"does not match":    {URL: owners.URL, Checksum: fissionv1.Checksum{Sum: strings.Repeat("0", 64)}},
		"own":               {URL: owners.URL, Literal: []byte("own")},
	} {
		for _, uid := range []types.UID{"owner", "stranger"} {
			if got := read(uid, guess, guess.Digest()); !strings.Contains(got, want) || strings.Contains(got, sum) {
				t.Errorf("with %+v the %s got %q, want %q", guess, uid, got, want)
			}
		}
		if got := read("stranger", guess, owners.Digest()); got != codecache.ErrOutdated.Error() {
			t.Errorf("with the owner's digest a stranger got %q", got)
		}
	}
}

// heldStore counts the reads of archives, and holds each until open is closed.
type heldStore struct {
	codecache.Store
	open  chan struct{}
	reads atomic.Int64
}

func (s *heldStore) Open(ctx context.Context, id string) (io.ReadCloser, error) {
	s.reads.Add(1)
	<-s.open
	return s.Store.Open(ctx, id)
}

func TestAHundredStartsFetchAndUnpackAPackageOnce(t *testing.T) {
	archives, err := blobs.OpenDir(t.TempDir())
	testenv.Must(t, err)
	defer archives.Close()
	id, sum, err := archives.Put(t.Context(), bytes.NewReader(testenv.Zip(t, map[string]string{"a": "code", "b": ""})))
	testenv.Must(t, err)
	api := &onePackage{deployment: fissionv1.Archive{URL: blobs.URL(id), Checksum: fissionv1.Checksum{Sum: sum}}}
	store := &heldStore{Store: archives, open: make(chan struct{})}
	fetcher := &codecache.Fetcher{Store: store, Scratch: t.TempDir()}
	cache, err := codecache.NewCache(codecache.Options{Dir: t.TempDir(), Reader: api, Fetcher: fetcher})
	testenv.Must(t, err)
	ref := codecache.Ref{Package: "p", Digest: api.deployment.Digest()}
	start := func() {
		entry, err := cache.Acquire(t.Context(), tenant.Tenant{Name: "t", UID: "1"}, ref)
		if err != nil {
			t.Error(err)
			return
		}
		defer cache.Release(entry)
		if content, err := os.ReadFile(filepath.Join(cache.Dir(), entry.Dir, "a")); string(content) != "code" {
			t.Errorf("a start found %q, %v", content, err)
		}
	}
	var begun, ended sync.WaitGroup
	for range 100 {
		begun.Add(1)
		ended.Go(func() {
			begun.Done()
			start()
		})
	}
	begun.Wait()
	close(store.open)
	ended.Wait()
	start() // after the last instance has ended
	unpacked, err := os.ReadDir(cache.Dir())
	testenv.Must(t, err)
	testenv.Equal(t, "the fetches", store.reads.Load(), 1)
	testenv.Equal(t, "the unpacked copies", len(unpacked), 1)
}

func TestABurstReadsStoredArchivesInTurn(t *testing.T) {
	archives, err := blobs.OpenDir(t.TempDir())
	testenv.Must(t, err)
	defer archives.Close()
	id, sum, err := archives.Put(t.Context(), strings.NewReader("code"))
	testenv.Must(t, err)
	api := &onePackage{deployment: fissionv1.Archive{URL: blobs.URL(id), Checksum: fissionv1.Checksum{Sum: sum}}}
	synctest.Test(t, func(t *testing.T) {
		store := &heldStore{Store: archives, open: make(chan struct{})}
		fetcher := &codecache.Fetcher{Store: store, Scratch: t.TempDir()}
		cache, err := codecache.NewCache(codecache.Options{Dir: t.TempDir(), Reader: api, Fetcher: fetcher})
		testenv.Must(t, err)
		var ended sync.WaitGroup
		start := func(owner, name string) {
			ended.Go(func() {
				ref := codecache.Ref{Package: name, Digest: api.deployment.Digest(), Layout: unzip.Layout{FileName: "f"}}
				if _, err := cache.Acquire(t.Context(), tenant.Tenant{Name: owner, UID: types.UID(owner)}, ref); err != nil {
					t.Error(err)
				}
			})
		}
		for i := range 20 {
			start("greedy", strconv.Itoa(i))
		}
		synctest.Wait()
		testenv.Equal(t, "one tenant's reads", store.reads.Load(), 4)
		for i := range 20 {
			start(strconv.Itoa(i), "p")
		}
		synctest.Wait()
		testenv.Equal(t, "all reads", store.reads.Load(), 16)
		close(store.open)
		ended.Wait()
		testenv.Equal(t, "the reads in the end", store.reads.Load(), 40)
	})
}

func TestArchivesAreHeldToThePlanUnlessTenonBuiltThem(t *testing.T) {
	archives, err := blobs.OpenDir(t.TempDir())
	testenv.Must(t, err)
	defer archives.Close()
	api, plans := &onePackage{}, tenant.NewPlans(plan.Builtin(0))
	fetcher := &codecache.Fetcher{Store: archives, Plans: plans, Scratch: t.TempDir()}
	cache, err := codecache.NewCache(codecache.Options{Dir: filepath.Join(t.TempDir(), "code"), Reader: api, Fetcher: fetcher})
	testenv.Must(t, err)
	stored := func(content []byte, mark string) fissionv1.Archive {
		id, sum, err := archives.Put(t.Context(), bytes.NewReader(content))
		testenv.Must(t, err)
		return fissionv1.Archive{URL: blobs.URL(id) + mark, Checksum: fissionv1.Checksum{Sum: sum}}
	}
	zip := testenv.Zip(t, map[string]string{"a": strings.Repeat("a", 3000), "b": "b"})
	for _, tt := range []struct {
		limit      string
		deployment fissionv1.Archive
		want       string
	}{
		{"files: 2", fissionv1.Archive{Literal: zip}, ""},
		{"files: 1", fissionv1.Archive{Literal: zip}, "limit of 1 files"}, // though it is in the cache
		{"unpackedSize: 2Ki", stored(zip, ""), "limit of 2048 bytes"},
		{"size: 100", stored(zip, ""), "limit of 100 bytes"},
		{"size: 100", stored(zip, "#source=1"), ""},
		{"size: 100", fissionv1.Archive{Literal: zip, URL: stored(zip, "#source=1").URL}, "limit of 100 bytes"},
		{"size: 100", stored(make([]byte, unzip.MaxText), ""), ""},
		{"size: 100", stored(make([]byte, 2*unzip.MaxText), ""), "limit of 100 bytes"},
	} {
		testenv.Must(t, plans.Load([]byte("plans: {standard: {archives: {"+tt.limit+"}}}")))
		api.deployment = tt.deployment
		ref := codecache.Ref{Package: "p", Digest: tt.deployment.Digest(), Layout: unzip.Layout{FileName: "f"}}
		entry, err := cache.Acquire(t.Context(), tenant.Tenant{Name: "t", UID: "1", Plan: plan.Standard}, ref)
		if err == nil {
			cache.Release(entry)
		}
		if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%s, %s: got %v, want %q", tt.limit, tt.deployment.URL, err, tt.want)
		}
	}
}

func TestAURLAndItsRedirectsMeetTheTenantsRules(t *testing.T) {
	forbidden := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was fetched", r.URL) }))
	defer forbidden.Close()
	t.Setenv("HTTP_PROXY", forbidden.URL)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch to := r.FormValue("to"); {
		case to != "":
			http.Redirect(w, r, to, http.StatusFound)
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case r.URL.Path == "/huge":
			w.Header().Set("Content-Length", "1000000000")
		case r.URL.Path == "/code":
			_, _ = io.WriteString(w, "downloaded")
		default:
			http.NotFound(w, r)
		}
	}))
	defer site.Close()
	owner, policies := tenant.Tenant{Name: "t", UID: "1", Plan: plan.Standard}, egress.NewPolicies(tenant.NewPlans(plan.Builtin(0)))
	testenv.Must(t, policies.Add(t.Context(), owner))
	// The site stands for the internet. Any other address meets the real rules.
	fetcher := &codecache.Fetcher{Scratch: t.TempDir(), Dialer: func(t tenant.Tenant) egress.Dial {
		return func(ctx context.Context, network, address string) (net.Conn, error) {
			if address == "site.test:80" {
				return new(net.Dialer).DialContext(ctx, network, site.Listener.Addr().String())
			}
			return policies.Dialer(t)(ctx, network, address)
		}
	}}
	for url, want := range map[string]string{
		"http://site.test/?to=/code":            "downloaded",
		forbidden.URL + "/?signed":              "not allowed",
		"http://site.test/?to=" + forbidden.URL: "not allowed",
		"http://site.test/?to=file:///none":     "unsupported protocol",
		"http://site.test/loop?signed":          "redirects",
		"http://site.test/huge":                 "over the limit",
		"http://site.test/none?signed":          "404",
	} {
		err := fetcher.Read(t.Context(), owner, &fissionv1.Archive{URL: url}, func(content *io.SectionReader) error {
			text, _ := io.ReadAll(content)
			return errors.New(string(text))
		})
		if !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "signed") {
			t.Errorf("%s gave %v, want %q", url, err, want)
		}
	}
}
