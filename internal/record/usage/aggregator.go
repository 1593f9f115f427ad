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
	// pollPeriod is how often the aggregator reads the journal.
	pollPeriod = 500 * time.Millisecond
	// roundEntries is the number of entries at which a round starts early. It bounds the aggregator's memory.
	roundEntries = 100_000
)

// Round is the usage that is aggregated in one step. Every call is in exactly one round.
type Round struct {
	// Number is unique to the round.
	Number uint64
	Time   time.Time
	// Rows are by minute.
	Rows []Row
}

// AggregatorOptions are the settings and dependencies of an aggregator.
type AggregatorOptions struct {
	Streams *stream.Conn
	Limits
	// Period is the minimum time between two rounds.
	Period time.Duration
	// Announce is called with each round until it succeeds, and may be called again after that. The
	// round is identical each time, in any process.
	Announce func(context.Context, Round) error
	// Used is called with each tenant whose usage this month has grown. It must not block.
	Used    func(tenant string)
	Metrics prometheus.Registerer
	Log     *slog.Logger
}

// Aggregator aggregates usage: it moves batches from the journal into the sums by minute, hour and month. It runs on
// the leader, but a second aggregator does no harm, because the checkpoint is written by compare-and-swap.
type Aggregator struct {
	store
	opts AggregatorOptions
	// months is nil until the aggregator has first caught up with the journal.
	months   atomic.Pointer[months]
	stalled  prometheus.Gauge
	fullness *prometheus.GaugeVec
	warnings rate.Sometimes
}

// NewAggregator returns an aggregator, which does nothing until Run is called.
func NewAggregator(opts AggregatorOptions) *Aggregator {
	with := promauto.With(opts.Metrics)
	a := &Aggregator{
		store: openStore(opts.Streams, opts.Limits), opts: opts, warnings: rate.Sometimes{Interval: time.Minute},
		stalled: with.NewGauge(prometheus.GaugeOpts{
			Name: "tenon_usage_stalled",
			Help: "1 while the leader cannot book usage.",
		}),
		fullness: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "tenon_usage_fullness",
			Help: "The share of its room that stored usage takes. At 1 the oldest goes before its time.",
		}, []string{"of"}),
	}
	a.fullness.WithLabelValues("minutes") // so that the series are there from the start
	a.fullness.WithLabelValues("totals")
	return a
}

// Known reports whether the aggregator has caught up, so that the results of Month are complete.
func (a *Aggregator) Known() bool { return a.months.Load() != nil }

// Month returns what a tenant has used in the month of now, including what is still in the journal.
func (a *Aggregator) Month(tenant types.UID, now time.Time) Counts {
	if m := a.months.Load(); m != nil {
		return m.of(tenant, now)
	}
	return Counts{}
}

// Run aggregates usage until ctx ends. After any failure, it starts again from what is stored.
func (a *Aggregator) Run(ctx context.Context) {
	for {
		// A conflict is not a failure: an import or another aggregator has written the checkpoint.
		if err := a.runSession(ctx); ctx.Err() == nil && !stream.IsConflict(err) {
			a.stalled.Set(1)
			a.warnings.Do(func() { a.opts.Log.Warn("usage cannot be booked just now", "error", err) })
		}
		if !lifecycle.Sleep(ctx, pollPeriod) {
			return
		}
	}
}

// runSession loads the stored state, and then reads the journal and runs rounds until the first error.
func (a *Aggregator) runSession(ctx context.Context) error {
	if err := cmp.Or(a.minutes.Configure(ctx), a.totals.Configure(ctx)); err != nil {
		return err
	}
	s, err := a.resume(ctx)
	if err != nil {
		return err
	}
	for due := time.Now(); ctx.Err() == nil; {
		if err := s.readBatches(ctx, math.MaxUint64, roundEntries); err != nil {
			return err
		}
		full := len(s.open) >= roundEntries
		if !full {
			a.months.Store(s.month)
			for name := range s.used {
				a.opts.Used(name)
			}
			clear(s.used)
		}
		if full || s.read > s.saved.Through && !time.Now().Before(due) {
			due = time.Now().Add(a.opts.Period)
			if err := s.beginRound(ctx); err != nil {
				return err
			}
			if err := s.finishRound(ctx); err != nil {
				return err
			}
			a.updateFullness(ctx)
		}
		a.stalled.Set(0)
		if !full {
			lifecycle.Sleep(ctx, pollPeriod)
		}
	}
	return ctx.Err()
}

// updateFullness updates the metric of how full the streams are.
func (a *Aggregator) updateFullness(ctx context.Context) {
	for name, kept := range map[string]*stream.Stream{"minutes": a.minutes, "totals": a.totals} {
		if state, err := kept.State(ctx); err == nil {
			a.fullness.WithLabelValues(name).Set(float64(state.Bytes) / float64(a.opts.Size/2))
		}
	}
}

// session is the aggregator's state in memory. It is discarded after any failure.
type session struct {
	*Aggregator
	saved checkpoint
	// read is the journal's last batch that is included in routers, open and month.
	read    uint64
	routers lastBatches
	// open is the usage that has been read from the journal, and belongs to the next round.
	open  tally
	month *months
	// used has the tenants that have yet to be passed to the Used callback.
	used map[string]bool
}

// resume starts a session from the stored checkpoint. If an earlier session left a round
// unfinished, it finishes that round first.
func (a *Aggregator) resume(ctx context.Context) (*session, error) {
	saved, err := a.checkpoint(ctx)
	if err != nil {
		return nil, err
	}
	s := &session{
		Aggregator: a,
		saved:      saved,
		read:       saved.Through,
		routers:    saved.Routers.recent(),
		open:       tally{},
		month:      newMonths(),
		used:       map[string]bool{},
	}
	if saved.Round != nil {
		if err := s.replay(ctx, saved.Round.Through); err != nil {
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

// skipLost pads a journal that has lost its end, as in a power failure, with empty batches. Otherwise
// new batches would get sequence numbers that the checkpoint counts as aggregated.
func (s *session) skipLost(ctx context.Context) error {
	state, err := s.journal.State(ctx)
	if err != nil || state.Last >= s.read {
		return err
	}
	s.opts.Log.Warn("the journal of usage has lost its end; calls from just before and after that are not counted",
		"batches", s.read-state.Last)
	for last := state.Last; last < s.read && err == nil; {
		last, err = s.journal.Append(ctx, "filler", "", tally{}.encode(header{}, nil))
	}
	return err
}

// replay reads the batches of an unfinished round again.
func (s *session) replay(ctx context.Context, through uint64) error {
	if err := s.readBatches(ctx, through, math.MaxInt); err != nil || s.read == through {
		return err
	}
	state, err := s.journal.State(ctx)
	if err != nil || state.First <= through && through <= state.Last {
		return cmp.Or(err, errors.New("a replica of the journal is behind"))
	}
	s.read = through // the journal was lost, or another aggregator finished the round and the save will fail
	return s.save(ctx, s.saved)
}

// readBatches adds the journal's batches to the session, up to the sequence number through, or
// until s.open has the given number of entries.
func (s *session) readBatches(ctx context.Context, through uint64, entries int) error {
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
			s.read = message.Sequence
			if s.routers.admit(batch.header, message.Sequence) {
				for k, counts := range batch.tally {
					s.open.add(k, counts)
				}
				s.addToMonth(batch.tally)
			}
		}
	}
}
