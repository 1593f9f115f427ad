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

// maxLookedAt ends a page that a filter leaves short.
const maxLookedAt = 20_000

// Page holds entries, the newest first.
type Page struct {
	Entries []Entry `json:"entries"`
	Next    string  `json:"next,omitempty" doc:"The value of before for the next page, unless this is the last. A filter can leave a page short, or empty, that is not the last"`
}

type found struct {
	Entry
	sequence uint64
}

// Read returns a page. Its error is a refusal.
func (t *Trail) Read(ctx context.Context, q Query) (Page, error) {
	page, err := t.read(ctx, q)
	if err != nil {
		err = apierror.Unavailable("storage", err)
	}
	return page, err
}

// read goes back in stretches of growing length, since a stream can be read only forwards.
func (t *Trail) read(ctx context.Context, q Query) (Page, error) {
	page, limit := Page{Entries: []Entry{}}, cmp.Or(q.Limit, DefaultLimit)
	oldest, err := t.stream.Next(ctx, q.filter(), 1)
	if oldest == nil {
		return page, err
	}
	newest, err := t.stream.Last(ctx, q.filter())
	if newest == nil {
		return page, err
	}
	end, seen := newest.Sequence+1, map[string]bool{}
	if q.Before > 0 {
		end = min(end, q.Before)
	}
	for length, lookedAt := uint64(limit), 0; end > oldest.Sequence; length *= 2 {
		if lookedAt >= maxLookedAt {
			page.Next = strconv.FormatUint(end, 10)
			break
		}
		start := end - min(length, end-oldest.Sequence)
		matches, count, err := t.stretch(ctx, q, start, end)
		if err != nil {
			return page, err
		}
		for _, m := range slices.Backward(matches) {
			switch {
			case seen[m.ID]: // it was sent again, after an outage longer than the server remembers ids
			case len(page.Entries) == limit:
				page.Next = strconv.FormatUint(m.sequence+1, 10)
				return page, nil
			default:
				page.Entries, seen[m.ID] = append(page.Entries, m.Entry), true
			}
		}
		end, lookedAt = start, lookedAt+count
	}
	return page, nil
}

// stretch returns the entries that q takes, from start and before end, and how many it has looked at.
func (t *Trail) stretch(ctx context.Context, q Query, start, end uint64) (matches []found, count int, err error) {
	for start < end {
		messages, err := t.stream.Read(ctx, q.filter(), start)
		if err != nil || len(messages) == 0 {
			return matches, count, err
		}
		for _, m := range messages {
			if start = m.Sequence + 1; m.Sequence >= end {
				break
			}
			e, err := decode(m.Data)
			if err != nil {
				e = Entry{ID: m.ID, Action: "unknown", Outcome: Failed, Reason: "the entry cannot be shown: " + err.Error()}
			}
			if count++; q.takes(e) {
				matches = append(matches, found{e, m.Sequence})
			}
		}
	}
	return matches, count, nil
}

// Route is the pattern under which the operator reads a Trail.
const Route = "GET /audit"

// ServeHTTP answers for every tenant, so it goes behind the operator's token.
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
