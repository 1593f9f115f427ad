package audit

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// maxScanned is how many entries a read scans before it returns a short page. It bounds the cost
// of a filter that matches little.
const maxScanned = 20_000

// Page holds entries, the newest first.
type Page struct {
	Entries []Entry `json:"entries"`
	Next    string  `json:"next,omitempty" doc:"The value of before for the next page, unless this is the last. A filter can leave a page short, or empty, that is not the last"`
}

type match struct {
	Entry
	sequence uint64
}

// Read returns one page of the entries that match q. Any error is an [apierror.Error].
func (t *Trail) Read(ctx context.Context, q Query) (Page, error) {
	page, err := t.read(ctx, q)
	if err != nil {
		err = apierror.Unavailable("storage", err)
	}
	return page, err
}

// read works backwards from the newest entry. A stream can only be read forwards, so it reads ever
// earlier ranges, each twice as long as the previous range.
func (t *Trail) read(ctx context.Context, q Query) (Page, error) {
	page := Page{Entries: []Entry{}}
	limit := cmp.Or(q.Limit, DefaultLimit)
	oldest, err := t.stream.Next(ctx, q.filter(), 1)
	if oldest == nil {
		return page, err
	}
	newest, err := t.stream.Last(ctx, q.filter())
	if newest == nil {
		return page, err
	}
	end := newest.Sequence + 1
	seen := map[string]bool{}
	if q.Before > 0 {
		end = min(end, q.Before)
	}
	for length, scanned := uint64(limit), 0; end > oldest.Sequence; length *= 2 {
		if scanned >= maxScanned {
			page.Next = strconv.FormatUint(end, 10)
			break
		}
		start := end - min(length, end-oldest.Sequence)
		matches, count, err := t.readRange(ctx, q, start, end)
		if err != nil {
			return page, err
		}
		for _, m := range slices.Backward(matches) {
			switch {
			case seen[m.ID]: // a duplicate, sent again after an outage that outlasted the server's memory of ids
			case len(page.Entries) == limit:
				page.Next = strconv.FormatUint(m.sequence+1, 10)
				return page, nil
			default:
				page.Entries = append(page.Entries, m.Entry)
				seen[m.ID] = true
			}
		}
		end = start
		scanned += count
	}
	return page, nil
}

// readRange returns the entries that match q among the sequence numbers [start, end), and how many it scanned.
func (t *Trail) readRange(ctx context.Context, q Query, start, end uint64) (matches []match, count int, err error) {
	for start < end {
		messages, err := t.stream.Read(ctx, q.filter(), start)
		if err != nil || len(messages) == 0 {
			return matches, count, err
		}
		for _, m := range messages {
			start = m.Sequence + 1
			if m.Sequence >= end {
				break
			}
			e, err := decode(m.Data)
			if err != nil {
				e = Entry{
					ID:      m.ID,
					Action:  "unknown",
					Outcome: Failed,
					Reason:  "the entry cannot be shown: " + err.Error(),
				}
			}
			count++
			if q.matches(e) {
				matches = append(matches, match{e, m.Sequence})
			}
		}
	}
	return matches, count, nil
}

// Route is the pattern under which the operator reads a Trail.
const Route = "GET /audit"

// ServeHTTP serves the entries of every tenant, so it must be mounted behind the check of the operator's token.
func (t *Trail) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var page Page
	q, err := ParseQuery(r.URL.Query(), time.Now())
	if err == nil {
		page, err = t.Read(r.Context(), q)
	}
	if refused, ok := errors.AsType[*apierror.Error](err); ok {
		refused.Write(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(page)
}
