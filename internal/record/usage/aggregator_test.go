package usage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func rowName(by Period, at time.Time, tenant, function string) string {
	layout := map[Period]string{Month: "2006-01", Day: time.DateOnly, Hour: "2006-01-02 15", Minute: "2006-01-02 15:04"}[by]
	return at.Format(layout) + " " + tenant + "/" + function
}

// expect answers a query from the calls themselves.
func expect(calls []Call, q Query) map[string]Counts {
	sums := map[string]Counts{}
	for _, c := range calls {
		if !c.End.Before(q.From) && c.End.Before(q.To) && cmp.Or(q.Tenant, c.Tenant) == c.Tenant &&
			cmp.Or(q.Function, c.Function) == c.Function {
			name, counts := rowName(q.By, c.End, c.Tenant, c.Function), c.counts()
			counts.Add(sums[name])
			sums[name] = counts
		}
	}
	return sums
}

// Routers lose acknowledgements and restart, calls arrive late, and leaders die at any point of a round or
// keep running after they are replaced. Every query must be right after each step.
func TestEveryCallCountsOnce(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		w, random, ctx := newFixture(t), rand.New(rand.NewPCG(seed, 0)), t.Context()
		moment := func() time.Time { // around the end of a month
			return date("2026-02-28T22:00").Add(time.Duration(random.IntN(5*60*60)) * time.Second)
		}
		router := func() *Meter {
			m := w.meter()
			m.journal = unreliable{m.journal, func() (bool, bool) { return random.IntN(5) > 0, random.IntN(3) > 0 }}
			return m
		}
		routers := []*Meter{router(), router()}
		var calls []Call
		var deposed []*session
		for range 25 {
			i := random.IntN(2)
			for range 12 {
				c := call(fmt.Sprint("t", random.IntN(3)), fmt.Sprint("f", random.IntN(2)), moment())
				c.Ran, c.Failed, c.Cold = time.Duration(random.IntN(1e9)), random.IntN(4) == 0, random.IntN(9) == 0
				calls = append(calls, c)
				routers[i].Record(c)
			}
			for routers[i].flush(ctx) != nil {
				if random.IntN(4) == 0 { // the first attempt is aggregated, and purged, before the retry
					w.aggregate()
				}
			}
			switch random.IntN(6) {
			case 0:
				routers[i] = router()
			case 1:
				w.aggregate()
			case 2:
				if s := w.begin(); s.saved.Round != nil {
					deposed = append(deposed, s)
				}
			case 3:
				s := w.begin()
				half := *s
				half.open = maps.Clone(s.open)
				maps.DeleteFunc(half.open, func(k key, _ Counts) bool { return k.Tenant == "t1" })
				testenv.Must(t, half.writeSums(ctx, header{Through: s.read}))
			case 4:
				for _, s := range deposed {
					_ = s.finishRound(ctx)
				}
				deposed = nil
			}
			for _, by := range Periods() {
				q := Query{
					By:       Period(by),
					From:     moment().Add(-time.Hour).Truncate(time.Minute),
					Tenant:   []string{"", "t0", "t0", "t1", "t1", "t2"}[random.IntN(6)],
					Function: []string{"", "f0"}[random.IntN(2)],
				}
				q.To = q.From.Add(time.Duration(1+random.IntN(300)) * time.Minute)
				if random.IntN(3) == 0 {
					q.From = date("2026-02")
				}
				if random.IntN(3) == 0 {
					q.To = date("2026-04")
				}
				got := map[string]Counts{}
				for _, row := range w.read(q).Rows {
					got[rowName(q.By, row.Start, row.Tenant, row.Function)] = row.Counts
				}
				if want := expect(calls, q); !maps.Equal(got, want) {
					t.Fatalf("seed %d, %+v:\ngot  %v\nwant %v", seed, q, got, want)
				}
			}
		}
		w.aggregate()
		testenv.Equal(t, "what was announced", w.announced(), w.read(Query{}).Total)
		testenv.Equal(t, "its calls", w.announced().Calls, int64(len(calls)))
		left, err := w.aggregator().journal.Next(ctx, ">", 1)
		testenv.Must(t, err)
		testenv.Equal(t, "the journal is empty", left == nil, true)
	}
}

func TestAReaderIsNeverAheadOrBehindWhileTwoAggregatorsRun(t *testing.T) {
	t.Parallel()
	w, now := newFixture(t), time.Now()
	first, second := w.aggregator(), w.aggregator()
	defer lifecycle.Start(t.Context(), first.Run, second.Run)()
	m, served := w.meter(), int64(0)
	testenv.Eventually(t, func() error {
		for range 5 {
			var callers sync.WaitGroup
			for i := range 4 {
				callers.Go(func() {
					for range 100 {
						m.Record(call(fmt.Sprint("t", i%2), "f", now))
					}
				})
			}
			m.makeBatches()
			m.makeBatches() // removes the idle counters while the callers are recording
			callers.Wait()
			served += 400
			testenv.Must(t, m.flush(t.Context()))
			testenv.Equal(t, "calls", w.read(Query{}).Total.Calls, served)
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if len(w.rounds) < 3 {
			return errors.New("too few rounds")
		}
		return nil
	})
	testenv.Eventually(t, func() error {
		month := max(first.Month("uid-t0", now).Calls, second.Month("uid-t0", now).Calls)
		if w.announced().Calls != served || month != served/2 && MonthOf(now).Equal(MonthOf(time.Now())) {
			return fmt.Errorf("%d served, %d announced, and %d in one of two tenants' month", served, w.announced().Calls, month)
		}
		return nil
	})
	testenv.Equal(t, "the next month", first.Month("uid-t0", MonthOf(now).AddDate(0, 1, 0)), Counts{})
}

func TestATenantWithMoreEntriesThanAPageHolds(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	var calls []Call
	for i := range pageEntries + 50 {
		calls = append(calls, call("big", fmt.Sprintf("%0253d", i), date("2026-03-01T09:30")))
	}
	w.record(calls[100:]...)
	w.aggregate()
	w.record(calls...)
	s := w.begin()
	testenv.Must(t, s.writeSums(t.Context(), header{Through: s.read}))
	for range 2 { // with the round cut short, and with it done again
		for _, by := range []Period{Month, Hour, Minute} {
			report := w.read(Query{By: by})
			testenv.Equal(t, "rows by "+string(by), len(report.Rows), len(calls))
			testenv.Equal(t, "calls by "+string(by), report.Total.Calls, int64(2*len(calls)-100))
		}
		w.aggregate()
	}
}

func TestCostFollowsThePricesOfTheTime(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	m, c := w.meter(), call("a", "f", date("2026-03-01T09:30"))
	c.BytesOut = 1 << 29
	m.Record(c)
	c.Plan = "paid"
	for _, prices := range []plan.Prices{
		{Currency: "EUR", MillionCalls: 1e6, GBSecond: 0.1, GBOut: 0.02},
		{Currency: "EUR", MillionCalls: 0.2},
		{Currency: "USD", GBSecond: 3},
	} {
		w.plans.Store(&plan.Set{"paid": {Prices: prices}})
		m.Record(c)
	}
	w.plans.Store(&plan.Set{})
	testenv.Must(t, m.flush(t.Context()))
	w.aggregate()
	report, got := w.read(Query{}), ""
	for _, row := range report.Rows {
		got += fmt.Sprintf("%s %d %v %s; ", row.Plan, row.Calls, row.Cost, row.Currency)
	}
	testenv.Equal(t, "rows", got, "free 1 0 ; paid 2 1.1100002 EUR; paid 1 3 USD; ")
	testenv.Equal(t, "the cost", fmt.Sprint(report.Cost), "map[EUR:1.1100002 USD:3]")
}

func TestANamespaceMadeAgainSeesNoneOfTheOld(t *testing.T) {
	t.Parallel()
	w, old := newFixture(t), call("a", "f", time.Now())
	again := old
	again.TenantUID, again.Function = "new", "g"
	other := again
	other.Function = "h"
	w.record(old, again, other, call("ab", "f", old.End))
	for range 2 {
		month, err := NewReader(w.conn).Month(t.Context(), "a", "new", old.End)
		testenv.Must(t, err)
		testenv.Equal(t, "its calls", month.Calls, 2)
		testenv.Equal(t, "the operator's rows", len(w.read(Query{Tenant: "a", WholeTenants: true}).Rows), 2)
		w.aggregate()
	}
}

func TestMinutesThatWereEvictedAreRefusedAndTheirHoursKept(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	w.limits.Size = 8 << 10
	testenv.Must(t, w.aggregator().minutes.Configure(t.Context()))
	start := date("2026-03-01T09:00")
	for i := range 40 {
		w.record(call("a", "f", start.Add(time.Duration(i)*time.Minute)))
		w.aggregate()
	}
	_, err := NewReader(w.conn).Read(t.Context(), Query{From: start, To: start.Add(time.Hour), By: Minute})
	testenv.Equal(t, fmt.Sprint("refused: ", err), apierror.HasStatus(err, http.StatusBadRequest), true)
	testenv.Equal(t, "the hour", w.read(Query{From: start, To: start.Add(time.Hour)}).Total.Calls, 40)
	lastMinutes := w.read(Query{From: start.Add(38 * time.Minute), To: start.Add(time.Hour), By: Minute})
	testenv.Equal(t, "the last minutes", len(lastMinutes.Rows), 2)
}

func TestAJournalThatHasLostItsEndGoesOn(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	w.record(call("a", "f", time.Now()))
	s := w.begin()
	s.read += 20 // aggregated, and then lost
	testenv.Must(t, s.finishRound(t.Context()))
	w.aggregate()
	w.record(call("a", "f", time.Now()))
	w.aggregate()
	testenv.Equal(t, "calls", w.announced().Calls, 2)
}

func TestReadingWithoutStorage(t *testing.T) {
	t.Parallel()
	w := newFixture(t)
	testenv.Must(t, w.conn.Close())
	_, err := NewReader(w.conn).Month(t.Context(), "a", "uid-a", time.Now())
	testenv.Equal(t, fmt.Sprint("unavailable: ", err), apierror.HasStatus(err, http.StatusServiceUnavailable), true)
}

func TestOnlyTheRoutersThatWereHeardLastAreKept(t *testing.T) {
	all := lastBatches{}
	for i := range uint64(maxRouters + 5) {
		all.admit(header{Router: fmt.Sprint(i), Number: 1}, i+1)
	}
	all.admit(header{Router: "0", Number: 2}, 5000)
	kept := all.recent()
	testenv.Equal(t, "routers", len(kept), maxRouters)
	testenv.Equal(t, "the oldest, which spoke again", kept["0"].Number, 2)
	testenv.Equal(t, "the next", kept["1"].Number, 0)
}

// Each of the tenants is called in each of ten minutes.
func BenchmarkTenThousandTenants(b *testing.B) {
	w, start := newFixture(b), date("2026-03-01T09:00")
	minute := func(n int) {
		calls := make([]Call, 10_000)
		for i := range calls {
			calls[i] = call(fmt.Sprintf("fission-%016x", rand.New(rand.NewPCG(uint64(i), 0)).Uint64()), "hello",
				start.Add(time.Duration(n)*time.Minute))
		}
		w.record(calls...)
	}
	var aggregating time.Duration
	for n := range 10 {
		minute(n)
		s, began := w.begin(), time.Now()
		s.opts.Announce = func(context.Context, Round) error { return nil }
		testenv.Must(b, s.finishRound(b.Context()))
		aggregating += time.Since(began)
	}
	minute(10)
	one := fmt.Sprintf("fission-%016x", rand.New(rand.NewPCG(7, 0)).Uint64())
	for name, q := range map[string]Query{
		"a tenant's hour":  {Tenant: one, From: start, To: start.Add(time.Hour), By: Minute},
		"a tenant's month": {Tenant: one, From: date("2026-03"), To: date("2026-04"), By: Day},
		"everyone's month": {From: date("2026-03"), To: date("2026-04")},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				w.read(q)
			}
			b.ReportMetric(aggregating.Seconds()/10, "s/round")
		})
	}
}
