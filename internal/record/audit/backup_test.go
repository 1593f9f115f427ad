package audit

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAnImportLargerThanTheStreamFinishes(t *testing.T) {
	const size = 64 << 10
	w := newFixtureOfSize(t, perClass, size)
	defer lifecycle.Start(t.Context(), w.Trim)()
	w.Record(entry("quiet", "first", 200))

	importing, count := w.Import(), 0
	for sent := 0; sent < size; count++ { // the server stores more than the entries' own bytes
		e := entry("old", count, 200)
		e.ID, e.Time, e.Outcome = fmt.Sprint("id", count), time.Now(), Done
		_, err := importing.Add(t.Context(), "acme", "old", "new", e.encode())
		testenv.Must(t, err)
		sent += len(e.encode())
	}
	w.want(Query{Tenant: "acme", TenantUID: "quiet"}, "first")
	kept := w.objects(Query{Tenant: "acme", TenantUID: "new"})
	if len(kept) == 0 || len(kept) == count || kept[0] != fmt.Sprint(count-1) {
		t.Errorf("of %d entries, the trail has %v, want the newest, and not all", count, kept)
	}
}
