package records

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth/account"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/pki"
	"github.com/tenon-faas/tenon/internal/call/async"
	"github.com/tenon-faas/tenon/internal/call/versions"
	"github.com/tenon-faas/tenon/internal/record/audit"
	"github.com/tenon-faas/tenon/internal/record/usage"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// installation is a JetStream as the storage role runs it, with the stores that fill it.
type installation struct {
	t *testing.T
	Client
	conn   *stream.Conn
	plans  *tenant.Plans
	trail  *audit.Trail
	calls  *async.Store
	ledger *usage.Aggregator
	// billed counts the calls that billing hooks would be told of.
	billed atomic.Int64
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func newInstallation(t *testing.T) *installation {
	clients := testenv.NewCA(t).Identity(t, pki.Storage).Server(stream.Protocol, pki.Console)
	server, err := stream.Listen(t.TempDir(), "127.0.0.1:0", clients, quiet())
	testenv.Must(t, err)
	in := &installation{t: t, conn: server.Connect(), plans: tenant.NewPlans(plan.Set{plan.Team: {}})}
	in.trail = audit.New(in.conn, prometheus.NewRegistry(), quiet())
	in.calls = async.NewStore(in.conn, in.plans, prometheus.NewRegistry(), quiet())
	listener := httptest.NewServer(NewServer(in.conn, quiet()))
	in.URL = listener.URL
	t.Cleanup(func() {
		listener.Close()
		_ = in.trail.Close()
		_ = in.conn.Close()
		server.Close()
	})
	return in
}

func (in *installation) startLedger() {
	var last uint64
	in.ledger = usage.NewAggregator(usage.AggregatorOptions{
		Streams: in.conn, Limits: usage.DefaultLimits(), Used: func(string) {},
		Metrics: prometheus.NewRegistry(), Log: quiet(),
		Announce: func(_ context.Context, round usage.Round) error {
			for _, row := range round.Rows {
				if round.Number > last {
					in.billed.Add(row.Calls)
				}
			}
			last = round.Number
			return nil
		},
	})
	in.t.Cleanup(lifecycle.Start(context.Background(), in.ledger.Run))
}

func acme(uid types.UID) tenant.Tenant { return tenant.Tenant{Name: "acme", UID: uid, Plan: plan.Team} }

func (in *installation) meter(of tenant.Tenant, ends ...time.Time) {
	m := usage.NewMeter(usage.MeterOptions{
		Streams: in.conn, Plans: in.plans, FlushTimeout: time.Minute, Metrics: prometheus.NewRegistry(), Log: quiet(),
	})
	for _, end := range ends {
		m.Record(usage.Call{
			Tenant: of.Name, TenantUID: of.UID, Plan: of.Plan, Function: "f", End: end, Ran: time.Second,
		})
	}
	lifecycle.Start(in.t.Context(), m.Run)() // it stores its counts as it stops
}

// used returns the calls since a time, by the month, by the hour and by the minute. A blank UID means every tenant.
func (in *installation) used(uid types.UID, since time.Time) (calls [3]int64) {
	in.t.Helper()
	for i, by := range []usage.Period{usage.Month, usage.Hour, usage.Minute} {
		q := usage.Query{UID: uid, From: usage.MonthOf(since), To: usage.MonthOf(time.Now()).AddDate(0, 2, 0), By: by}
		if uid != "" {
			q.Tenant = "acme"
		} else if by == usage.Minute { // which would take a request for each hour and shard
			q.By = usage.Total
		}
		report, err := usage.NewReader(in.conn).Read(in.t.Context(), q)
		testenv.Must(in.t, err)
		calls[i] = report.Total.Calls
	}
	return calls
}

// backup is an export of the tenant acme.
type backup struct {
	uid    types.UID
	source Source
	text   []byte
}

func (in *installation) export(uid types.UID, all bool) (b backup) {
	in.t.Helper()
	var err error
	selection := Selection{Tenants: map[string]types.UID{"acme": uid}, All: all}
	b.source, err = in.Export(in.t.Context(), selection, func(text []byte) error {
		b.text = fmt.Appendf(b.text, "%s\n", text)
		return nil
	})
	testenv.Must(in.t, err)
	b.uid = uid
	return b
}

func (in *installation) restore(b backup, to types.UID) Added {
	in.t.Helper()
	moves := map[string]Move{"acme": {b.uid, to}}
	added, err := in.Import(in.t.Context(), Plan{b.source, moves}, func(w io.Writer) error {
		_, err := w.Write(b.text)
		return err
	})
	testenv.Must(in.t, err)
	return added
}

func await(t *testing.T, what string, get func() int64, want int64) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if got := get(); got != want {
			return fmt.Errorf("%s = %d, want %d", what, got, want)
		}
		return nil
	})
}

func TestUsageIsCarriedOnceAndNotBilledAgain(t *testing.T) {
	t.Parallel()
	a, b, c := newInstallation(t), newInstallation(t), newInstallation(t)
	now := time.Now()
	earlier := usage.MonthOf(now).Add(-time.Hour)
	a.meter(acme("a"), earlier, now)
	a.meter(tenant.Tenant{Name: "deleted", UID: "gone", Plan: plan.Team}, now)
	unaggregated := a.export("a", false)
	a.startLedger()
	a.meter(acme("a"), now)
	await(t, "calls billed", a.billed.Load, 4)
	aggregated := a.export("a", true)

	b.startLedger()
	b.meter(acme("b"), now)
	await(t, "calls billed", b.billed.Load, 1)
	b.restore(unaggregated, "b")
	testenv.Equal(t, "calls", b.used("b", earlier), [3]int64{3, 3, 3})
	testenv.Equal(t, "calls of all, from an export of one tenant", b.used("", earlier), [3]int64{3, 3, 3})
	b.restore(aggregated, "b")
	testenv.Equal(t, "records added by the same export", b.restore(aggregated, "b")[Usage], 0)
	testenv.Equal(t, "records added by an older one", b.restore(unaggregated, "b")[Usage], 0)
	testenv.Equal(t, "calls after a later export", b.used("b", earlier), [3]int64{4, 4, 4})
	testenv.Equal(t, "calls of all, from a whole export", b.used("", earlier), [3]int64{5, 5, 5})
	await(t, "calls towards the cap", func() int64 { return b.ledger.Month("b", now).Calls }, 3)
	testenv.Equal(t, "calls billed after the imports", b.billed.Load(), 1)

	c.restore(b.export("b", false), "c")
	testenv.Equal(t, "calls after a second move", c.used("c", earlier), [3]int64{4, 4, 4})

	a.restore(aggregated, "made-again")
	testenv.Equal(t, "calls of a namespace that was restored in place", a.used("made-again", earlier), [3]int64{3, 3, 3})
	testenv.Equal(t, "calls of all after that", a.used("", earlier), [3]int64{4, 4, 4})
}

func (in *installation) actions(uid types.UID) string {
	in.t.Helper()
	page, err := in.trail.Read(in.t.Context(), audit.Query{Tenant: "acme", TenantUID: uid})
	testenv.Must(in.t, err)
	var all []string
	for _, e := range page.Entries {
		all = append(all, e.Action)
	}
	return strings.Join(all, " ")
}

func TestTheAuditTrailAndRevokedKeysAreCarriedOnce(t *testing.T) {
	t.Parallel()
	a, b := newInstallation(t), newInstallation(t)
	for _, action := range []string{"first", "second"} {
		a.trail.Record(audit.Entry{Tenant: "acme", TenantUID: "a", Action: action, Status: http.StatusOK})
	}
	testenv.Must(t, a.trail.Close())
	owners := account.NewRecords(a.conn)
	testenv.Must(t, owners.Add(t.Context(), "acme", account.Record{Revoked: []string{"key"}}))
	testenv.Must(t, owners.Add(t.Context(), "deleted", account.Record{UID: "gone", Suspended: true}))
	exported := a.export("a", true)

	testenv.Equal(t, "entries added", b.restore(exported, "b")[Audit], 2)
	testenv.Equal(t, "entries added again", b.restore(exported, "b")[Audit], 0)
	testenv.Equal(t, "the trail", b.actions("b"), "second first")
	owner, err := b.Owner(t.Context(), "acme")
	testenv.Must(t, err)
	testenv.Equal(t, "the key is revoked", owner.MayHaveRevoked("key", time.Now()), true)
	owner, err = b.Owner(t.Context(), "deleted")
	testenv.Must(t, err)
	testenv.Equal(t, "the deleted tenant is suspended", owner.Suspended, true)
	testenv.Equal(t, "its record is marked as imported", owner.Imported, true)

	a.restore(exported, "made-again")
	testenv.Equal(t, "the trail of a namespace that was restored in place", a.actions("made-again"), "second first")
	testenv.Equal(t, "what its old UID keeps", a.actions("a"), "")
}

func TestStoredCallsAreCarriedOnce(t *testing.T) {
	t.Parallel()
	a, b := newInstallation(t), newInstallation(t)
	var ids []string
	for _, size := range []int{0, 10, 5000, 256 << 10, 700_000} {
		request := httptest.NewRequest(http.MethodPost, "/f", bytes.NewReader(bytes.Repeat([]byte{0xff}, size)))
		submission := async.Submission{Request: request, Body: request.Body, Ref: versions.Ref{Function: "f"}}
		call, err := a.calls.Accept(t.Context(), acme("a"), submission)
		testenv.Must(t, err)
		ids = append(ids, call.ID)
	}
	exported := a.export("a", false)
	testenv.Equal(t, "calls added", b.restore(exported, "b")[Call], len(ids))
	for _, id := range ids {
		call, err := b.calls.Get(t.Context(), acme("b"), id)
		testenv.Must(t, err)
		testenv.Equal(t, "the state", call.State, async.Waiting)
	}
	parts := func(of backup) int { return bytes.Count(of.text, []byte("////")) }
	testenv.Equal(t, "the bodies, exported again", parts(b.export("b", false)), parts(exported))

	// As when the calls have run, and their results have expired.
	for _, in := range []*installation{a, b} {
		testenv.Must(t, in.conn.Stream(stream.Config{Name: "calls"}).Purge(t.Context(), ">", 0))
	}
	testenv.Equal(t, "calls added again", b.restore(exported, "b")[Call], 0)
	testenv.Equal(t, "calls added where they came from", a.restore(exported, "a")[Call], 0)
	testenv.Equal(t, "calls added after the loss of the streams", newInstallation(t).restore(exported, "a")[Call], len(ids))
}

func TestAnExportFromStreamsThatAreAwayFails(t *testing.T) {
	t.Parallel()
	a := newInstallation(t)
	testenv.Must(t, a.conn.Close())
	_, err := a.Export(t.Context(), Selection{All: true}, func([]byte) error { return nil })
	if err == nil || !strings.Contains(err.Error(), "cannot be read") {
		t.Errorf("got %v", err)
	}
}

func FuzzEachLine(f *testing.F) {
	f.Add("{\"kind\":\"call\",\"tenant\":\"acme\",\"data\":{}}\r\n\n{")
	f.Fuzz(func(t *testing.T, text string) {
		_ = EachLine(strings.NewReader(text), func(_ Line, line []byte) error {
			if bytes.ContainsRune(line, '\n') || !strings.Contains(text, string(line)) {
				t.Errorf("%q is no line of %q", line, text)
			}
			return nil
		})
	})
}
