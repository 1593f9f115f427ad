package usage

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

const (
	// followPeriod is how often a ledger looks at the journal.
	followPeriod = 500 * time.Millisecond
	// roundEntries starts a round before it is due, which bounds a ledger's memory.
	roundEntries = 100_000
)

// Round is the usage that is booked at one time. Every call is in exactly one.
type Round struct {
	// Number is no other round's.
	Number uint64
	Time   time.Time
	// Rows are by minute.
	Rows []Row
}

// LedgerOptions are what a ledger needs.
type LedgerOptions struct {
	Streams *stream.Conn
	Limits
	// Period is the least time between two rounds.
	Period time.Duration
	// Announce is given each round until it succeeds, and perhaps again. The round is the same each time, in any process.
	Announce func(context.Context, Round) error
	// Used hears of each tenant whose month has grown. It must not block.
	Used    func(tenant string)
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Ledger moves usage from the journal to the books. It is the leader's, but a second does no harm.
type Ledger struct {
	books
	opts LedgerOptions
	// months is nil until the ledger has first caught up.
	months   atomic.Pointer[months]
	stalled  prometheus.Gauge
	fullness *prometheus.GaugeVec
	warnings rate.Sometimes
}

// NewLedger returns one that does nothing until it runs.
func NewLedger(opts LedgerOptions) *Ledger {
	with := promauto.With(opts.Metrics)
	l := &Ledger{
		books: openBooks(opts.Streams, opts.Limits), opts: opts, warnings: rate.Sometimes{Interval: time.Minute},
		stalled: with.NewGauge(prometheus.GaugeOpts{Name: "tenon_usage_stalled", Help: "1 while the leader cannot book usage."}),
		fullness: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_usage_fullness", Help: "The share of its room that stored usage takes. At 1 the oldest goes before its time.",
		}, []string{"of"}),
	}
	l.fullness.WithLabelValues("minutes") // so that the series are there from the start
	l.fullness.WithLabelValues("totals")
	return l
}

// Known reports whether Month can be believed.
func (l *Ledger) Known() bool { return l.months.Load() != nil }

// Month returns what a tenant has used in the month of now, with what is not yet booked.
func (l *Ledger) Month(tenant types.UID, now time.Time) Counts {
	if m := l.months.Load(); m != nil {
		return m.of(tenant, now)
	}
	return Counts{}
}

// Run books until ctx ends. After any failure it starts again from what is stored.
func (l *Ledger) Run(ctx context.Context) {
	for {
		// A conflict is no fault: an import or another ledger has written.
		if err := l.keep(ctx); ctx.Err() == nil && !stream.IsConflict(err) {
			l.stalled.Set(1)
			l.warnings.Do(func() { l.opts.Log.Warn("usage cannot be booked just now", "error", err) })
		}
		if !lifecycle.Sleep(ctx, followPeriod) {
			return
		}
	}
}

func (l *Ledger) keep(ctx context.Context) error {
	if err := cmp.Or(l.minutes.Configure(ctx), l.totals.Configure(ctx)); err != nil {
		return err
	}
	s, err := l.resume(ctx)
	if err != nil {
		return err
	}
	for due := time.Now(); ctx.Err() == nil; {
		if err := s.follow(ctx, math.MaxUint64, roundEntries); err != nil {
			return err
		}
		full := len(s.open) >= roundEntries
		if !full {
			l.months.Store(s.month)
			for name := range s.used {
				l.opts.Used(name)
			}
			clear(s.used)
		}
		if full || s.read > s.booked.Through && !time.Now().Before(due) {
			due = time.Now().Add(l.opts.Period)
			if err := s.beginRound(ctx); err != nil {
				return err
			}
			if err := s.finishRound(ctx); err != nil {
				return err
			}
			l.measure(ctx)
		}
		if l.stalled.Set(0); !full {
			lifecycle.Sleep(ctx, followPeriod)
		}
	}
	return ctx.Err()
}

func (l *Ledger) measure(ctx context.Context) {
	for name, kept := range map[string]*stream.Stream{"minutes": l.minutes, "totals": l.totals} {
		if state, err := kept.State(ctx); err == nil {
			l.fullness.WithLabelValues(name).Set(float64(state.Bytes) / float64(l.opts.Size/2))
		}
	}
}

// session is a ledger's state from one failure to the next.
type session struct {
	*Ledger
	booked checkpoint
	// read is the journal's last batch that routers, open and month account for.
	read    uint64
	routers marks
	open    tally
	month   *months
	// used has the tenants that Used has yet to hear of.
	used map[string]bool
}

// resume finishes the round that an earlier session began, if there is one.
func (l *Ledger) resume(ctx context.Context) (*session, error) {
	booked, err := l.checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{Ledger: l, booked: booked, read: booked.Through, routers: booked.Routers.recent(), open: tally{}, month: newMonths(), used: map[string]bool{}}
	if booked.Round != nil {
		if err := s.replay(ctx, booked.Round.Through); err != nil {
			return nil, err
		}
		if err := s.finishRound(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.skipLost(ctx); err != nil {
		return nil, err
	}
	s.month = newMonths()
	return s, s.loadMonth(ctx, time.Now())
}

// skipLost fills a journal that has lost its end, as in a power failure, with
// empty batches. Real ones would get numbers that count as booked.
func (s *session) skipLost(ctx context.Context) error {
	state, err := s.journal.State(ctx)
	if err != nil || state.Last >= s.read {
		return err
	}
	s.opts.Log.Warn("the journal of usage has lost its end; calls from just before and after that are not counted", "batches", s.read-state.Last)
	for last := state.Last; last < s.read && err == nil; {
		last, err = s.journal.Append(ctx, "filler", "", tally{}.encode(header{}, nil))
	}
	return err
}

func (s *session) replay(ctx context.Context, through uint64) error {
	if err := s.follow(ctx, through, math.MaxInt); err != nil || s.read == through {
		return err
	}
	state, err := s.journal.State(ctx)
	if err != nil || state.First <= through && through <= state.Last {
		return cmp.Or(err, errors.New("a replica of the journal is behind"))
	}
	s.read = through // the journal has been lost, or else another ledger has booked it and the save fails
	return s.save(ctx, s.booked)
}

// follow reads the journal up to a batch, or until it holds so many entries.
func (s *session) follow(ctx context.Context, through uint64, entries int) error {
	for {
		messages, err := s.journal.Read(ctx, ">", s.read+1)
		if err != nil || len(messages) == 0 {
			return err
		}
		for _, message := range messages {
			if message.Sequence > through || len(s.open) >= entries {
				return nil
			}
			batch, err := decode(message.Data, "")
			if err != nil {
				return err
			}
			if s.read = message.Sequence; s.routers.admit(batch.header, message.Sequence) {
				for k, counts := range batch.tally {
					s.open.add(k, counts)
				}
				s.grow(batch.tally)
			}
		}
	}
}
