package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/tenant"
)

func TestWatchPrintsOnlyWhatChanged(t *testing.T) {
	active := tenant.Status{Name: "acme", Phase: tenant.Active}
	failed := tenant.Status{Name: "acme", Phase: tenant.Failed}
	removed := tenant.Status{Name: "acme", Phase: tenant.Removed}
	retried := failed
	retried.RetryAt = time.Now()
	for _, tt := range []struct {
		name          string
		before, now   []tenant.Status
		reportMissing bool
		want          string
	}{
		{"a new tenant", nil, []tenant.Status{active}, true, "[acme active]"},
		{"no change", []tenant.Status{active}, []tenant.Status{active}, true, "[]"},
		{"another phase", []tenant.Status{active}, []tenant.Status{failed}, true, "[acme failed]"},
		{"only another retry", []tenant.Status{failed}, []tenant.Status{retried}, true, "[]"},
		{"a deleted namespace", []tenant.Status{active}, nil, true, "[acme removed]"},
		{"a deleted namespace that was removed before", []tenant.Status{removed}, nil, true, "[]"},
		{"a tenant that leaves a filtered list", []tenant.Status{failed}, nil, false, "[]"},
	} {
		var rows []string
		for _, status := range changes(tt.before, tt.now, tt.reportMissing) {
			rows = append(rows, fmt.Sprint(status.Name, " ", status.Phase))
		}
		if got := fmt.Sprint(rows); got != tt.want {
			t.Errorf("%s: printed %s, want %s", tt.name, got, tt.want)
		}
	}
}

func TestSizeFlag(t *testing.T) {
	for text, want := range map[string]Size{"256Mi": 256 << 20, "2GiB": 2 << 30, "1M": 1_000_000, "512": 512} {
		var got Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q is %d (%v), want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"256m", "lots", ""} {
		var got Size
		if got.Set(text) == nil {
			t.Errorf("%q is taken for %d bytes", text, got)
		}
	}
}
