package ingress

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// arena has the router's own index of claims. Each thing in it is a second younger than the last.
type arena struct {
	t *testing.T
	route.Claims
	claimed  map[*fissionv1.HTTPTrigger]time.Time
	triggers []*fissionv1.HTTPTrigger
	requests []*request
	clock    int64
}

func newArena(t *testing.T) *arena {
	return &arena{t: t, claimed: map[*fissionv1.HTTPTrigger]time.Time{}}
}

func (a *arena) ClaimedSince(trigger *fissionv1.HTTPTrigger) (time.Time, bool) {
	since, ok := a.claimed[trigger]
	return since, ok
}

func (a *arena) now() time.Time {
	a.clock++
	return time.Unix(a.clock, 0)
}

func (a *arena) route(namespace string, s spec) *fissionv1.HTTPTrigger {
	trigger := triggerIn(namespace, fmt.Sprint("t", len(a.triggers)), s)
	pattern, err := route.Parse(cmp.Or(s.Prefix, trigger.Spec.RelativeURL), s.Prefix != "")
	testenv.Must(a.t, err)
	a.claimed[trigger], a.triggers = a.now(), append(a.triggers, trigger)
	a.Add(&route.Route{
		Tenant: namespace, Name: trigger.Name, Host: s.Host, Pattern: pattern, Methods: []string{"GET"}, Claim: a.claimed[trigger],
	})
	return trigger
}

func (a *arena) ask(trigger *fissionv1.HTTPTrigger) {
	d, err := newDraft(trigger, termsOf(plan.Ingress{Hosts: []string{"*", "api.test"}}))
	testenv.Must(a.t, err)
	a.requests = append(a.requests, &request{trigger: trigger, draft: d, since: a.now()})
}

// expect takes a part of each request's refusal, in the order of asking, or "" for none.
func (a *arena) expect(refusals ...string) {
	a.t.Helper()
	for _, r := range a.requests {
		r.refusal = nil
	}
	resolveConflicts(a.requests, a.triggers, a)
	for i, r := range a.requests {
		if (r.refusal == nil) != (refusals[i] == "") || !strings.Contains(fmt.Sprint(r.refusal), refusals[i]) {
			a.t.Errorf("request %d: got %v, want %q", i, r.refusal, refusals[i])
		}
	}
}

const hostTaken, pathTaken = "older claim on the host", "which it would cover"

func TestAHostHasOneHolder(t *testing.T) {
	a := newArena(t)
	edited := a.route("rival", at("shop.test", "/cart")) // older than all the rest, and asks last
	a.ask(a.route("acme", at("shop.test", "/a")))
	a.ask(edited)
	a.ask(a.route("acme", at("shop.test", "/b")))
	a.ask(a.route("rival", at("rival.test", "/a")))
	a.expect("", hostTaken, "", "")

	a.requests = a.requests[1:]
	a.expect(hostTaken, "", "") // its holder's first trigger has gone
	a.requests = a.requests[:1]
	a.expect("")
}

func TestARouteWithAHostHoldsIt(t *testing.T) {
	a := newArena(t)
	a.route("acme", spec{Host: "shop.test"})
	a.ask(a.route("rival", spec{Host: "shop.test", Prefix: "/other"}))
	a.ask(a.route("acme", at("shop.test", "/")))
	a.expect(hostTaken, "")
}

func TestASharedHostGoesByPaths(t *testing.T) {
	for _, host := range []string{"api.test", "*"} {
		a := newArena(t)
		on := func(own spec, path string) spec {
			own.IngressConfig = config{Host: host, Path: path}
			return own
		}
		edited := a.route("rival", on(spec{RelativeURL: "/old"}, "/shop"))
		cart := a.route("acme", on(spec{RelativeURL: "/shop/cart"}, "/shop/cart"))
		a.ask(a.route("rival", on(spec{Prefix: "/blog"}, "/blog")))
		a.ask(edited)
		a.ask(a.route("rival", on(spec{RelativeURL: "/shop"}, "/shop")))
		a.ask(a.route("rival", on(spec{RelativeURL: "/x"}, "/x/y|/shop")))
		a.ask(a.route("rival", on(spec{Prefix: "/shop/cart"}, "/shop/cart")))
		a.ask(cart)
		a.ask(a.route("acme", on(spec{RelativeURL: "/one"}, "/unrouted")))
		a.ask(a.route("rival", on(spec{RelativeURL: "/two"}, "/unrouted/")))
		a.expect("", pathTaken, "", pathTaken, pathTaken, "", "", "older Ingress")
	}
}

func TestATenantHasOnlySoMany(t *testing.T) {
	a := newArena(t)
	for i := range MaxIngresses + 1 {
		a.ask(triggerIn("acme", fmt.Sprint(i), spec{Host: "acme.fn.test"}))
	}
	a.ask(triggerIn("other", "t", spec{Host: "other.fn.test"}))
	a.expect(append(make([]string, MaxIngresses), "can have 1000", "")...)
}
