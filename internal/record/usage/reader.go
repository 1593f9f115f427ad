package usage

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// The most rows in a report of one tenant, and of all.
const maxTenantRows, maxRows = 50_000, 250_000

// Reader answers queries, in any process. It sees a call as soon as its router has stored it.
type Reader struct{ store }

// NewReader returns a reader without contacting the server.
func NewReader(conn *stream.Conn) *Reader { return &Reader{openStore(conn, DefaultLimits())} }

// Read returns the sums that q asks for. Any error is an [apierror.Error].
func (r *Reader) Read(ctx context.Context, q Query) (Report, error) {
	q.By = cmp.Or(q.By, Total)
	q.From = q.From.UTC().Truncate(time.Minute)
	q.To = q.To.UTC().Truncate(time.Minute)
	if err := q.check(); err != nil {
		return Report{}, err
	}
	if q.UID != "" {
		former, err := r.formerUIDs(ctx, q.UID)
		if err != nil {
			return Report{}, apierror.Unavailable("the storage of usage", err)
		}
		q.former = former[q.UID]
	}
	sum := &queryRun{store: r.store, Query: q, sums: tally{}}
	for i := range shards {
		if shard := strconv.Itoa(i); q.Tenant == "" || shard == shardOf(q.Tenant) {
			if err := sum.readShard(ctx, shard); apierror.HasStatus(err, http.StatusBadRequest) {
				return Report{}, err
			} else if err != nil {
				return Report{}, apierror.Unavailable("the storage of usage", err)
			}
		}
	}
	return newReport(q, sum.sums), nil
}

// Month returns what a tenant has used in the month of now. Monthly caps are compared with this figure.
func (r *Reader) Month(ctx context.Context, tenant string, uid types.UID, now time.Time) (Counts, error) {
	report, err := r.Read(ctx, Query{
		Tenant:       tenant,
		UID:          uid,
		From:         MonthOf(now),
		To:           MonthOf(now).AddDate(0, 1, 0),
		WholeTenants: true,
	})
	return report.Total, err
}

// Successors returns, for each UID that an imported namespace has had elsewhere, the UID that it has here. Any error is
// an [apierror.Error].
func (r *Reader) Successors(ctx context.Context) (map[types.UID]types.UID, error) {
	lists, err := r.formerUIDs(ctx, "*")
	if err != nil {
		return nil, apierror.Unavailable("the storage of usage", err)
	}
	successors := map[types.UID]types.UID{}
	for uid, list := range lists {
		for _, former := range list {
			successors[former] = uid
		}
	}
	return successors, nil
}

// queryRun holds the state of one query while it runs.
type queryRun struct {
	store
	Query
	sums tally
	// whole is set for an export, which has no limit on rows and accepts minutes that are partly evicted.
	whole bool
	// inJournal has the batches in the shard's journal, under the keys that they will be aggregated to.
	inJournal map[key][]journalCounts
}

type journalCounts struct {
	sequence uint64
	counts   Counts
}

// readShard reads the journal, then the checkpoint, then the aggregated streams. That is the order
// in which usage moves, so a concurrent round hides nothing from the reader.
func (r *queryRun) readShard(ctx context.Context, shard string) error {
	saved, err := r.readJournal(ctx, shard)
	if err != nil {
		return err
	}
	done := map[resolution]int64{}
	for at := max(r.From.Unix(), saved.Earliest); at < r.To.Unix() && at <= saved.Latest; {
		from := r.resolutionFor(at)
		if at >= done[from] {
			if err := r.readSpan(ctx, from, at, shard); err != nil {
				return err
			}
			done[from] = from.span.next(at)
		}
		at = from.grain.next(at)
	}
	for k, batches := range r.inJournal {
		for _, batch := range batches {
			r.count(k, batch.counts)
		}
	}
	return r.checkSize()
}

func (r *queryRun) readJournal(ctx context.Context, shard string) (checkpoint, error) {
	var messages []stream.Message
	err := r.journal.Each(ctx, shard, func(message stream.Message) error {
		messages = append(messages, message)
		return nil
	})
	if err != nil {
		return checkpoint{}, err
	}
	saved, err := r.checkpoint(ctx)
	if err != nil {
		return saved, err
	}
	r.inJournal = map[key][]journalCounts{}
	for _, message := range messages {
		batch, err := decode(message.Data, r.Tenant)
		if err != nil {
			return saved, err
		}
		if message.Sequence <= saved.Through || !saved.Routers.admit(batch.header, message.Sequence) {
			continue
		}
		for k, counts := range batch.tally {
			if r.wants(k) && r.covers(k.Start) {
				k = k.in(r.resolutionFor(k.Start).grain)
				r.inJournal[k] = append(r.inJournal[k], journalCounts{message.Sequence, counts})
			}
		}
	}
	return saved, nil
}

func (r *queryRun) readSpan(ctx context.Context, from resolution, at int64, shard string) error {
	if from == byMinute() {
		return r.readMinutes(ctx, at, shard)
	}
	messages, err := r.readTotals(ctx, from.subject(at, shard)+"."+cmp.Or(r.Tenant, "*")+".>")
	if err != nil {
		return err
	}
	for _, message := range messages {
		totals, err := decode(message.Data, "")
		if err != nil {
			return err
		}
		for k, counts := range totals.tally {
			r.take(from, k, counts, totals.Through)
		}
	}
	return r.checkSize()
}

func (r *queryRun) readMinutes(ctx context.Context, at int64, shard string) error {
	seen := map[key]uint64{} // a round that another aggregator finishes appends its minutes again
	err := r.minutes.Each(ctx, byMinute().subject(at, shard), func(message stream.Message) error {
		added, err := decode(message.Data, r.Tenant)
		for k, counts := range added.tally {
			if added.Imported {
				r.take(byMinute(), k, counts, 0)
			} else if added.Through > seen[k] {
				seen[k] = added.Through
				r.take(byMinute(), k, counts, added.Through)
			}
		}
		return cmp.Or(err, r.checkSize())
	})
	if err != nil || r.whole {
		return err
	}
	return r.checkKept(ctx, at)
}

// checkKept refuses to answer from minutes that may have been evicted for newer ones.
func (r *queryRun) checkKept(ctx context.Context, at int64) error {
	message, err := r.minutes.Next(ctx, ">", 1)
	if err != nil || message == nil || message.Sequence == 1 {
		return err
	}
	oldest, err := decode(message.Data, r.Tenant)
	if err != nil || at > oldest.Latest {
		return err
	}
	return apierror.Invalid("single minutes are kept only after %s; before that, ask for whole hours",
		unix(oldest.Latest).Format(time.RFC3339))
}

// take counts an aggregated entry, and drops the journal's batches that the entry already includes.
func (r *queryRun) take(from resolution, k key, counts Counts, through uint64) {
	if !r.wants(k) || !r.covers(k.Start) || r.resolutionFor(k.Start) != from {
		return
	}
	r.count(k, counts)
	for len(r.inJournal[k]) > 0 && r.inJournal[k][0].sequence <= through {
		r.inJournal[k] = r.inJournal[k][1:]
	}
}

func (r *queryRun) count(k key, counts Counts) {
	if r.By == Total {
		k.Start = r.From.Unix()
	} else {
		k = k.in(r.By)
	}
	if r.WholeTenants {
		k.Function = ""
	}
	k.UID = cmp.Or(r.UID, k.UID)
	r.sums.add(k, counts)
}

func (r *queryRun) checkSize() error {
	limit := maxRows
	if r.Tenant != "" {
		limit = maxTenantRows
	}
	if len(r.sums) > limit && !r.whole {
		return apierror.Invalid("that is more than %d rows; ask for less time, or by a longer period", limit)
	}
	return nil
}
