package requests

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/timeparse"
)

// A page has DefaultLimit entries unless the query says otherwise, and never more than MaxLimit.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Query selects entries of one function's log. An entry must pass every filter that is set.
type Query struct {
	Key
	// Failed leaves out the calls that were Served.
	Failed      bool
	MinDuration time.Duration
	ID          string
	Revision    int64
	Stage       string
	Since       time.Time
	Limit       int
	// before is the position that the page starts below. It is zero for the first page.
	before position
}

// position orders the entries of a log: by arrival, and then by where they are stored.
type position struct {
	time     int64
	sequence uint64
	index    int
}

func (p position) compare(o position) int {
	return cmp.Or(cmp.Compare(p.time, o.time), cmp.Compare(p.sequence, o.sequence), cmp.Compare(p.index, o.index))
}

const cursorFormat = "%d-%d-%d"

func (p position) String() string { return fmt.Sprintf(cursorFormat, p.time, p.sequence, p.index) }

// ParseQuery reads the parameters failed, slow, min_duration, request_id, revision, stage, since, limit and cursor. A
// blank one counts as absent. Any error is an [apierror.Error].
func ParseQuery(params url.Values, now time.Time) (Query, error) {
	q := Query{ID: params.Get("request_id"), Stage: params.Get("stage"), Limit: DefaultLimit}
	var slow bool
	for _, param := range []struct {
		name, advice string
		parse        func(text string) (ok bool)
	}{
		{"failed", "write true or false", boolInto(&q.Failed)},
		{"slow", "write true or false", boolInto(&slow)},
		{"revision", "write a revision's number, such as 3", numberInto(&q.Revision, math.MaxInt64)},
		{"limit", fmt.Sprint("write a number from 1 to ", MaxLimit), numberInto(&q.Limit, MaxLimit)},
		{"min_duration", "write a duration such as 250ms or 2s", func(text string) bool {
			d, err := time.ParseDuration(text)
			q.MinDuration = d
			return err == nil && d >= 0
		}},
		{"since", timeparse.Forms, func(text string) (ok bool) {
			q.Since, ok = timeparse.Parse(text, now)
			return ok
		}},
		{"cursor", "take next from an earlier answer", func(text string) bool {
			_, err := fmt.Sscanf(text, cursorFormat, &q.before.time, &q.before.sequence, &q.before.index)
			return err == nil && q.before.String() == text
		}},
	} {
		if text := params.Get(param.name); text != "" && !param.parse(text) {
			return q, apierror.Invalid("%s is %.80q; %s", param.name, text, param.advice)
		}
	}
	if slow {
		q.MinDuration = max(q.MinDuration, Slow)
	}
	return q, nil
}

func boolInto(into *bool) func(string) bool {
	return func(text string) bool {
		value, err := strconv.ParseBool(text)
		*into = value
		return err == nil
	}
}

func numberInto[T int | int64](into *T, most int64) func(string) bool {
	return func(text string) bool {
		n, err := strconv.ParseInt(text, 10, 64)
		*into = T(n)
		return err == nil && n >= 1 && n <= most
	}
}

// mayWant reports whether a class can have an entry that the query selects.
func (q *Query) mayWant(c class) bool {
	switch c {
	case ordinaryCalls:
		return !q.Failed && q.MinDuration < Slow
	case slowCalls:
		return !q.Failed
	}
	return true
}

// wants applies the filters that the class of an entry does not decide.
func (q *Query) wants(e *Entry) bool {
	return e.Duration >= q.MinDuration &&
		(q.ID == "" || e.ID == q.ID) &&
		(q.Revision == 0 || e.Revision == q.Revision) &&
		(q.Stage == "" || e.Stage == q.Stage)
}

// covers reports whether a position is after Since, and below the cursor.
func (q *Query) covers(p position) bool {
	return !time.Unix(0, p.time).Before(q.Since) && (q.before == position{} || p.compare(q.before) < 0)
}
