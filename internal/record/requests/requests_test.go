package requests

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	hello   = Key{"shop", "hello"}
	discard = slog.New(slog.DiscardHandler)
)

// fixture is a recorder and a store on a server of the test's own.
type fixture struct {
	*Recorder
	t    testing.TB
	conn *stream.Conn
}

func newFixture(t testing.TB) fixture {
	server, err := stream.Embed(t.TempDir(), discard)
	testenv.Must(t, err)
	conn := server.Connect()
	t.Cleanup(func() {
		_ = conn.Close()
		server.Close()
	})
	return fixture{NewRecorder(NewStore(conn), discard), t, conn}
}

func call(id string, outcome Outcome, took time.Duration) Entry {
	return Entry{Time: time.Now(), ID: id, Method: "GET", Path: "/", Status: 200, Outcome: outcome, Duration: took}
}

func (f fixture) flushAll() {
	f.t.Helper()
	testenv.Must(f.t, f.flush(f.t.Context(), math.MaxInt))
}

func (f fixture) read(key Key, params string) Page {
	f.t.Helper()
	values, _ := url.ParseQuery(params)
	q, err := ParseQuery(values, time.Now())
	testenv.Must(f.t, err)
	q.Key = key
	page, err := f.store.Read(f.t.Context(), q)
	testenv.Must(f.t, err)
	return page
}

func (f fixture) ids(key Key, params string) string {
	f.t.Helper()
	var ids []string
	for _, e := range f.read(key, params).Entries {
		ids = append(ids, e.ID)
	}
	return strings.Join(ids, " ")
}

func (f fixture) total(key Key) Counts {
	f.t.Helper()
	m, err := f.store.Metrics(f.t.Context(), key, Ranges()[0])
	testenv.Must(f.t, err)
	return m.Total
}

func TestFiltersSelectAFunctionsCallsTheNewestFirst(t *testing.T) {
	f := newFixture(t)
	for i, e := range []Entry{
		{ID: "old", Revision: 1, Stage: "production"},
		{ID: "timeout", Outcome: Failed, Duration: 2 * time.Second, Revision: 2, Stage: "production"},
		{ID: "slow", Duration: Slow, Revision: 2, Stage: "staging"},
		{ID: `<"odd">`, Duration: 300 * time.Millisecond},
		{ID: "refused", Outcome: Refused},
	} {
		e.Time = time.Now().Add(time.Duration(i-5) * time.Minute)
		f.Record(hello, e)
	}
	f.Record(Key{"shop", "other"}, call("other", Failed, 0))
	f.Record(Key{"rival", "hello"}, call("rival", Failed, 0))
	f.flushAll()
	for params, want := range map[string]string{
		"":                       `refused <"odd"> slow timeout old`,
		"failed=true":            "refused timeout",
		"slow=true":              "slow timeout",
		"slow=true&failed=true":  "timeout",
		"min_duration=250ms":     `<"odd"> slow timeout`,
		`request_id=<"odd">`:     `<"odd">`,
		"request_id=GET":         "",
		"revision=2":             "slow timeout",
		"stage=production":       "timeout old",
		"since=150s":             `refused <"odd">`,
		"limit=1&failed=&stage=": "refused",
	} {
		testenv.Equal(t, params, f.ids(hello, params), want)
	}
}

func TestABadQueryNamesItsParameter(t *testing.T) {
	for _, params := range []string{
		"failed=yes", "slow=2", "min_duration=5", "min_duration=-1s", "revision=0",
		"limit=1001", "since=soon", "cursor=1-2", "cursor=1-2-3x",
	} {
		values, _ := url.ParseQuery(params)
		name, _, _ := strings.Cut(params, "=")
		if _, err := ParseQuery(values, time.Now()); !apierror.HasStatus(err, 400) || !strings.HasPrefix(err.Error(), name+" is ") {
			t.Errorf("%s gives %v", params, err)
		}
	}
}

func TestPagesHaveEachCallOnceAndAddUpToAllCalls(t *testing.T) {
	f := newFixture(t)
	now := time.Now()
	const rounds, each = 3, 2*sampleSize + 50
	for round := range rounds {
		for i := range each {
			e := call(fmt.Sprint(round, "-", i), Outcome(i%2), 0)
			e.Time = now.Add(time.Duration(round*4+i%7) * time.Millisecond) // the rounds overlap, and many times are equal
			f.Record(hello, e)
		}
		f.flushAll()
	}
	seen := map[string]bool{}
	var leftOut int64
	previous := now.Add(time.Hour)
	for cursor, more := "", true; more; more = cursor != "" {
		page := f.read(hello, "limit=170&cursor="+cursor)
		for _, e := range page.Entries {
			if seen[e.ID] || e.Time.After(previous) {
				t.Fatalf("%s is repeated, or out of order", e.ID)
			}
			seen[e.ID] = true
			previous = e.Time
		}
		leftOut += page.LeftOut
		cursor = page.Next
	}
	testenv.Equal(t, "the calls kept", len(seen), rounds*2*sampleSize)
	testenv.Equal(t, "the calls left out", leftOut, rounds*50)
}

func TestUnderLoadFailuresAndTheSlowestCallsAreKeptAndAllAreCounted(t *testing.T) {
	f := newFixture(t)
	for i := range 10_000 {
		f.Record(hello, call("refused", Refused, 0))
		f.Record(hello, call("plain", Served, time.Duration(i%100+1)*time.Millisecond))
	}
	quick := call("quick", Served, time.Millisecond)
	testenv.Equal(t, "the allocations of a call that is left out", testing.AllocsPerRun(99, func() { f.Record(hello, quick) }), 0)
	failure := call("failure", Failed, 0)
	failure.Cold = true
	failure.Cause = "first " + strings.Repeat("é", 5000) + " last"
	f.Record(hello, failure)
	f.Record(hello, call("outlier", Served, 900*time.Millisecond))
	f.Record(hello, call("slow", Served, Slow))
	f.flushAll()

	testenv.Equal(t, "the slowest", f.ids(hello, "min_duration=101ms"), "slow outlier")
	cause := f.read(hello, "request_id=failure").Entries[0].Cause
	if len(cause) > maxCause+len("…") || !strings.HasPrefix(cause, "first") || !strings.HasSuffix(cause, "last") {
		t.Errorf("the cause is %q", cause)
	}
	total, page := f.total(hello), f.read(hello, "limit=1000")
	testenv.Equal(t, "the counts", fmt.Sprint(total.Calls, total.Failed, total.Refused, total.ColdStarts), "20103 1 10000 1")
	testenv.Equal(t, "the calls kept and left out", int64(len(page.Entries))+page.LeftOut, total.Calls)
	for _, percent := range []int{50, 95, 99} {
		if got := total.Percentile(percent).Seconds() * 1000; math.Abs(got/float64(percent)-1) > 0.07 {
			t.Errorf("p%d is %v ms", percent, got)
		}
	}
}

func TestMemoryIsBoundedForATenantAndAllAndIsGivenBack(t *testing.T) {
	f := newFixture(t)
	flood := func(owner string) {
		for i := range 2 * tenantEntries {
			f.Record(Key{types.UID(owner), types.UID(fmt.Sprint(i % 6))}, call("id", Served, 0))
		}
	}
	flood("first")
	testenv.Equal(t, "one tenant's entries", f.entries.Load(), tenantEntries)
	f.entries.Add(routerEntries) // as if other tenants held them
	flood("late")
	testenv.Equal(t, "a late tenant's entries", f.entries.Add(-routerEntries)-tenantEntries, fewEntries)

	f.flushAll()
	testenv.Equal(t, "the entries after a flush", f.entries.Load(), 0)
	f.tenants.Range(func(_, found any) bool {
		found.(*tenantCalls).servedAt = time.Time{}
		return true
	})
	f.flushAll()
	f.tenants.Range(func(uid, _ any) bool {
		t.Errorf("the idle tenant %s is still held", uid)
		return true
	})
}

func TestATenantWithManyFunctionsDelaysOnlyItself(t *testing.T) {
	f := newFixture(t)
	for i := range 20 {
		f.Record(Key{"large", types.UID(fmt.Sprint(i))}, call("id", Served, 0))
	}
	f.Record(hello, call("mine", Served, 0))
	testenv.Must(t, f.flush(t.Context(), 2))
	testenv.Equal(t, "the small tenant's calls", f.ids(hello, ""), "mine")
}

func TestAFloodOfRefusalsStaysWithinItsShareOfStorage(t *testing.T) {
	f := newFixture(t)
	f.Record(hello, call("failure", Failed, 0))
	f.Record(Key{"rival", "hello"}, call("rival", Refused, 0))
	for range 8 {
		for range sampleSize {
			e := call("flood", Refused, 0)
			for len(e.Cause) < maxCause {
				e.Cause += rand.Text() // it does not compress, so a batch is also over maxBatch
			}
			f.Record(hello, e)
		}
		f.flushAll()
	}
	state, err := f.store.log.State(t.Context())
	testenv.Must(t, err)
	if share := uint64(refusedCalls.share()); state.Bytes > share || state.Bytes < share/2 {
		t.Errorf("the stream holds %d bytes, and the share is %d", state.Bytes, share)
	}
	testenv.Equal(t, "the failure", f.ids(hello, "request_id=failure"), "failure")
	testenv.Equal(t, "the other tenant's refusal", f.ids(Key{"rival", "hello"}, ""), "rival")
}

func TestRoutersWriteSideBySideAndARepeatedWriteCountsOnce(t *testing.T) {
	f := newFixture(t)
	var routers sync.WaitGroup
	for range 3 {
		routers.Go(func() {
			router := NewRecorder(NewStore(f.conn), discard)
			for range 10 {
				router.Record(hello, call("id", Served, 0))
				for err := router.flush(t.Context(), 1); err != nil; err = router.flush(t.Context(), 1) {
					if !stream.IsConflict(err) {
						t.Error(err)
						return
					}
				}
			}
		})
	}
	routers.Wait()

	f.Record(hello, call("id", Served, 0))
	owner := f.waiting()[0].tenant
	unacknowledged := *owner.take()
	for range 2 {
		owner.writing = new(unacknowledged)
		f.flushAll()
	}
	testenv.Equal(t, "the calls counted", f.total(hello).Calls, 31)
	testenv.Equal(t, "the calls kept", len(f.read(hello, "").Entries), 31)
}

func TestCallsWaitWhileStorageIsAwayAndAreStoredAtTheEnd(t *testing.T) {
	f := newFixture(t)
	working := f.store
	away := newFixture(t)
	testenv.Must(t, away.conn.Close())
	f.store = away.store
	for _, id := range []string{"first", "second"} {
		f.Record(hello, call(id, Served, 0))
		testenv.Equal(t, "the flush fails", f.flush(t.Context(), 1) != nil, true)
	}
	_, err := away.store.Read(t.Context(), Query{Key: hello})
	testenv.Equal(t, "reading answers 503", apierror.HasStatus(err, 503), true)

	f.store = working
	lifecycle.Start(t.Context(), f.Run)()
	testenv.Equal(t, "the calls", f.ids(hello, ""), "second first")
	testenv.Equal(t, "their count", f.total(hello).Calls, 2)
}

type functions []*fissionv1.Function

func (f functions) All() []*fissionv1.Function { return f }

func TestASweepDeletesWhatIsExpiredOrWhoseFunctionIsGone(t *testing.T) {
	f := newFixture(t)
	deleted, brief := Key{"shop", "deleted"}, Key{"brief", "hello"}
	for _, key := range []Key{hello, deleted, brief} {
		f.Record(key, call("id", Failed, 0))
	}
	f.flushAll()
	sweeper := NewSweeper(SweeperOptions{
		Store: f.store, Functions: functions{{ObjectMeta: metav1.ObjectMeta{UID: "hello"}}}, Retention: time.Hour,
		Plans: tenant.NewPlans(plan.Set{plan.Team: {}, "brief": {LogRetention: time.Nanosecond}}), Log: discard,
	})
	testenv.Must(t, sweeper.Add(t.Context(), tenant.Tenant{UID: "shop"}))
	testenv.Must(t, sweeper.Add(t.Context(), tenant.Tenant{UID: "brief", Plan: "brief"}))
	keys, err := f.store.keys(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, sweeper.sweep(t.Context(), keys))
	for key, want := range map[Key]string{hello: "id 1", deleted: " 0", brief: " 1"} {
		testenv.Equal(t, fmt.Sprint("the log and the count of ", key), fmt.Sprint(f.ids(key, ""), " ", f.total(key).Calls), want)
	}
}

// busySeries has a call of every duration up to a second in each hour of 40 days, and in each of the last 90 minutes.
func busySeries(now time.Time) (s series) {
	var counts Counts
	for took := time.Millisecond; took <= time.Second; took += time.Millisecond {
		counts.count(&Entry{Duration: took})
	}
	for ago := 40 * 24 * time.Hour; ago >= 0; ago -= time.Minute {
		if at := now.Add(-ago); ago%time.Hour == 0 || ago < 90*time.Minute {
			s.add(writeID{int64(ago), 1}, periods{{at.Truncate(time.Minute), counts}}, at)
		}
	}
	return s
}

func TestASeriesKeepsOnlyItsRanges(t *testing.T) {
	now := time.Date(2027, 3, 1, 23, 59, 30, 0, time.UTC)
	busy := busySeries(now)
	s, err := decodeSeries(busy.encode())
	testenv.Must(t, err)
	testenv.Equal(t, "the writes remembered", len(s.writes), maxWriters)
	for i, r := range Ranges() {
		m := s.metrics(r, now)
		testenv.Equal(t, "the periods stored for "+r.Name, len(s.byRange[i]), r.Steps)
		testenv.Equal(t, "the last period of "+r.Name, m.Periods[r.Steps-1].Start, now.Truncate(r.Step))
		testenv.Equal(t, "the calls of "+r.Name, m.Total.Calls/1000, []int64{60, 90 + 22, 90 + 30*24 - 2}[i])
	}
	testenv.Equal(t, "the last hour's calls, two hours later", s.metrics(Ranges()[0], now.Add(2*time.Hour)).Total.Calls, 0)
}

func FuzzADamagedSeriesIsRefusedOrUsable(f *testing.F) {
	busy := busySeries(time.Now())
	whole, _ := stream.Unpack(busy.encode())
	f.Add(whole)
	f.Add(whole[:len(whole)/2])
	f.Add(slices.Repeat([]byte{0x7e}, 100))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, _ := decodeSeries(stream.Pack(data))
		for _, r := range Ranges() {
			m := s.metrics(r, time.Now())
			if len(m.Periods) != r.Steps || m.Total.Percentile(99) < 0 {
				t.Errorf("%s has %d periods, and a p99 of %s", r.Name, len(m.Periods), m.Total.Percentile(99))
			}
		}
	})
}

// BenchmarkRecord is what the request log adds to a warm call, with the recorder storing beside it.
func BenchmarkRecord(b *testing.B) {
	f := newFixture(b)
	defer lifecycle.Start(b.Context(), f.Run)()
	e := call(rand.Text(), Served, 0)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		e.Duration = time.Duration(i*7919%1000) * time.Microsecond
		f.Record(hello, e)
	}
}

// BenchmarkFlush is what one busy function with a month of history costs its router and the server each second.
func BenchmarkFlush(b *testing.B) {
	f := newFixture(b)
	busy := busySeries(time.Now())
	_, err := f.store.metrics.Swap(b.Context(), hello.subject(), 0, busy.encode())
	testenv.Must(b, err)
	for b.Loop() {
		for range sampleSize {
			f.Record(hello, call(rand.Text(), Served, time.Millisecond))
		}
		f.flushAll()
	}
}
