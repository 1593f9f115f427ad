package audit

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/timeparse"
)

// The sizes of a page.
const (
	DefaultLimit = 100
	MaxLimit     = 1000
)

// Query selects entries. A field with the zero value matches every entry.
type Query struct {
	// Tenant is a namespace's name. Unless TenantUID is set too, it matches every namespace that has had the name.
	Tenant    string
	TenantUID types.UID
	// Actor matches an actor's name, team or kind.
	Actor, Action, Object, Outcome string
	Since, Until                   time.Time
	// Before continues a listing: it is the Next of the previous [Page].
	Before uint64
	Limit  int
}

// ParseQuery reads a Query from the parameters of a URL. Any error is an [apierror.Error].
func ParseQuery(values url.Values, now time.Time) (q Query, err error) {
	q = Query{
		Tenant:  values.Get("tenant"),
		Actor:   values.Get("actor"),
		Action:  values.Get("action"),
		Object:  values.Get("object"),
		Outcome: strings.ToLower(values.Get("outcome")),
	}
	if q.Tenant != "" && len(validation.IsDNS1123Label(q.Tenant)) > 0 {
		return q, apierror.Invalid("tenant is %.80q; write the name of a namespace", q.Tenant)
	}
	if !slices.Contains([]string{"", Done, Refused, Failed}, q.Outcome) {
		return q, apierror.Invalid("outcome is %.80q; use %s, %s or %s", q.Outcome, Done, Refused, Failed)
	}
	q.Limit, err = strconv.Atoi(cmp.Or(values.Get("limit"), strconv.Itoa(DefaultLimit)))
	if err != nil || q.Limit < 1 || q.Limit > MaxLimit {
		return q, apierror.Invalid("limit must be a number from 1 to %d; for more entries, ask again with before",
			MaxLimit)
	}
	if q.Before, err = strconv.ParseUint(cmp.Or(values.Get("before"), "0"), 10, 63); err != nil {
		return q, apierror.Invalid("before is %.80q; use the value of next from an earlier answer",
			values.Get("before"))
	}
	if q.Since, err = parseTime("since", values.Get("since"), now); err == nil {
		q.Until, err = parseTime("until", values.Get("until"), now)
	}
	return q, err
}

func parseTime(name, text string, now time.Time) (time.Time, error) {
	at, ok := timeparse.Parse(text, now)
	if !ok && text != "" {
		return at, apierror.Invalid("%s is %.80q; %s", name, text, timeparse.Forms)
	}
	return at, nil
}

func (q Query) filter() string {
	return cmp.Or(q.Tenant, "*") + "." + cmp.Or(string(q.TenantUID), "*") + ".*"
}

func (q Query) matches(e Entry) bool {
	is := func(wanted string, values ...string) bool {
		return wanted == "" ||
			slices.ContainsFunc(values, func(value string) bool { return strings.EqualFold(value, wanted) })
	}
	inTime := !e.Time.Before(q.Since) && (q.Until.IsZero() || e.Time.Before(q.Until))
	return inTime && is(q.Actor, e.Actor.Name, e.Actor.Team, e.Actor.Kind) &&
		is(q.Action, e.Action) && is(q.Object, e.Object) && is(q.Outcome, e.Outcome)
}
