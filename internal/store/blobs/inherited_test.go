package blobs_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	uuid   = "0a1b2c3d-0000-4000-8000-000000000000"
	oldURL = "http://storagesvc.fission/v1/archive?id=%2Ffission%2Ffission-functions%2F" + uuid
)

func sumOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestFissionsURLs(t *testing.T) {
	for url, want := range map[string]string{
		oldURL: "/fission/fission-functions/" + uuid + " ",
		"http://storagesvc.faas.svc/v1/archive?id=code%2F" + uuid:       "code/" + uuid + " ",
		"https://my.bucket.s3.amazonaws.com/code/" + uuid:               "code/" + uuid + " my.bucket",
		"https://bucket.s3.amazonaws.com/" + uuid + "?Signature=x":      "",
		"https://example.com/" + uuid:                                   "",
		"http://storagesvc.fission/v1/archive?id=/etc/hostname":         "",
		"http://storagesvc.fission/v1/archive?id=/fission/../x/" + uuid: "",
		blobs.URL("abcdefghijklmnopqrstuvwxyz"):                         "",
	} {
		if id, bucket, ok := blobs.FissionID(url); ok != (want != "") || ok && id+" "+bucket != want {
			t.Errorf("%s has the id %q in %q, %t", url, id, bucket, ok)
		}
	}
}

func TestNoURLLeadsToAnotherNamespacesCopy(t *testing.T) {
	own, _ := blobs.InheritedID("acme", oldURL)
	for _, url := range []string{oldURL, blobs.URL(own), blobs.URL(own + "/" + uuid)} {
		if id, ok := blobs.IDIn("other", url); ok && id == own {
			t.Errorf("%s leads to it", url)
		}
	}
	if !blobs.ValidIn("acme", own) || blobs.ValidIn("other", own) || blobs.ValidIn("me", strings.Replace(own, "acme", "ac-me", 1)) {
		t.Error("the id is not valid in just its namespace")
	}
}

func TestRestoreKeepsTheIDAndReplacesNothing(t *testing.T) {
	archives, metrics := openArchives(t), prometheus.NewRegistry()
	archives.Measure(metrics)
	server := httptest.NewServer(newStore(archives, newObjects(), week))
	defer server.Close()
	remote, ctx := blobs.Remote{URL: server.URL}, t.Context()
	id, _ := blobs.InheritedID("acme", oldURL)
	restore := func(id, sum, content string) error { return remote.Restore(ctx, id, sum, strings.NewReader(content)) }

	if restore(id, sumOf("code"), "cod") == nil || restore("../../VERSION", sumOf("code"), "code") == nil {
		t.Error("a damaged archive, or one with no id, was stored")
	}
	if _, err := remote.Sum(ctx, id); !errors.Is(err, blobs.ErrNotFound) {
		t.Errorf("after that, its sum is %v", err)
	}
	testenv.Must(t, errors.Join(restore(id, sumOf("code"), "code"), restore(id, sumOf("code"), "code")))
	if err := restore(id, sumOf("other"), "other"); !errors.Is(err, blobs.ErrDiffers) {
		t.Errorf("other content: %v", err)
	}
	for _, id := range []string{id, "/fission/fission-functions/" + uuid} { // as Fission's CLI asks
		content, err := remote.Open(ctx, id)
		testenv.Must(t, err)
		got, err := blobs.Copy(io.Discard, content)
		told, _ := remote.Sum(ctx, id)
		testenv.Must(t, errors.Join(err, content.Close()))
		if got != sumOf("code") || told != got {
			t.Errorf("%s has the sum %s, and storage says %s", id, got, told)
		}
	}

	measured := func(count, size float64) {
		t.Helper()
		families, err := metrics.Gather()
		testenv.Must(t, err)
		bytes, archives := families[0].Metric[0].Gauge.GetValue(), families[1].Metric[0].Gauge.GetValue()
		if archives != count || bytes != size {
			t.Errorf("the gauges say %v archives and %v bytes, want %v and %v", archives, bytes, count, size)
		}
	}
	uploaded, err := remote.Upload(ctx, io.NewSectionReader(strings.NewReader("uploaded"), 0, 8))
	testenv.Must(t, err)
	measured(2, 12)
	_, err = archives.List(ctx)
	testenv.Must(t, errors.Join(err, archives.Delete(ctx, uploaded)))
	measured(1, 4)
}

func TestRestoreTakesBackARelease(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		blob := put(t, w.archives, "code")
		w.change(func() { w.away = true }) // so that the release waits
		w.start(t)
		testenv.Must(t, w.store.Release(t.Context(), []fissionv1.Blob{blob}))
		testenv.Must(t, w.store.Restore(t.Context(), idOf(blob), blob.SHA256, strings.NewReader("code")))
		w.change(func() { w.away = false })
		w.after(t, day, blob)
	})
}
