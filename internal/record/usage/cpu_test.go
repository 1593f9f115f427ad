package usage

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func cpuOf(tenant, function string, used time.Duration) CPU {
	return CPU{
		Tenant: tenant, TenantUID: types.UID("uid-" + tenant), Plan: "free", Function: function,
		End: date("2026-03-01T09:30"), Used: used,
	}
}

func (w *fixture) recordCPU(all ...CPU) {
	w.t.Helper()
	m := w.meter()
	for _, cpu := range all {
		m.RecordCPU(cpu)
	}
	testenv.Must(w.t, m.flush(w.t.Context()))
}

func (w *fixture) priceCPU(price float64) {
	w.plans.Store(&plan.Set{"free": {Prices: plan.Prices{Currency: "EUR", CPUSecond: price}}})
}

func (w *fixture) importAll(items []string) (added bool) {
	w.t.Helper()
	i := NewBackup(w.conn).Import()
	for _, item := range items {
		more, err := i.Add(w.t.Context(), "shop", "uid-shop", []byte(item))
		testenv.Must(w.t, err)
		added = added || more
	}
	testenv.Must(w.t, i.Finish(w.t.Context()))
	return added
}

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	testenv.Must(t, err)
	return string(text)
}

func TestCPUIsPricedAsWhenItWasUsedAndIsNoCall(t *testing.T) {
	w := newFixture(t)
	w.priceCPU(0.5)
	w.recordCPU(cpuOf("shop", "cart", 2*time.Second), cpuOf("shop", "cart", -time.Second))
	w.aggregate()
	w.priceCPU(2)
	w.recordCPU(cpuOf("shop", "cart", 1500*time.Millisecond))
	want := Counts{CPUMicroseconds: 3_500_000}
	for range 2 { // with the last batch in the journal, and then aggregated
		for _, by := range []Period{Month, Hour, Minute} {
			report := w.read(Query{By: by})
			testenv.Equal(t, "the total", report.Total, want)
			testenv.Equal(t, "the rows", fmt.Sprint(len(report.Rows), report.Rows[0].CPUSeconds, report.Cost), "1 3.5 map[EUR:4]")
		}
		w.aggregate()
	}
	testenv.Equal(t, "what hooks were told", w.announced(), want)
}

func TestRowsAreSortedByCPU(t *testing.T) {
	w := newFixture(t)
	moved := cpuOf("c", "f", 2*time.Second)
	moved.Plan = "paid"
	w.recordCPU(cpuOf("b", "f", 2*time.Second), cpuOf("b", "g", time.Second), cpuOf("c", "f", 2*time.Second), moved)
	w.record(call("a", "f", moved.End))
	for params, want := range map[string]string{
		"per=tenant&sort=cpu":  "c/ c/ b/ a/",
		"sort=CPU":             "c/f c/f b/f b/g a/f",
		"per=tenant&sort=name": "a/ b/ c/ c/",
	} {
		values, _ := url.ParseQuery(params)
		q, err := ParseQuery(values, moved.End)
		testenv.Must(t, err)
		var got []string
		for _, row := range w.read(q).Rows {
			got = append(got, row.Tenant+"/"+row.Function)
		}
		testenv.Equal(t, params, strings.Join(got, " "), want)
	}
	_, err := ParseQuery(url.Values{"sort": {"size"}}, moved.End)
	testenv.Equal(t, "the refusal", fmt.Sprint(err), `sort is "size"; use name or cpu`)
}

func TestCPUSurvivesAnExportAndIsImportedOnce(t *testing.T) {
	from, to := newFixture(t), newFixture(t)
	from.priceCPU(0.5)
	from.recordCPU(cpuOf("shop", "cart", 2*time.Second))
	from.aggregate()
	var items []string
	tenants := map[string]types.UID{"shop": "uid-shop"}
	testenv.Must(t, NewBackup(from.conn).Export(t.Context(), tenants, false, func(_ string, item any) error {
		items = append(items, asJSON(t, item))
		return nil
	}))
	testenv.Equal(t, "the first import adds", to.importAll(items), true)
	testenv.Equal(t, "the second import adds", to.importAll(items), false)
	for _, by := range []Period{Month, Hour, Minute} {
		q := Query{Tenant: "shop", From: date("2026-03-01T00:00"), To: date("2026-04-01T00:00"), By: by}
		testenv.Equal(t, "the report", asJSON(t, to.read(q)), asJSON(t, from.read(q)))
	}
}

// beforeCPU is what the last release without CPU time wrote for three calls of shop's function cart: one call is in
// Batch, and two are in the other pages. Export and Rows have all three.
type beforeCPU struct {
	Batch, Minutes, Month []byte
	Export                []string
	Rows                  string
}

func readBeforeCPU(t *testing.T) (old beforeCPU) {
	text, err := os.ReadFile("testdata/before_cpu.json")
	testenv.Must(t, err)
	testenv.Must(t, json.Unmarshal(text, &old))
	return old
}

func TestPagesFromBeforeCPUKeepTheirBytes(t *testing.T) {
	old := readBeforeCPU(t)
	for _, data := range [][]byte{old.Batch, old.Minutes, old.Month} {
		p, err := decode(data, "")
		testenv.Must(t, err)
		want, _ := stream.Unpack(data)
		got, _ := stream.Unpack(p.tally.encode(p.header, p.tally.keys()))
		testenv.Equal(t, "the page", string(got), string(want))
	}
}

func TestUsageFromBeforeCPUIsReportedAsThenAndTakesCPU(t *testing.T) {
	old, w := readBeforeCPU(t), newFixture(t)
	w.importAll(old.Export)
	testenv.Equal(t, "the rows", asJSON(t, w.read(Query{}).Rows), old.Rows)

	_, err := openStore(w.conn, w.limits).journal.Append(t.Context(), shardOf("shop"), "", old.Batch)
	testenv.Must(t, err)
	w.plans.Store(&plan.Set{"free": {Prices: plan.Prices{Currency: "EUR", MillionCalls: 1000, GBSecond: 0.5, GBOut: 2, CPUSecond: 1}}})
	w.recordCPU(cpuOf("shop", "cart", 2*time.Second))
	w.aggregate()
	report := w.read(Query{})
	want := Counts{Calls: 4, Microseconds: 4e6, GBMicroseconds: 4e6, BytesOut: 40, CPUMicroseconds: 2e6}
	testenv.Equal(t, "the total", report.Total, want)
	testenv.Equal(t, "rows and cost", fmt.Sprintf("%d %.4f", len(report.Rows), report.Cost["EUR"]), "1 4.0040")
}
