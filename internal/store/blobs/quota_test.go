package blobs_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

// hold is what the watches show of one object.
func (o *objects) hold(namespace, object string, inline int64, archives ...fissionv1.Blob) {
	h := blobs.Holding{Namespace: namespace, Object: object, Inline: inline}
	for _, blob := range archives {
		h.IDs = append(h.IDs, idOf(blob))
	}
	o.change(func() {
		for _, changed := range o.holders {
			changed(h)
		}
	})
}

// tenantStore is a Store or a Client.
type tenantStore interface {
	PutWithin(context.Context, blobs.Quota, *io.SectionReader) (id, sum string, err error)
	Usage(context.Context, blobs.UsageQuery) (blobs.Usage, error)
	Release(context.Context, []fissionv1.Blob) error
}

func upload(ctx context.Context, store tenantStore, q blobs.Quota, size int) (fissionv1.Blob, error) {
	id, sum, err := store.PutWithin(ctx, q, io.NewSectionReader(strings.NewReader(strings.Repeat("a", size)), 0, int64(size)))
	return fissionv1.Blob{URL: blobs.URL(id), SHA256: sum}, err
}

func uses(t *testing.T, store tenantStore, namespace string, want int64) {
	t.Helper()
	usage, err := store.Usage(t.Context(), blobs.UsageQuery{Namespace: namespace})
	if err != nil || usage.Used != want {
		t.Errorf("%s uses %d bytes (%v), want %d", namespace, usage.Used, err, want)
	}
}

func TestRacingUploadsKeepToTheQuota(t *testing.T) {
	const size = 1 << 20 // more than a socket holds, so that a refusal comes before the body has been sent
	local := newStore(openArchives(t), newObjects(), week)
	client, _, _ := serve(t, local.ForRoles())
	for name, store := range map[string]tenantStore{"serve": local, "cluster": client} {
		q := blobs.Quota{Namespace: name, Limit: 5*size + 1}
		stored := make(chan fissionv1.Blob, 20)
		var racers sync.WaitGroup
		for range cap(stored) {
			racers.Go(func() {
				blob, err := upload(t.Context(), store, q, size)
				if err == nil {
					stored <- blob
					return
				}
				exceeded, ok := errors.AsType[*blobs.QuotaError](err)
				if !ok || *exceeded != (blobs.QuotaError{Used: 5 * size, Limit: q.Limit, Size: size}) {
					t.Errorf("%s: an upload gave %v", name, err)
				}
			})
		}
		racers.Wait()
		if len(stored) != 5 {
			t.Fatalf("%s: %d uploads were stored", name, len(stored))
		}
		_, err := upload(t.Context(), store, blobs.Quota{Namespace: name + "-neighbour", Limit: size}, size)
		testenv.Must(t, err)
		testenv.Must(t, store.Release(t.Context(), []fissionv1.Blob{<-stored}))
		uses(t, store, name, 4*size)
	}
}

func TestWhatCountsTowardsTheQuota(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx, q := t.Context(), blobs.Quota{Namespace: "a", Limit: 1000}
		earlier, foreign := put(t, w.archives, strings.Repeat("e", 600)), put(t, w.archives, "foreign")
		w.name(earlier, true)
		w.start(t)

		// What an earlier release or another replica stored counts, and once however often it is named.
		later := put(t, w.archives, strings.Repeat("l", 100))
		w.hold("a", "package", 30, earlier, fissionv1.Blob{URL: blobs.URL(strings.Repeat("a", 26))})
		w.hold("a", "revisions", 0, earlier, later, later)
		w.hold("b", "package", 0, foreign)
		uses(t, w.store, "a", 730)
		usage, err := w.store.Usage(ctx, blobs.UsageQuery{Namespace: "a", IDs: []string{idOf(later), idOf(foreign)}})
		if want := fmt.Sprint(map[string]int64{idOf(later): 100}); err != nil || fmt.Sprint(usage.Sizes) != want {
			t.Errorf("the sizes are %v (%v), want %s", usage.Sizes, err, want)
		}

		// An upload that nothing comes to name counts for a while.
		_, err = upload(ctx, w.store, q, 270)
		testenv.Must(t, err)
		uses(t, w.store, "a", 1000)
		time.Sleep(3 * time.Minute)
		uses(t, w.store, "a", 730)

		// An upload that follows a delete waits for the watches to show that.
		w.hold("a", "revisions", 0)
		testenv.Must(t, w.store.Release(ctx, []fissionv1.Blob{earlier}))
		time.AfterFunc(time.Second, func() { w.hold("a", "package", 0) })
		_, err = upload(ctx, w.store, q, 1000)
		testenv.Must(t, err)
	})
}

// zeros is content of any size.
type zeros struct{}

func (zeros) ReadAt(p []byte, _ int64) (int, error) {
	clear(p)
	return len(p), nil
}

func TestArchivesThatATenantHasStoppedNamingAreBounded(t *testing.T) {
	const size = 90 << 10
	inWorld(t, func(t *testing.T, w *world) {
		w.start(t)
		var made []fissionv1.Blob
		for range 5 { // as builds of a Package that kubectl changes, which release nothing
			q := blobs.Quota{Namespace: "a", Limit: 2 * size}
			id, _, err := w.store.PutWithin(t.Context(), q, io.NewSectionReader(zeros{}, 0, size))
			testenv.Must(t, err)
			made = append(made, fissionv1.Blob{URL: blobs.URL(id)})
			w.hold("a", "package", 0, made[len(made)-1])
			time.Sleep(time.Second)
		}
		synctest.Wait()
		testenv.Must(t, holds(t.Context(), w.archives, made[1:]...))
	})
}

// fission spec apply gives Packages of two namespaces one archive.
func TestAnArchiveThatAnotherNamespaceNamesHoldsUpNoUpload(t *testing.T) {
	const size = 90 << 10
	inWorld(t, func(t *testing.T, w *world) {
		w.start(t)
		var made []fissionv1.Blob
		for i := range 5 {
			q := blobs.Quota{Namespace: "a", Limit: 2 * size}
			id, _, err := w.store.PutWithin(t.Context(), q, io.NewSectionReader(zeros{}, 0, size))
			testenv.Must(t, err)
			made = append(made, fissionv1.Blob{URL: blobs.URL(id)})
			w.hold("a", "package", 0, made[i])
			if i == 0 {
				w.name(made[0], true)
				w.hold("b", "package", 0, made[0])
			}
			time.Sleep(time.Second)
		}
		synctest.Wait()
		testenv.Must(t, holds(t.Context(), w.archives, made...))
	})
}

func TestTheQuotaCostsNoMoreWithMoreFunctions(t *testing.T) {
	allocations := func(functions int) float64 {
		names := newObjects()
		local, blob := newStore(openArchives(t), names, week), fissionv1.Blob{}
		for i := range functions {
			blob.URL = blobs.URL(strings.NewReplacer("0", "a", "1", "b", "8", "c", "9", "d").Replace(fmt.Sprintf("%026d", i)))
			names.hold("a", fmt.Sprint(i), 10, blob)
		}
		uses(t, local, "a", int64(10*functions))
		names.listing = func() { t.Error("a check listed the objects") }
		return testing.AllocsPerRun(20, func() {
			names.hold("a", "changed", 10, blob)
			uses(t, local, "a", int64(10*functions+10))
		})
	}
	if few, many := allocations(20), allocations(2000); many > 1.5*few {
		t.Errorf("a change and a check allocate %v times with 20 functions, and %v with 2,000", few, many)
	}
}

func TestAnUploadIsAnsweredOnlyAfterItsFormHasEnded(t *testing.T) {
	local := newStore(openArchives(t), newObjects(), time.Hour)
	const head = "--b\r\nContent-Disposition: form-data; name=\"uploadfile\"\r\n\r\ncode"
	end := strings.NewReader("\r\n--b--\r\n")
	request := httptest.NewRequest("POST", blobs.Path+"?namespace=acme", io.MultiReader(strings.NewReader(head), end))
	request.Header.Set("Content-Type", "multipart/form-data; boundary=b")
	request.Header.Set("X-File-Size", "4")
	answer := httptest.NewRecorder()
	local.ForRoles().ServeHTTP(answer, request)
	if answer.Code != 200 || end.Len() > 0 {
		t.Errorf("got %d %q, with %d bytes of the form unread", answer.Code, answer.Body, end.Len())
	}
}
