package requests

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
)

// Page is a part of a function's log.
type Page struct {
	// Entries has the newest first.
	Entries []Entry
	// Next is the cursor of the next page, or blank if there is none.
	Next string
	// LeftOut counts the calls that were not kept, in the time that the page covers. It counts only the classes that
	// the query can select from, but cannot apply its other filters.
	LeftOut int64
}

// batch is a stored message whose entries are still packed.
type batch struct {
	batchHead
	sequence uint64
	packed   []byte
}

// end is above the position of each of the batch's entries.
func (b *batch) end() position { return position{b.Newest, b.sequence, math.MaxInt} }

type match struct {
	Entry
	at position
}

// Read returns the entries that q selects. It holds at most TenantBytes of batches in memory, and unpacks only those
// that the page can need. Any error is an [apierror.Error].
func (s *Store) Read(ctx context.Context, q Query) (Page, error) {
	q.Limit = min(cmp.Or(q.Limit, DefaultLimit), MaxLimit)
	batches, err := s.readBatches(ctx, &q)
	if err != nil {
		return Page{}, unavailable(err)
	}
	// One more match than the page takes shows whether there is a next page.
	var matches []match
	for _, b := range batches {
		if len(matches) > q.Limit && b.end().compare(matches[q.Limit].at) < 0 {
			break
		}
		if more := b.matches(&q); more != nil {
			matches = append(matches, more...)
			slices.SortFunc(matches, func(a, b match) int { return b.at.compare(a.at) })
			matches = matches[:min(len(matches), q.Limit+1)]
		}
	}
	var page Page
	var lowest position
	if len(matches) > q.Limit {
		matches = matches[:q.Limit]
		lowest = matches[q.Limit-1].at
		page.Next = lowest.String()
	}
	for _, m := range matches {
		page.Entries = append(page.Entries, m.Entry)
	}
	for _, b := range batches {
		if q.covers(b.end()) && b.end().compare(lowest) >= 0 {
			page.LeftOut += b.LeftOut
		}
	}
	return page, nil
}

// readBatches returns the batches whose class and time the query may want, the newest first.
func (s *Store) readBatches(ctx context.Context, q *Query) (batches []batch, err error) {
	for c := range classes {
		if !q.mayWant(c) {
			continue
		}
		seen := map[writeID]bool{}
		err := s.log.Each(ctx, q.subject()+"."+c.token(), func(m stream.Message) error {
			head, packed := parseBatch(m)
			tooOld := time.Unix(0, head.Newest).Before(q.Since)
			tooNew := q.before != position{} && head.Oldest > q.before.time
			if !tooOld && !tooNew && !seen[head.Write] {
				batches = append(batches, batch{head, m.Sequence, packed})
			}
			seen[head.Write] = true
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(batches, func(a, b batch) int { return b.end().compare(a.end()) })
	return batches, nil
}

// matches returns the batch's entries that the query selects. A batch that cannot be decoded has none.
func (b *batch) matches(q *Query) (found []match) {
	data, err := stream.Unpack(b.packed)
	if err != nil {
		return nil
	}
	// A search for an ID goes through the whole log, and parsing all of that would take far longer.
	if id, _ := json.Marshal(q.ID); q.ID != "" && !bytes.Contains(data, id) {
		return nil
	}
	var entries []Entry
	if json.Unmarshal(data, &entries) != nil {
		return nil
	}
	for i := range entries {
		e := &entries[i]
		if at := (position{e.Time.UnixNano(), b.sequence, i}); q.covers(at) && q.wants(e) {
			found = append(found, match{*e, at})
		}
	}
	return found
}
