package usage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/goleak"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/timeparse"
	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// fixture is a real JetStream server, with the plans and the rounds that have been announced.
type fixture struct {
	t      testing.TB
	conn   *stream.Conn
	limits Limits
	plans  atomic.Pointer[plan.Set]

	mu     sync.Mutex
	rounds map[uint64]Round
}

func newFixture(t testing.TB) *fixture {
	server, err := stream.Embed(t.TempDir(), quiet())
	testenv.Must(t, err)
	w := &fixture{t: t, conn: server.Connect(), limits: DefaultLimits(), rounds: map[uint64]Round{}}
	t.Cleanup(func() { _ = w.conn.Close(); server.Close() })
	w.plans.Store(&plan.Set{"free": {}})
	return w
}

func (w *fixture) All() plan.Set { return *w.plans.Load() }

func (w *fixture) meter() *Meter {
	return NewMeter(MeterOptions{Streams: w.conn, Plans: w, FlushTimeout: time.Minute, Metrics: prometheus.NewRegistry(), Log: quiet()})
}

func (w *fixture) aggregator() *Aggregator {
	return NewAggregator(AggregatorOptions{
		Streams: w.conn, Limits: w.limits, Announce: w.announce, Used: func(string) {}, Metrics: prometheus.NewRegistry(), Log: quiet(),
	})
}

func (w *fixture) announce(_ context.Context, r Round) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if first, ok := w.rounds[r.Number]; ok && fmt.Sprint(first) != fmt.Sprint(r) {
		w.t.Errorf("round %d was announced as\n%.500s\nand then as\n%.500s", r.Number, fmt.Sprint(first), fmt.Sprint(r))
	}
	w.rounds[r.Number] = r
	return nil
}

func (w *fixture) announced() (sum Counts) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.rounds {
		for _, row := range r.Rows {
			sum.Add(row.Counts)
		}
	}
	return sum
}

// begin has a new leader read the journal, and begin a round if that has anything new.
func (w *fixture) begin() *session {
	w.t.Helper()
	s, err := w.aggregator().resume(w.t.Context())
	testenv.Must(w.t, err)
	testenv.Must(w.t, s.readBatches(w.t.Context(), math.MaxUint64, math.MaxInt))
	if s.read > s.saved.Through {
		testenv.Must(w.t, s.beginRound(w.t.Context()))
	}
	return s
}

func (w *fixture) aggregate() {
	w.t.Helper()
	if s := w.begin(); s.saved.Round != nil {
		testenv.Must(w.t, s.finishRound(w.t.Context()))
	}
}

// record has a new router count calls.
func (w *fixture) record(calls ...Call) {
	w.t.Helper()
	m := w.meter()
	for _, call := range calls {
		m.Record(call)
	}
	testenv.Must(w.t, m.flush(w.t.Context()))
}

func (w *fixture) read(q Query) Report {
	w.t.Helper()
	if q.From.IsZero() {
		q.From, q.To = unix(0), date("2100-01-01T00:00")
	}
	report, err := NewReader(w.conn).Read(w.t.Context(), q)
	testenv.Must(w.t, err)
	return report
}

func date(text string) time.Time {
	t, _ := timeparse.Parse(text, time.Time{})
	return t
}

// call returns a call that ran for one second with 1 GB of memory.
func call(tenant, function string, end time.Time) Call {
	return Call{
		Tenant:    tenant,
		TenantUID: types.UID("uid-" + tenant),
		Plan:      "free",
		Function:  function,
		End:       end,
		Ran:       time.Second,
		Memory:    1 << 30,
		BytesOut:  10,
	}
}

// unreliable is a journal whose appends fail as fate decides. It sends no id, as if every retry
// came after JetStream had forgotten the first attempt.
type unreliable struct {
	appender
	fate func() (stored, acknowledged bool)
}

func (u unreliable) Append(ctx context.Context, subject, _ string, data []byte) (sequence uint64, err error) {
	stored, acknowledged := u.fate()
	if stored {
		sequence, err = u.appender.Append(ctx, subject, "", data)
	}
	if !stored || !acknowledged {
		return 0, errors.New("no answer")
	}
	return sequence, err
}
