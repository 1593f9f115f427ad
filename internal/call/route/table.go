package route

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// Route is one HTTPTrigger, ready to match. It never changes once in use.
type Route struct {
	Tenant, Name string
	// Host is blank for any host.
	Host    string
	Pattern *Pattern
	// Methods is sorted.
	Methods []string
	// KeepPrefix hands the function the whole path of a prefix route.
	KeepPrefix bool
	// Needs, unless it is 0, serves only the tenant itself and whoever brings one of these.
	Needs   Credentials
	Targets []Target
	// Closed, which only a public route has, is set once its trigger has become private. It is for calls that wait.
	Closed *atomic.Bool
	// Claim is since when the trigger has asked for this route.
	Claim time.Time
}

// Credentials is a set of the kinds that a tenant has.
type Credentials uint8

// The kinds.
const (
	APIKey Credentials = 1 << iota
	OIDC
	AnyCredential = APIKey | OIDC
)

// Target is a function, and its share of a route's calls.
type Target struct {
	Function string
	Weight   int64
}

// Request is what a route is chosen by.
type Request struct{ Host, Method, Path string }

// IsPrefix reports whether the route covers what lies below its pattern.
func (r *Route) IsPrefix() bool { return r.Pattern.prefix }

// Pick returns a function by weight. random(n) must return a number in [0, n).
func (r *Route) Pick(random func(int64) int64) string {
	if len(r.Targets) == 1 {
		return r.Targets[0].Function
	}
	var total int64
	for _, t := range r.Targets {
		total += t.Weight
	}
	n := random(total)
	for _, t := range r.Targets[1:] {
		if n -= t.Weight; n < 0 {
			return t.Function
		}
	}
	return r.Targets[0].Function
}

// byAge puts the older claim first.
func byAge(a, b *Route) int {
	if order := a.Claim.Compare(b.Claim); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
}

// Table is one tenant's routes, the most specific first. It never changes.
type Table []*Route

// NewTable takes over routes.
func NewTable(routes []*Route) Table {
	slices.SortFunc(routes, byPrecedence)
	return routes
}

func byPrecedence(a, b *Route) int { return cmp.Or(a.Pattern.compare(b.Pattern), byAge(a, b)) }

// Replace returns a table that has next and not old. Either may be nil.
func (t Table) Replace(old, next *Route) Table {
	if old == next {
		return t
	}
	routes := append(make(Table, 0, len(t)+1), t...)
	if at := slices.Index(routes, old); at >= 0 {
		routes = slices.Delete(routes, at, at+1)
	}
	if next == nil {
		return routes
	}
	at, _ := slices.BinarySearchFunc(routes, next, byPrecedence)
	return slices.Insert(routes, at, next)
}

// Alike returns the other routes that have the host and pattern of r, which may be nil.
func (t Table) Alike(r *Route) (alike []*Route) {
	if r == nil {
		return nil
	}
	for _, other := range t {
		if other != r && other.Host == r.Host && other.Pattern.same(r.Pattern) {
			alike = append(alike, other)
		}
	}
	return alike
}

// Match returns the most specific route: one for the request's host, else one for
// any host, else, with anyHost, one for another host. If there is none, allowed
// holds the methods that the path does have.
func (t Table) Match(req Request, anyHost bool) (best *Route, allowed []string) {
	for _, r := range t {
		switch {
		case r.Host != "" && r.Host != req.Host && (!anyHost || best != nil):
		case r.Host == "" && best != nil && best.Host == "":
		case !r.Pattern.Matches(req.Path):
		case !slices.Contains(r.Methods, req.Method):
			allowed = append(allowed, r.Methods...)
		case r.Host == req.Host:
			return r, nil
		default:
			best = r
		}
	}
	return best, allowed
}

// Twin returns an older route of the table that takes some of r's requests for
// no other reason than its age, or nil.
func (t Table) Twin(r *Route) *Route {
	for _, other := range t {
		if other == r {
			break
		}
		if other.Host == r.Host && other.Pattern.same(r.Pattern) && commonMethod(r, other) != "" {
			return other
		}
	}
	return nil
}

func commonMethod(a, b *Route) string {
	for _, method := range a.Methods {
		if slices.Contains(b.Methods, method) {
			return method
		}
	}
	return ""
}
