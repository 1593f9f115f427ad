package blobs_test

import (
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestADirectoryServesFissionsAPI(t *testing.T) { fissionAPI(t, openArchives(t)) }

func TestUploadsToADirectoryAreStreamed(t *testing.T) { tenUploads(t, openArchives(t)) }

// tenUploads measures the heap's high-water mark, for client and server together, so no test may run beside it.
func tenUploads(t *testing.T, archives *blobs.Archives) {
	// Holding each upload in memory, or only the two parts of 5 MiB that S3's uploader would, takes twice the limit.
	const size, limitMiB = 11 << 20, 50
	client, _, _ := serve(t, newStore(archives, newObjects(), week).ForRoles())
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var uploads sync.WaitGroup
	for range 10 {
		uploads.Go(func() {
			id, sum, err := client.Put(t.Context(), io.LimitReader(rand.Reader, size))
			if err != nil {
				t.Error(err)
				return
			}
			stored, err := archives.Open(t.Context(), id)
			if err != nil {
				t.Error(err)
				return
			}
			defer stored.Close()
			if got, err := blobs.Copy(io.Discard, stored); got != sum || err != nil {
				t.Errorf("sent %s, stored %s, %v", sum, got, err)
			}
		})
	}
	uploads.Wait()
	runtime.ReadMemStats(&after)
	if grown := (int64(after.HeapSys) - int64(before.HeapSys)) >> 20; grown > limitMiB {
		t.Errorf("ten uploads of %d MiB grew the heap by %d MiB", size>>20, grown)
	}
}

func ask(t *testing.T, handler http.Handler, method, query, body string, want int, headers ...string) *httptest.ResponseRecorder {
	t.Helper()
	request, answer := httptest.NewRequest(method, blobs.Path+query, strings.NewReader(body)), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	handler.ServeHTTP(answer, request)
	if answer.Code != want {
		t.Errorf("%s %s: %d %s, want %d", method, query, answer.Code, answer.Body, want)
	}
	return answer
}

func fissionAPI(t *testing.T, archives *blobs.Archives) {
	store := newStore(archives, newObjects(), week)
	const kind = "multipart/form-data; boundary=b"
	for _, content := range []string{"code", ""} {
		form := "--b\r\nContent-Disposition: form-data; name=\"uploadfile\"; filename=\"a.zip\"\r\n\r\n" + content + "\r\n--b--\r\n"
		ask(t, store, "POST", "", form, 400, "Content-Type", kind)
		ask(t, store, "POST", "", strings.Replace(form, "uploadfile", "other", 1), 400, "Content-Type", kind, "X-File-Size", "4")
		ask(t, store, "POST", "", strings.TrimSuffix(form, "\r\n--b--\r\n")+"cut", 400, "Content-Type", kind, "X-File-Size", "4")
		ask(t, store, "POST", "", form, 413, "Content-Type", kind, "X-File-Size", "1000000000")
		stored := ask(t, store, "POST", "", form, 200, "Content-Type", kind, "X-File-Size", "4").Body.String()
		id := strings.TrimSuffix(strings.TrimPrefix(stored, `{"id":"`), "\"}\n")
		one := "?id=" + id

		ask(t, store.ForRoles(), "GET", "", "", 404)
		ask(t, store.ForRoles(), "DELETE", one, "", 405)
		ask(t, store.ForRoles(), "POST", "/release", "{", 400)
		got := ask(t, store, "HEAD", one, "", 200).Header().Get("X-FISSION-STORAGETYPE") + " " +
			ask(t, store, "GET", one, "", 200).Body.String() + " " + ask(t, store, "GET", "", "", 200).Body.String()
		if want := "local " + content + ` ["` + id + "\"]\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		ask(t, store, "DELETE", one, "", 200)
		ask(t, store, "HEAD", one, "", 404)
		ask(t, store, "DELETE", one, "", 404)
	}
}

func TestADirectoryFromAnEarlierRun(t *testing.T) {
	t.Parallel()
	dir, id := t.TempDir(), strings.Repeat("a", 26)
	testenv.Must(t, errors.Join(os.MkdirAll(dir+"/v1/archives", 0o700),
		os.WriteFile(dir+"/v1/archives/"+id, []byte("it has no sum"), 0o600), os.WriteFile(dir+"/v1/archives/"+id+".1f.tmp", nil, 0o600)))
	archives, err := blobs.OpenDir(dir)
	testenv.Must(t, err)
	defer archives.Close()
	store := newStore(archives, newObjects(), week)
	defer lifecycle.Start(t.Context(), store.Run)()
	client, _, _ := serve(t, store.ForRoles())
	sum, _ := blobs.Copy(io.Discard, strings.NewReader("it has no sum"))
	testenv.Must(t, client.Release(t.Context(), []fissionv1.Blob{{URL: blobs.URL(id), SHA256: sum}}))
	testenv.Eventually(t, func() error {
		left, err := os.ReadDir(dir + "/v1/archives")
		if len(left) > 0 {
			return errors.New(left[0].Name() + " is still there")
		}
		return err
	})
}
