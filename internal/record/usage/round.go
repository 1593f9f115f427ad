package usage

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// roundWriters is how many subjects a round writes at once.
const roundWriters = 8

// beginRound fixes which batches the round has.
func (s *session) beginRound(ctx context.Context) error {
	next := s.booked
	next.Round = &round{Through: s.read, Began: time.Now().UTC().Truncate(time.Millisecond)}
	return s.save(ctx, next)
}

// save fails if another ledger has written meanwhile.
func (s *session) save(ctx context.Context, next checkpoint) (err error) {
	if next.sequence, err = s.totals.Swap(ctx, checkpointSubject, s.booked.sequence, stream.PackJSON(next)); err == nil {
		s.booked = next
	}
	return err
}

// finishRound can be cut short anywhere, and done again.
func (s *session) finishRound(ctx context.Context) error {
	next := checkpoint{Through: s.read, Routers: s.routers.recent(), Earliest: s.booked.Earliest, Latest: s.booked.Latest}
	for k := range s.open {
		next.Earliest, next.Latest = min(cmp.Or(next.Earliest, k.Start), k.Start), max(next.Latest, k.Start)
	}
	if err := s.opts.Announce(ctx, Round{Number: s.read, Time: s.booked.Round.Began, Rows: s.open.rows()}); err != nil {
		return err
	}
	if err := s.book(ctx, header{Through: s.read, Latest: next.Latest}); err != nil {
		return err
	}
	if err := s.save(ctx, next); err != nil {
		return err
	}
	s.open, s.routers = tally{}, s.routers.recent()
	return s.journal.Purge(ctx, ">", s.read+1)
}

func (s *session) book(ctx context.Context, h header) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(roundWriters)
	for subject, part := range s.open.split(func(k key) string { return minuteShelf().subject(k.Start, shardOf(k.Tenant)) }) {
		for keys := range slices.Chunk(part.keys(), pageEntries) {
			writers.Go(func() error {
				_, err := s.minutes.Append(ctx, subject, "", part.encode(h, keys))
				return err
			})
		}
	}
	for _, to := range []shelf{hourShelf(), monthShelf()} {
		sums := tally{}
		for k, counts := range s.open {
			sums.add(k.in(to.grain), counts)
		}
		for subject, part := range sums.split(func(k key) string {
			return to.subject(k.Start, shardOf(k.Tenant)) + "." + k.Tenant + "." + string(k.UID)
		}) {
			writers.Go(func() error { return s.addTotals(ctx, subject, part, h.Through) })
		}
	}
	return writers.Wait()
}

// addTotals empties more into a subject's pages. A key stays on the page that it first found
// room on, and a page that already accounts for the round has had its share.
func (b books) addTotals(ctx context.Context, subject string, more tally, through uint64) error {
	for part := 0; len(more) > 0; part++ {
		name := subject + "." + strconv.Itoa(part)
		totals, sequence, err := b.lastPage(ctx, name)
		if err != nil {
			return err
		}
		due, changed := totals.Through < through, false
		for _, k := range more.keys() {
			if _, has := totals.tally[k]; has || due && len(totals.tally) < pageEntries {
				totals.tally.add(k, more[k])
				delete(more, k)
				changed = true
			}
		}
		if due && changed {
			if _, err := b.totals.Swap(ctx, name, sequence, totals.tally.encode(header{Through: through}, totals.tally.keys())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b books) lastPage(ctx context.Context, subject string) (page, uint64, error) {
	stored, err := b.totals.Last(ctx, subject)
	if err != nil || stored == nil {
		return page{tally: tally{}}, 0, err
	}
	last, err := decode(stored.Data, "")
	return last, stored.Sequence, err
}
