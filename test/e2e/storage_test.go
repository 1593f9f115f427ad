package e2e

import (
	"archive/zip"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

func (s *server) storageURL() string { return s.env["FISSION_STORAGESVC_URL"] + blobs.Path }

// storageSend streams a zip of a function that answers with the size of its file "padding".
func (s *server) storageSend(t *testing.T, padding int64) (_ answer, sum string) {
	r, w := io.Pipe()
	defer r.Close()
	form := multipart.NewWriter(w)
	hash := sha256.New()
	written := make(chan struct{})
	go func() {
		defer close(written)
		part, err := form.CreateFormFile("uploadfile", "code.zip")
		if err == nil {
			err = storageZip(io.MultiWriter(part, hash), padding)
		}
		w.CloseWithError(errors.Join(err, form.Close()))
	}()
	got := fetch(t.Context(), "POST", s.storageURL(), r, "Content-Type", form.FormDataContentType(), "X-File-Size", fmt.Sprint(padding))
	<-written
	return got, fmt.Sprintf("%x", hash.Sum(nil))
}

func storageZip(to io.Writer, padding int64) error {
	zipper := zip.NewWriter(to)
	index, err := zipper.Create("index.js")
	if err != nil {
		return err
	}
	_, _ = io.WriteString(index,
		`module.exports = async () => ({ status: 200, body: "" + require("fs").statSync(__dirname + "/padding").size });`)
	file, err := zipper.CreateHeader(&zip.FileHeader{Name: "padding", Method: zip.Store})
	if err == nil {
		_, err = io.CopyN(file, rand.Reader, padding)
	}
	return errors.Join(err, zipper.Close())
}

func (s *server) storageUpload(t *testing.T, padding int64) fissionv1.Blob {
	t.Helper()
	var stored struct{ ID string }
	got, sum := s.storageSend(t, padding)
	got.want(t, 200).decode(t, &stored)
	return fissionv1.Blob{URL: blobs.URL(stored.ID), SHA256: sum}
}

func (s *server) storageHas(t *testing.T, blob fissionv1.Blob, status int) error {
	id, _ := blobs.ID(blob.URL)
	return fetch(t.Context(), "HEAD", s.storageURL()+"?id="+id, nil).is(status)
}

func storageArchive(blob fissionv1.Blob) fissionv1.Archive {
	return fissionv1.Archive{Type: "url", URL: blob.URL, Checksum: fissionv1.Checksum{Type: "sha256", Sum: blob.SHA256}}
}

func (ns *testNamespace) storagePackage(name string, source fissionv1.Blob) *fissionv1.Package {
	pkg := &fissionv1.Package{ObjectMeta: ns.meta(name)}
	pkg.Spec.Environment.Name = node
	pkg.Spec.Source = storageArchive(source)
	ns.create(pkg)
	return pkg
}

func (ns *testNamespace) storageRun(name string, deployment fissionv1.Blob, padding int) {
	ns.t.Helper()
	objects := ns.objects(function{name: name})
	objects[1].(*fissionv1.Package).Spec.Deployment = storageArchive(deployment)
	ns.create(objects...)
	ns.await("/"+name, 200, fmt.Sprint(padding))
}

func TestArchivesInS3LastWhileTheyAreNamed(t *testing.T) {
	t.Parallel()
	s3 := testenv.StartS3(t)
	s := (&server{flags: []string{"--archive-bucket", s3.URL}, environ: s3.Environ}).start(t)
	running := s.storageUpload(t, 1234)
	unlabelled := s.storageUpload(t, 0)
	revision := s.storageUpload(t, 0)
	undecodable := s.storageUpload(t, 0)
	unnamed := s.storageUpload(t, 0)
	s.tenant(t).storageRun("f", running, 1234)

	ns := s.namespace(t, unique("plain"))
	for i := range 60 { // so that the others are on a later page
		ns.storagePackage(fmt.Sprint("a", i), running)
	}
	pkg, odd := ns.storagePackage("unlabelled", unlabelled), ns.storagePackage("odd", undecodable)
	ns.patch(odd, `{"status":{"lastUpdateTimestamp":"2026-01-01t00:00:00z"}}`)
	equal(t, "the odd Package can be decoded", odd.Readable(), false)
	ns.create(&tenonv1.FunctionSettings{
		ObjectMeta: ns.meta("f"), Spec: tenonv1.FunctionSettingsSpec{Revisions: []tenonv1.Revision{{Deployment: &revision}}},
	})

	s.flags = append(s.flags, "--archive-retention", "1s")
	s.crash(t)
	testenv.Eventually(t, func() error { return s.storageHas(t, unnamed, 404) })
	testenv.Must(t, s.storageHas(t, unlabelled, 200))
	ns.delete(pkg)
	testenv.Eventually(t, func() error { return s.storageHas(t, unlabelled, 404) })
	testenv.Must(t, cmp.Or(s.storageHas(t, running, 200), s.storageHas(t, revision, 200), s.storageHas(t, undecodable, 200)))
}

func TestABucketThatRefusesStopsTheStart(t *testing.T) {
	t.Parallel()
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer bucket.Close()
	s := &server{
		flags:   []string{"--archive-bucket", "s3://code?region=us-east-1&use_path_style=true&endpoint=" + bucket.URL},
		environ: testenv.S3Environ("wrong"),
	}
	contains(t, s.startFails(t), "the bucket code refuses", "--archive-bucket", "AWS_SECRET_ACCESS_KEY")
}

// The server's total allocations during the test are an upper bound on the memory that it holds at once.
func TestALargeArchiveRunsWithFlatMemory(t *testing.T) {
	t.Parallel()
	const allocated, size = "go_memstats_alloc_bytes_total", 300 << 20
	s := startPlain(t)
	ns := s.tenant(t)
	before := s.metric(t, allocated)
	ns.storageRun("large", s.storageUpload(t, size), size)
	mib := int(s.metric(t, allocated)-before) >> 20
	t.Logf("300 MiB took %d MiB of allocations", mib)
	if mib > 100 {
		t.Error("that is too much")
	}
}

func TestStoredArchives(t *testing.T) {
	t.Parallel()
	ns := sharedPlain(t).tenant(t)
	storage := ns.srv.env["FISSION_STORAGESVC_URL"] + "/v1/archive"
	padding := make([]byte, 1<<20) // too much for a literal
	_, _ = rand.Read(padding)
	archive := testenv.Zip(t, files{"index.js": says("stored"), "padding": string(padding)})
	var form bytes.Buffer
	parts := multipart.NewWriter(&form)
	part, _ := parts.CreateFormFile("uploadfile", "code.zip")
	_, _ = part.Write(archive)
	testenv.Must(t, parts.Close())
	var stored struct{ ID string }
	fetch(t.Context(), "POST", storage, &form, "Content-Type", parts.FormDataContentType(),
		"X-File-Size", fmt.Sprint(len(archive))).decode(t, &stored)

	one := storage + "?id=" + stored.ID
	equal(t, "storage type", fetch(t.Context(), "HEAD", one, nil).want(t, 200).header.Get("X-Fission-Storagetype"), "local")
	equal(t, "the download is the upload", fetch(t.Context(), "GET", one, nil).want(t, 200).body == string(archive), true)
	fetch(t.Context(), "GET", storage, nil).want(t, 200, stored.ID)
	fetch(t.Context(), "GET", storage+"?id=../../admin-token", nil).want(t, 404)
	fetch(t.Context(), "POST", storage, nil).want(t, 400, "uploadfile")
	fetch(t.Context(), "GET", "http://"+storage[strings.IndexByte(storage, '@')+1:],
		nil, "Authorization", "Bearer "+ns.token()).want(t, 401)

	local := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("Tenon fetched an archive from the loopback address")
	}))
	defer local.Close()
	sum := fmt.Sprintf("%x", sha256.Sum256(archive))
	url := "http://storagesvc.fission/v1/archive?id=" + stored.ID
	for i, tt := range []struct {
		url, sum string
		status   int
		want     string
	}{
		{url, sum, 200, "stored"},
		{url, "", 500, "needs its SHA-256"},
		{url, strings.Repeat("0", 64), 500, "does not match"},
		{local.URL + "/code.zip", "", 500, "not allowed"},
		{"file:///etc/passwd", "", 500, "must be an http or https URL"},
	} {
		name := fmt.Sprint("f", i)
		objects := ns.objects(function{name: name})
		objects[1].(*fissionv1.Package).Spec.Deployment = fissionv1.Archive{
			Type: "url", URL: tt.url, Checksum: fissionv1.Checksum{Sum: tt.sum},
		}
		ns.create(objects...)
		ns.await("/"+name, tt.status, tt.want)
		omits(t, ns.getAsOperator("/"+name).want(t, tt.status).body, sum)
	}
	fetch(t.Context(), "DELETE", one, nil).want(t, 200)
	fetch(t.Context(), "GET", one, nil).want(t, 404)
}
