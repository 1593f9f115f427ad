package blobs_test

import (
	"testing"
	"testing/synctest"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/store/blobs"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAShortDiskLosesOnlyWhatTheConsoleHasAbandoned(t *testing.T) {
	testenv.OnOwnDisk(t, 128, func(disk string) { // too small ever to have the margins free
		synctest.Test(t, func(t *testing.T) {
			archives, err := blobs.OpenDir(disk)
			testenv.Must(t, err)
			w := &world{objects: newObjects(), archives: archives}
			w.start(t)
			store := func() fissionv1.Blob {
				blob, err := upload(t.Context(), w.store, blobs.Quota{Namespace: "a"}, 10)
				testenv.Must(t, err)
				return blob
			}
			abandoned, ofKubectl, shared, unwatched, fresh := store(), store(), store(), store(), store()

			w.hold("a", "package", 0, ofKubectl)
			w.hold("a", "package", 0)
			w.hold("b", "package", 0, shared)
			w.change(func() { w.live[idOf(unwatched)] = true }) // a rollback that no watch has shown yet
			revisions := blobs.Holding{Namespace: "a", Object: "revisions", Managed: true}
			for _, ids := range [][]string{{idOf(abandoned), idOf(shared), idOf(unwatched)}, nil} {
				revisions.IDs = ids
				w.change(func() {
					for _, changed := range w.holders {
						changed(revisions)
					}
				})
			}
			time.Sleep(10 * time.Second)
			synctest.Wait()
			testenv.Must(t, holds(t.Context(), archives, ofKubectl, shared, unwatched, fresh))
		})
	})
}
