package router

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/kube"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// MaxRoutes is how many HTTPTriggers one tenant may have served.
const MaxRoutes = 5000

// tenantRoutes is one tenant's triggers.
type tenantRoutes struct {
	router *Router
	name   string
	tables atomic.Pointer[tables]
	terms  atomic.Pointer[terms]
	used   allowance
	series telemetry.TenantCalls
	// functionHosts holds the routes of each console function's host, by its first label.
	functionHosts tenant.Table[route.Table]

	mu sync.Mutex
	// space is nil once the tenant has been removed.
	space   *space
	entries map[string]*entry
}

// tables is what requests are matched against.
type tables struct {
	// own serves the tenant's own space, and shared the rest.
	own, shared route.Table
	prefix      string
}

// entry is what a trigger compiles to. It never changes once in use.
type entry struct {
	source
	claim fissionv1.Claim
	// route is nil if the trigger is not served.
	route   *route.Route
	shared  bool
	hosting hosting
	// closed is the route's flag, which passes from entry to entry while the trigger stays public.
	closed *atomic.Bool
	// problem is zero if there is none within the tenant.
	problem kube.Verdict
}

// source is all that an entry depends on.
type source struct {
	uid        types.UID
	generation int64
	space      space
	// missing is a function that the trigger names and that does not exist.
	missing  string
	overflow bool
	// private is set if any function that it names is.
	private bool
	// auth is the annotation's value, if hasAuth is set.
	auth    string
	hasAuth bool
	// recorded is the claim in the status, for a replica.
	recorded fissionv1.Claim
}

func (t *tenantRoutes) configure(s *space) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s == nil || t.space == nil || s.prefix != t.space.prefix {
		t.router.prefixes.set(t, t.space, false)
		t.router.prefixes.set(t, s, true)
	}
	t.space = s
	t.rebuild()
}

// rebuild replaces the tables. New claims go in before old ones go out, so a
// route that is only edited is never missing.
func (t *tenantRoutes) rebuild() {
	var triggers []*fissionv1.HTTPTrigger
	if t.space != nil {
		triggers = t.router.opts.Cluster.HTTPTriggers.In(t.name)
	}
	if len(triggers) > MaxRoutes {
		slices.SortFunc(triggers, kube.OlderFirst)
	}
	old, changed := t.entries, len(triggers) != len(t.entries)
	t.entries = make(map[string]*entry, len(triggers))
	for i, trigger := range triggers {
		e := old[trigger.Name]
		if from := t.sourceOf(trigger, i >= MaxRoutes); e == nil || e.source != from {
			e, changed = t.compile(trigger, from, e), true
			t.addHostingLocked(e.hosting)
		}
		t.entries[trigger.Name] = e
	}
	if changed {
		t.publish()
		t.eachClaim(t.entries, old, t.router.claims.Add)
		t.eachClaim(old, t.entries, t.router.claims.Remove)
		for name, e := range old {
			if t.entries[name] != e {
				t.removeHostingLocked(e.hosting)
			}
		}
	}
	for _, trigger := range triggers {
		t.queueReport(trigger, old == nil, changed)
	}
}

func (t *tenantRoutes) publish() {
	var own, shared []*route.Route
	for _, e := range t.entries {
		if e.route != nil {
			own = append(own, e.route)
		}
		if e.shared {
			shared = append(shared, e.route)
		}
	}
	next := &tables{own: route.NewTable(own), shared: route.NewTable(shared)}
	if t.space != nil {
		next.prefix = t.space.prefix
	}
	t.tables.Store(next)
}

// eachClaim applies change to the shared routes that are in entries and not in
// except, and has the routes that they overlap reported anew.
func (t *tenantRoutes) eachClaim(entries, except map[string]*entry, change func(*route.Route)) {
	for name, e := range entries {
		if e.shared && except[name] != e {
			t.changeClaim(e.route, change)
		}
	}
}

// changeClaim does the same for one route, which may be nil.
func (t *tenantRoutes) changeClaim(rt *route.Route, change func(*route.Route)) {
	if rt == nil {
		return
	}
	change(rt)
	if t.router.reporting.Load() {
		for _, other := range t.router.claims.Challengers(rt) {
			t.router.reports.Add(types.NamespacedName{Namespace: other.Tenant, Name: other.Name})
		}
	}
}

func (t *tenantRoutes) sourceOf(trigger *fissionv1.HTTPTrigger, overflow bool) source {
	from := source{uid: trigger.UID, generation: trigger.Generation, space: *t.space, overflow: overflow}
	from.auth, from.hasAuth = trigger.Annotations[AuthAnnotation]
	if claim := trigger.Status.Claim; claim != nil && t.router.opts.Replica {
		from.recorded = fissionv1.Claim{Route: claim.Route, Time: metav1.NewMicroTime(claim.Time.UTC())}
	}
	for name := range trigger.Spec.FunctionReference.Weights() {
		if fn := t.router.opts.Cluster.Functions.Get(t.name, name); fn == nil {
			from.missing = max(from.missing, name)
		} else if t.router.opts.Cluster.Settings.Get(t.name, name).Private(fn) {
			from.private = true
		}
	}
	return from
}

func (t *tenantRoutes) compile(trigger *fissionv1.HTTPTrigger, from source, old *entry) *entry {
	spec := &trigger.Spec
	e := &entry{source: from, claim: claimOf(trigger, t.space, old, t.router.opts.Replica)}
	needs, err := parseAuth(from.auth, from.hasAuth)
	if needs == 0 && from.private {
		needs = route.AnyCredential
	}
	e.closed = closedFlag(old, needs)
	if err = cmp.Or(trigger.Validate(), err); err != nil {
		e.problem = kube.Problem("Invalid", err.Error())
		return e
	}
	path := cmp.Or(spec.Prefix, spec.RelativeURL)
	pattern, err := route.Parse(path, spec.Prefix != "")
	switch {
	case err != nil:
		e.problem = kube.Problem("Invalid", fmt.Sprintf("The path %q cannot be used: %v", path, err))
		return e
	case from.overflow:
		e.problem = kube.Problem("TooManyRoutes", fmt.Sprintf("A tenant can have %d HTTPTriggers; delete some, or use a prefix.", MaxRoutes))
		return e
	case from.missing != "":
		e.problem = kube.Problem("FunctionNotFound", fmt.Sprintf("There is no Function %q in this namespace; create it.", from.missing))
		return e
	}
	rt := &route.Route{
		Tenant: t.name, Name: trigger.Name, Host: spec.Host, Pattern: pattern,
		Methods: spec.AllMethods(), KeepPrefix: spec.KeepPrefix, Needs: needs, Claim: e.claim.Time.Time,
		Closed: e.closed,
	}
	weights := spec.FunctionReference.Weights()
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		rt.Targets = append(rt.Targets, route.Target{Function: name, Weight: weights[name]})
	}
	var served bool
	if served, e.shared, e.problem = t.router.place(rt, t.space); served {
		e.route = rt
		e.hosting = hostingOf(rt, spec, t.space.prefix, e.shared)
	}
	return e
}

// closedFlag returns the [route.Route.Closed] of a trigger's next route. If that is private, it closes those before.
func closedFlag(old *entry, needs route.Credentials) *atomic.Bool {
	var flag *atomic.Bool
	if old != nil {
		flag = old.closed
	}
	if needs == 0 {
		return cmp.Or(flag, new(atomic.Bool))
	}
	if flag != nil {
		flag.Store(true)
	}
	return nil
}

// claimOf keeps a claim's time while the trigger asks for the same, and the
// tenant has stayed one. The status counts only as far as it can be true. For
// the process that writes it, what that remembers counts first.
func claimOf(trigger *fissionv1.HTTPTrigger, s *space, old *entry, replica bool) fissionv1.Claim {
	spec := &trigger.Spec
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %t %q %d %t",
		spec.Host, cmp.Or(spec.Prefix, spec.RelativeURL), spec.Prefix != "", spec.AllMethods(), s.since.UnixMicro(), s.shared))
	claim := fissionv1.Claim{Route: hex.EncodeToString(sum[:8])}
	claim.Time.Time = time.Now().UTC().Truncate(time.Microsecond)
	if since, ok := s.importedTime(trigger, claim.Route); ok {
		claim.Time.Time = since
		return claim
	}
	remembers, stored := old != nil && old.uid == trigger.UID, trigger.Status.Claim
	switch {
	case (replica || !remembers) && stored != nil && stored.Route == claim.Route &&
		!stored.Time.Time.Before(s.since) && !stored.Time.Time.Before(trigger.CreationTimestamp.Time):
		return *stored
	case remembers && old.claim.Route == claim.Route:
		return old.claim
	}
	return claim
}
