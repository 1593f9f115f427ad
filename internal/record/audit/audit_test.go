package audit

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	goleak.VerifyTestMain(m)
}

// fixture is an audit trail with a storage server that a test can stop and start again.
type fixture struct {
	*Trail
	t            *testing.T
	ca           *testenv.CA
	dir, address string
	server       *stream.Server
	metrics      *prometheus.Registry
}

func newFixture(t *testing.T, perClass int64) *fixture {
	return newFixtureOfSize(t, perClass, totalBytes)
}

func newFixtureOfSize(t *testing.T, perClass, totalBytes int64) *fixture {
	t.Parallel()
	w := &fixture{t: t, ca: testenv.NewCA(t), dir: t.TempDir(), address: "127.0.0.1:0", metrics: prometheus.NewRegistry()}
	w.startStorage()
	conn := stream.Dial(w.address, w.ca.Identity(t, pki.Console).Client(stream.Protocol, pki.Storage))
	w.Trail = newTrail(conn, perClass, totalBytes, w.metrics, slog.New(slog.DiscardHandler))
	t.Cleanup(func() {
		_, _ = w.Close(), conn.Close()
		w.server.Close()
	})
	return w
}

func (w *fixture) startStorage() {
	config := w.ca.Identity(w.t, pki.Storage).Server(stream.Protocol, pki.Console)
	testenv.Eventually(w.t, func() (err error) { // another test's client may have the port for a moment
		w.server, err = stream.Listen(w.dir, w.address, config, slog.New(slog.DiscardHandler))
		return err
	})
	w.address = w.server.Addr()
}

func entry(uid types.UID, object any, status int) Entry {
	return Entry{Tenant: "acme", TenantUID: uid, Actor: Actor{Kind: Demo}, Object: fmt.Sprint(object), Status: status}
}

// objects waits until no entry is pending, and then returns the Object of each entry that matches q, page by page.
func (w *fixture) objects(q Query) (all []string) {
	for {
		var page Page
		testenv.Eventually(w.t, func() (err error) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if len(w.queue) > 0 {
				return fmt.Errorf("%d entries wait", len(w.queue))
			}
			page, err = w.Read(w.t.Context(), q)
			return err
		})
		for _, e := range page.Entries {
			all = append(all, e.Object)
		}
		q.Before, _ = strconv.ParseUint(page.Next, 10, 64)
		if q.Before == 0 {
			return all
		}
	}
}

func (w *fixture) want(q Query, want string) {
	w.t.Helper()
	if got := strings.Join(w.objects(q), " "); got != want {
		w.t.Errorf("%+v gives %q, want %q", q, got, want)
	}
}

func TestPagesHaveEachEntryOnceAndTheNewestFirst(t *testing.T) {
	w := newFixture(t, perClass)
	var written []Entry
	for i := range 52 {
		e := entry([]types.UID{"busy", "rare"}[min(1, i%17/16)], i, []int{200, 403, 200, 503, 201}[i%5])
		w.Record(e)
		written = append(written, e)
	}
	rapid.Check(t, func(t *rapid.T) {
		q := Query{
			Limit:     rapid.IntRange(5, 60).Draw(t, "limit"),
			TenantUID: rapid.SampledFrom([]types.UID{"", "busy", "rare", "none"}).Draw(t, "tenant"),
			Outcome:   rapid.SampledFrom([]string{"", Done, Refused, Failed}).Draw(t, "outcome"),
		}
		var want []string
		for _, e := range slices.Backward(written) {
			if (q.TenantUID == "" || q.TenantUID == e.TenantUID) && (q.Outcome == "" || q.Outcome == outcomeOf(e.Status)) {
				want = append(want, e.Object)
			}
		}
		if got := w.objects(q); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
	w.want(Query{Object: "7", Since: time.Now().Add(-time.Hour), Until: time.Now().Add(time.Hour)}, "7")
	w.want(Query{Since: time.Now().Add(time.Hour)}, "")
	w.want(Query{Until: time.Now().Add(-time.Hour)}, "")
}

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	w := newFixture(t, 3)
	byOperator := entry("noisy", "suspended", 200)
	byOperator.Actor.Kind, byOperator.ID = Operator, "once"
	for _, e := range []Entry{entry("quiet", "kept", 200), byOperator, byOperator, entry("noisy", "changed", 200)} {
		w.Record(e)
	}
	for i := range 10 {
		w.Record(entry("noisy", i, 403))
	}
	w.want(Query{Tenant: "acme"}, "9 8 7 changed suspended kept")
}

func TestEntriesWaitForStorageWithinABound(t *testing.T) {
	w := newFixture(t, perClass)
	w.Record(entry("quiet", "before", 200))
	w.want(Query{}, "before")
	w.server.Close()
	for i := range maxPendingPerTenant + 5 {
		w.Record(entry("noisy", i, 200))
	}
	w.Record(entry("quiet", "meanwhile", 200))
	if _, err := w.Read(t.Context(), Query{}); !apierror.HasStatus(err, http.StatusServiceUnavailable) {
		t.Errorf("reading gave %v", err)
	}
	w.startStorage()
	w.want(Query{TenantUID: "quiet"}, "meanwhile before")
	families, err := w.metrics.Gather()
	testenv.Must(t, err)
	kept := len(w.objects(Query{TenantUID: "noisy", Limit: MaxLimit}))
	lost := families[0].Metric[0].Counter.GetValue()
	if kept != maxPendingPerTenant || lost != 5 {
		t.Errorf("%d were kept, and %v lost", kept, lost)
	}
}

func TestAStoredEntryIsSmallAndStaysReadable(t *testing.T) {
	long := strings.Repeat("é\n", 1000)
	data := (Entry{Actor: Actor{Name: long, Team: long}, Object: long, Reason: long}).bounded().encode()
	if len(data) > 1024 || strings.Contains(string(data), `\`) {
		t.Errorf("got %s", data)
	}
	e, err := decode([]byte(`{"version":1,"id":"a","actor":{"kind":"key","name":"k"},"action":"putCode","changes":["code"],"status":200}`))
	if err != nil || e.Actor.Name != "k" || e.Action != "putCode" {
		t.Errorf("got %+v, %v", e, err)
	}
	if _, err := decode([]byte(`{"version":2}`)); err == nil {
		t.Error("a later format was taken for this one")
	}
}

func FuzzParseQuery(f *testing.F) {
	for _, query := range []string{
		"tenant=a&since=7d&until=2026-01-31T12:00:00+01:00", "tenant=*", "tenant=a.>", "limit=-1", "before=1e9",
	} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		q, err := ParseQuery(values, time.Now())
		if err == nil && (strings.ContainsAny(q.Tenant, "*>. ") || q.Limit < 1 || q.Limit > MaxLimit) ||
			err != nil && !apierror.HasStatus(err, http.StatusBadRequest) {
			t.Errorf("got %+v, %v", q, err)
		}
	})
}

func TestManyBusyAccountsPushOutNoEntryOfAQuietOne(t *testing.T) {
	w := newFixtureOfSize(t, perClass, 256<<10)
	defer lifecycle.Start(t.Context(), w.Trim)()
	w.Record(entry("quiet", "first", 200))
	w.Record(entry("quiet", "second", 200))
	const accounts, rounds = 50, 24
	for round := range rounds {
		for account := range accounts {
			w.Record(entry(types.UID(fmt.Sprint("busy", account)), round, 200))
		}
	}
	w.want(Query{Tenant: "acme", TenantUID: "quiet"}, "second first")
	busy := w.objects(Query{Tenant: "acme", TenantUID: "busy0"})
	if len(busy) == 0 || len(busy) == rounds || busy[0] != fmt.Sprint(rounds-1) {
		t.Errorf("a busy account has the entries %v, want its newest, and not all", busy)
	}
}
