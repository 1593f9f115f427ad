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

// beginRound records in the checkpoint which batches belong to the round.
func (s *session) beginRound(ctx context.Context) error {
	next := s.saved
	next.Round = &round{Through: s.read, Began: time.Now().UTC().Truncate(time.Millisecond)}
	return s.save(ctx, next)
}

// save stores the checkpoint. It fails if another process has written the checkpoint since this session read it.
func (s *session) save(ctx context.Context, next checkpoint) (err error) {
	next.sequence, err = s.totals.Swap(ctx, checkpointSubject, s.saved.sequence, stream.PackJSON(next))
	if err == nil {
		s.saved = next
	}
	return err
}

// finishRound announces the round, adds it to the sums, advances the checkpoint and purges the
// journal. It is safe to interrupt at any point and to repeat.
func (s *session) finishRound(ctx context.Context) error {
	next := checkpoint{
		Through:  s.read,
		Routers:  s.routers.recent(),
		Earliest: s.saved.Earliest,
		Latest:   s.saved.Latest,
	}
	for k := range s.open {
		next.Earliest = min(cmp.Or(next.Earliest, k.Start), k.Start)
		next.Latest = max(next.Latest, k.Start)
	}
	if err := s.opts.Announce(ctx, Round{Number: s.read, Time: s.saved.Round.Began, Rows: s.open.rows()}); err != nil {
		return err
	}
	if err := s.writeSums(ctx, header{Through: s.read, Latest: next.Latest}); err != nil {
		return err
	}
	if err := s.save(ctx, next); err != nil {
		return err
	}
	s.open = tally{}
	s.routers = s.routers.recent()
	return s.journal.Purge(ctx, ">", s.read+1)
}

// writeSums adds the round's usage to the stored minutes, hours and months.
func (s *session) writeSums(ctx context.Context, h header) error {
	writers, ctx := errgroup.WithContext(ctx)
	writers.SetLimit(roundWriters)
	minuteSubject := func(k key) string { return byMinute().subject(k.Start, shardOf(k.Tenant)) }
	for subject, part := range s.open.split(minuteSubject) {
		for keys := range slices.Chunk(part.keys(), pageEntries) {
			writers.Go(func() error {
				_, err := s.minutes.Append(ctx, subject, "", part.encode(h, keys))
				return err
			})
		}
	}
	for _, to := range []resolution{byHour(), byMonth()} {
		sums := tally{}
		for k, counts := range s.open {
			sums.add(k.in(to.grain), counts)
		}
		subjectOf := func(k key) string {
			return to.subject(k.Start, shardOf(k.Tenant)) + "." + k.Tenant + "." + string(k.UID)
		}
		for subject, part := range sums.split(subjectOf) {
			writers.Go(func() error { return s.addTotals(ctx, subject, part, h.Through) })
		}
	}
	return writers.Wait()
}

// addTotals moves the entries of more into a subject's pages. A key stays on the first page that had
// space for it. A page that already includes the round is not written again.
func (b store) addTotals(ctx context.Context, subject string, more tally, through uint64) error {
	for part := 0; len(more) > 0; part++ {
		name := subject + "." + strconv.Itoa(part)
		totals, sequence, err := b.lastPage(ctx, name)
		if err != nil {
			return err
		}
		due := totals.Through < through
		changed := false
		for _, k := range more.keys() {
			if _, has := totals.tally[k]; has || due && len(totals.tally) < pageEntries {
				totals.tally.add(k, more[k])
				delete(more, k)
				changed = true
			}
		}
		if due && changed {
			data := totals.tally.encode(header{Through: through}, totals.tally.keys())
			if _, err := b.totals.Swap(ctx, name, sequence, data); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b store) lastPage(ctx context.Context, subject string) (page, uint64, error) {
	stored, err := b.totals.Last(ctx, subject)
	if err != nil || stored == nil {
		return page{tally: tally{}}, 0, err
	}
	last, err := decode(stored.Data, "")
	return last, stored.Sequence, err
}
