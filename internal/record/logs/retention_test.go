package logs

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAPlansRetentionPurgesOnlyItsTenantsOldLines(t *testing.T) {
	w := newFixture(t, largeLimits())
	brief, other := source("brief", "f"), source("other", "f")
	who := tenant.Tenant{UID: brief.Tenant, Plan: plan.Standard}
	keepFor := func(retention string) {
		testenv.Must(t, w.plans.Load([]byte("plans: {standard: {logRetention: "+retention+"}}")))
		testenv.Must(t,
			errors.Join(w.part.Add(t.Context(), who), w.part.Add(t.Context(), tenant.Tenant{UID: other.Tenant, Plan: plan.Team})))
	}
	awaitLines := func(want int) {
		t.Helper()
		testenv.Eventually(t, func() error {
			if got := w.all(brief); len(got) != want {
				return fmt.Errorf("there are %d lines, want %d", len(got), want)
			}
			return nil
		})
	}
	for _, s := range []Source{brief, other} {
		writer := w.Open(s)
		writer.Add(time.Now().Add(-30*time.Minute), Stdout, "", []byte("old"))
		writer.Close()
		w.print(s, "new")
	}
	w.settle()
	keepFor("10m")
	awaitLines(1)
	wantTexts(t, "what is left", w.all(brief), "new")
	keepFor("1s")
	awaitLines(0)

	w.print(brief, "after the last was purged")
	w.settle()
	awaitLines(0)
	wantTexts(t, "the other tenant's", w.all(other), "old", "new")

	testenv.Must(t, w.part.Remove(t.Context(), who))
	testenv.Eventually(t, func() error {
		if w.retention.policyOf(who.UID) != nil {
			return errors.New("a former tenant with no lines is still known")
		}
		return nil
	})
}
