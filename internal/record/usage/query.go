package usage

import (
	"net/url"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/timeparse"
)

// Period is what one row of a report covers. All are in UTC.
type Period string

// The periods.
const (
	Total  Period = "total"
	Month  Period = "month"
	Day    Period = "day"
	Hour   Period = "hour"
	Minute Period = "minute"
)

// Periods returns the names of all periods, the default first.
func Periods() []string {
	return []string{string(Total), string(Month), string(Day), string(Hour), string(Minute)}
}

func unix(at int64) time.Time { return time.Unix(at, 0).UTC() }

// seconds returns the greatest length that p can have.
func (p Period) seconds() int64 {
	switch p {
	case Minute:
		return 60
	case Hour:
		return 60 * 60
	case Day:
		return 24 * 60 * 60
	}
	return 31 * 24 * 60 * 60
}

// start returns the start of the period that contains the Unix time at.
func (p Period) start(at int64) int64 {
	if p == Month {
		return MonthOf(unix(at)).Unix()
	}
	return at - at%p.seconds()
}

// next returns the start of the period after the one which holds a Unix time.
func (p Period) next(at int64) int64 { return p.start(p.start(at) + p.seconds()) }

// MonthOf returns the start of the calendar month in UTC.
func MonthOf(t time.Time) time.Time {
	year, month, _ := t.UTC().Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
}

// Order is how the rows of one period are sorted.
type Order string

// The orders.
const (
	// ByName sorts by tenant and function. It is the default.
	ByName Order = "name"
	// ByCPU puts the most CPU time first.
	ByCPU Order = "cpu"
)

// Query selects usage, and says how to sum it.
type Query struct {
	// Tenant is a namespace's name, or blank for all. Without UID, it means every namespace that has had the name.
	Tenant string
	UID    types.UID
	// Function is blank for all.
	Function string
	// From is the first minute, and To the one after the last.
	From, To time.Time
	By       Period
	// WholeTenants sums each tenant's functions.
	WholeTenants bool
	Sort         Order

	// former are the UIDs that the namespace with UID had before it was imported.
	former []types.UID
}

// ParseQuery reads the parameters from, to, by, function, per and sort. Without from and to, the query
// covers this month. Any error is an [apierror.Error].
func ParseQuery(params url.Values, now time.Time) (Query, error) {
	q := Query{From: MonthOf(now), To: MonthOf(now).AddDate(0, 1, 0), By: Total, Function: params.Get("function")}
	for _, end := range []struct {
		name string
		into *time.Time
	}{{"from", &q.From}, {"to", &q.To}} {
		if text := strings.TrimSpace(params.Get(end.name)); text != "" {
			var ok bool
			// Someone who writes 0 means all time, and must not silently get an empty bill.
			*end.into, ok = timeparse.Parse(text, now)
			if !ok || text == "0" {
				return q, apierror.Invalid("%s is %.40q; %s", end.name, text, timeparse.Forms)
			}
		}
	}
	if strings.EqualFold(strings.TrimSpace(params.Get("to")), "now") {
		q.To = q.To.Add(time.Minute) // include the current minute
	}
	// Both ends are rounded down, so that adjacent ranges share no minute.
	q.From = q.From.UTC().Truncate(time.Minute)
	q.To = q.To.UTC().Truncate(time.Minute)
	if by := strings.ToLower(params.Get("by")); by != "" {
		q.By = Period(by)
	}
	per := strings.ToLower(params.Get("per"))
	q.WholeTenants = per == "tenant"
	if !q.WholeTenants && per != "" && per != "function" {
		return q, apierror.Invalid("per is %.40q; use function or tenant", per)
	}
	q.Sort = Order(strings.ToLower(params.Get("sort")))
	return q, q.check()
}

func (q Query) check() error {
	switch {
	case !slices.Contains(Periods(), string(q.By)):
		return apierror.Invalid("by is %.40q; use one of: %s", q.By, strings.Join(Periods(), ", "))
	case q.Sort != "" && q.Sort != ByName && q.Sort != ByCPU:
		return apierror.Invalid("sort is %.40q; use %s or %s", q.Sort, ByName, ByCPU)
	case q.From.Unix() < 0 || q.To.Year() > 9999:
		return apierror.Invalid("from and to must be in the years 1970 to 9999")
	case !q.From.Before(q.To):
		return apierror.Invalid("from (%s) must be a minute or more before to (%s), which is left out",
			q.From.Format(time.RFC3339), q.To.Format(time.RFC3339))
	case q.Tenant != "" && len(validation.IsDNS1123Label(q.Tenant)) > 0:
		return apierror.Invalid("tenant is %.80q; write the name of a namespace", q.Tenant)
	}
	return nil
}

func (q Query) wants(k key) bool {
	ours := q.UID == "" || k.UID == q.UID || slices.Contains(q.former, k.UID)
	return ours && (q.Function == "" || k.Function == q.Function)
}

// resolutionFor returns the coarsest resolution that can answer the query for the minute at.
func (q Query) resolutionFor(at int64) resolution {
	within := func(p Period) bool { return p.start(at) >= q.From.Unix() && p.next(at) <= q.To.Unix() }
	switch {
	case (q.By == Total || q.By == Month) && within(Month):
		return byMonth()
	case q.By != Minute && within(Hour):
		return byHour()
	}
	return byMinute()
}

func (q Query) covers(at int64) bool { return at >= q.From.Unix() && at < q.To.Unix() }
