package async

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// How many calls a page has.
const (
	DefaultLimit = 50
	MaxLimit     = 500
)

// Query picks some of a tenant's calls.
type Query struct {
	// State and Function may be blank, to match any. Waiting also matches the calls that run.
	State    State
	Function string
	Limit    int
	// before is the last entry of the previous page, or zero.
	before entry
}

// ParseQuery reads the URL parameters state, function, limit and before.
func ParseQuery(values url.Values) (Query, error) {
	q := Query{State: State(values.Get("state")), Function: values.Get("function"), Limit: DefaultLimit}
	var err error
	if !slices.Contains([]State{"", Waiting, Done, Dead, Discarded, Expired}, q.State) {
		return q, apierror.Invalid(
			"state is %.40q; write waiting (which has those that run), done, dead, discarded or expired", q.State)
	}
	if text := values.Get("limit"); text != "" {
		q.Limit, err = strconv.Atoi(text)
		if err != nil || q.Limit < 1 || q.Limit > MaxLimit {
			return q, apierror.Invalid("limit must be a whole number from 1 to %d", MaxLimit)
		}
	}
	if text := values.Get("before"); text != "" {
		since, id, _ := strings.Cut(text, "-")
		q.before.id = id
		q.before.since, err = strconv.ParseInt(since, 10, 64)
		if err != nil || !validID(id) {
			return q, apierror.Invalid("before must be the next of an earlier answer")
		}
	}
	return q, nil
}

// CallPage is some of a tenant's stored calls.
type CallPage struct {
	Calls  []StoredCall  `json:"calls" doc:"By when each came into its state, the latest first"`
	Next   string        `json:"next,omitempty" doc:"Send it as before, for more"`
	Counts map[State]int `json:"counts" doc:"How many the function has in each state, or else the tenant"`
	Held   CallRoom      `json:"held" doc:"The tenant's calls that wait, run or are dead letters. At either limit, new ones are refused"`
}

// CallRoom is a tenant's held calls beside its limits on them.
type CallRoom struct {
	Calls      int64 `json:"calls"`
	CallsLimit int64 `json:"calls_limit"`
	Bytes      int64 `json:"bytes"`
	BytesLimit int64 `json:"bytes_limit"`
}

// List returns a page of a tenant's calls. It counts and filters by their subjects, and reads only the records on the
// page.
func (s *Store) List(ctx context.Context, t tenant.Tenant, q Query) (CallPage, error) {
	ctx = asReader(ctx)
	limits := s.Limits(t)
	page := CallPage{
		Calls: []StoredCall{}, Counts: map[State]int{Waiting: 0, Done: 0, Dead: 0, Discarded: 0, Expired: 0},
		Held: CallRoom{CallsLimit: limits.Calls, BytesLimit: limits.Size},
	}
	entries, err := s.entries(ctx, t)
	if err != nil {
		return page, err
	}
	var picked []entry
	for _, e := range entries {
		if e.state.held() {
			page.Held.Calls++
			page.Held.Bytes += e.size
		}
		if q.Function != "" && e.function != q.Function {
			continue
		}
		page.Counts[e.state]++
		afterCursor := q.before.id == "" || newestFirst(q.before, e) < 0
		if afterCursor && (q.State == "" || e.state == q.State) {
			picked = append(picked, e)
		}
	}
	if len(picked) > q.Limit {
		picked = picked[:q.Limit]
		page.Next = fmt.Sprintf("%d-%s", picked[q.Limit-1].since, picked[q.Limit-1].id)
	}
	for _, e := range picked {
		call, err := s.load(ctx, t.UID, e.id)
		if err != nil {
			return page, err
		}
		if call != nil && (q.State == "" || call.stored.state == q.State) {
			page.Calls = append(page.Calls, call.Summary(Reader))
		}
	}
	return page, nil
}

// entries returns the current entry of each of a tenant's calls, the newest first. Fetching a whole index is costly for
// the server that all tenants share, so a tenant fetches one at a time.
func (s *Store) entries(ctx context.Context, t tenant.Tenant) ([]entry, error) {
	release, err := s.quotas.locks.Take(ctx, callsOf(t.UID))
	if err != nil {
		return nil, apierror.Unavailable("the storage of calls", err)
	}
	defer release()
	index, err := s.index(ctx, t.UID, callsOf(t.UID))
	current, _ := currentEntries(index.Subjects)
	return current, err
}
