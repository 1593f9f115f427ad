package deploy

import (
	"context"
	"regexp"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// variableName matches the name of a route's variable. Without the names, /users/{id} is the same route as
// /users/{name}.
var variableName = regexp.MustCompile(`\{\w+`)

// routeKey returns a text that is the same for triggers with the same host and path.
func routeKey(trigger *fissionv1.HTTPTrigger) string {
	return trigger.Spec.Host + withoutNames(RouteOf(&trigger.Spec))
}

func withoutNames(route string) string { return variableName.ReplaceAllString(route, "{") }

// conflictingTrigger returns another trigger that takes some of the same requests, the first by name, or nil. For
// written, which may be zero, see [Query].
func (o *Objects) conflictingTrigger(
	ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger, written live.Version,
) (*fissionv1.HTTPTrigger, error) {
	candidates, err := o.triggersAt(ctx, t, routeKey(trigger), written)
	for i, other := range candidates {
		if other.Name != trigger.Name && len(intersect(other.Spec.AllMethods(), trigger.Spec.AllMethods())) > 0 {
			return &candidates[i], nil
		}
	}
	return nil, err
}

// checkRoute refuses a trigger whose route and methods another trigger has taken.
func (o *Objects) checkRoute(ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger) error {
	other, err := o.conflictingTrigger(ctx, t, trigger, live.Version{})
	if other != nil {
		return routeTaken(other)
	}
	return err
}

func routeTaken(other *fissionv1.HTTPTrigger) error {
	return apierror.Conflict("the route %s is taken by the trigger %s; choose another route, or other methods",
		RouteOf(&other.Spec), other.Name)
}

// resolveRouteRace decides between replicas that have each created a trigger for the same route. At least one of them
// sees the other's trigger, and is refused. The exception is that the other create is unfinished and its trigger has
// the later name: then this one waits to see whether the other withdraws.
func (w *Writer) resolveRouteRace(ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger) error {
	var outcome error
	var finished string
	err := lifecycle.Until(ctx, func() bool {
		var other *fissionv1.HTTPTrigger
		other, outcome = w.conflictingTrigger(ctx, t, trigger, live.Written(trigger))
		if other == nil {
			return true
		}
		outcome = routeTaken(other)
		if other.Name < trigger.Name || other.Name == finished {
			return true
		}
		theirs, err := find[fissionv1.Function](ctx, w.Client, t, other.Labels[FunctionLabel])
		if err == nil && !beingCreated(theirs) {
			// The other create has finished, or has withdrawn since the list. The next list shows which.
			finished = other.Name
		}
		return false
	})
	if outcome != nil {
		return outcome
	}
	return err
}
