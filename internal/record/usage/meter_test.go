package usage

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestCounts(t *testing.T) {
	for _, tt := range []struct {
		call Call
		want Counts
	}{
		{Call{Ran: 2 * time.Second, Memory: 256 << 20, BytesOut: 7, Cold: true}, Counts{1, 0, 1, 2e6, 500_000, 7, 0}},
		{Call{Ran: 35 * time.Microsecond, Memory: 128 << 20, Failed: true}, Counts{1, 1, 0, 35, 4, 0, 0}},
		{Call{Ran: 36 * time.Microsecond, Memory: 128 << 20}, Counts{1, 0, 0, 36, 5, 0, 0}},
		{Call{Ran: 24 * time.Hour, Memory: 64 << 30}, Counts{1, 0, 0, 86400e6, 64 * 86400e6, 0, 0}},
		{Call{Ran: time.Second, Memory: 1 << 30, BytesOut: 3, Cold: true, Failed: true, Continued: true}, Counts{0, 0, 0, 1e6, 1e6, 3, 0}},
		{Call{Ran: -time.Second, Memory: -1, BytesOut: -1}, Counts{Calls: 1}},
	} {
		testenv.Equal(t, fmt.Sprintf("%+v", tt.call), tt.call.counts(), tt.want)
	}
}

func TestAWarmCallAllocatesNothingAndAnIdleTenantIsForgotten(t *testing.T) {
	m, c := newFixture(t).meter(), call("a", "f", time.Now())
	m.Record(c)
	m.makeBatches()
	testenv.Equal(t, "allocations", testing.AllocsPerRun(1000, func() { m.Record(c) }), 0)
	m.makeBatches()
	m.makeBatches()
	m.tenants.Range(func(uid, _ any) bool {
		t.Errorf("%s still has an account", uid)
		return true
	})
	testenv.Equal(t, "entries", m.entries.Load(), 0)
}

func TestAMeterThatStopsWaitsForStorage(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	m, attempts := w.meter(), 0
	m.journal = unreliable{m.journal, func() (bool, bool) { attempts++; return attempts > 2, attempts > 3 }}
	stop := lifecycle.Start(t.Context(), m.Run)
	m.Record(call("a", "f", time.Now()))
	stop()
	testenv.Equal(t, "calls", w.read(Query{}).Total.Calls, 1)
}

func TestAFullMeterGoesByTheHourAndThenDrops(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	m := w.meter()
	m.entries.Store(coarseEntries - 1) // as if other tenants had the rest
	for _, at := range []string{"2026-03-01T09:10", "2026-03-01T09:11", "2026-03-01T09:12"} {
		m.Record(call("a", "f", date(at)))
	}
	m.entries.Store(maxEntries)
	m.Record(call("a", "f", date("2026-03-01T09:13")))
	m.Record(call("a", "g", date("2026-03-01T09:13")))
	testenv.Must(t, m.flush(t.Context()))
	var got string
	for _, row := range w.read(Query{By: Minute}).Rows {
		got += fmt.Sprintf("%s %s %d; ", row.Start.Format("15:04"), row.Function, row.Calls)
	}
	testenv.Equal(t, "rows", got, "09:00 f 3; 09:10 f 1; ")
	testenv.Equal(t, "dropped", testutil.ToFloat64(m.dropped), 1)
}

func BenchmarkRecord(b *testing.B) {
	m, c := newFixture(b).meter(), call("fission-0123456789abcdef", "hello", time.Now())
	c.TenantUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
	b.ReportAllocs()
	for b.Loop() {
		m.Record(c)
	}
}

func TestATenantThatKeepsRenamingItsFunctionsHasAShareOfTheBooks(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	m, now := w.meter(), time.Now()
	w.plans.Store(new(plan.Builtin(0)))
	record := func(tenant, function string) {
		c := call(tenant, function, now)
		c.Plan = plan.Standard
		m.Record(c)
	}
	m.names.advance(now.Unix())
	for i := range 5000 {
		record("greedy", fmt.Sprint("f", i))
	}
	record("greedy", "f0")
	record("modest", "only")
	m.names.advance(now.AddDate(0, 0, 1).Unix())
	record("greedy", "tomorrow")
	testenv.Must(t, m.flush(t.Context()))

	calls := map[string]int64{}
	report := w.read(Query{})
	for _, row := range report.Rows {
		calls[row.Function] = row.Calls
	}
	testenv.Equal(t, "all calls", report.Total.Calls, 5003)
	testenv.Equal(t, "rows", len(report.Rows), 203)
	testenv.Equal(t, "calls under other names", calls[OtherFunctions], 4800)
	testenv.Equal(t, "calls under a name within the share", calls["f0"], 2)
	testenv.Equal(t, "the neighbour's calls", calls["only"], 1)
	testenv.Equal(t, "calls on the next day", calls["tomorrow"], 1)
}
