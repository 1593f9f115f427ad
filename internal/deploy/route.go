package deploy

import (
	"context"
	"regexp"
	"slices"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/live"
	"github.com/tenon-faas/tenon/internal/refusal"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// variableName makes /users/{id} the same route as /users/{name}.
var variableName = regexp.MustCompile(`\{\w+`)

// rivalOf returns another trigger that takes some of the same requests, the first by name.
func rivalOf(trigger *fissionv1.HTTPTrigger, others []fissionv1.HTTPTrigger) *fissionv1.HTTPTrigger {
	shape := func(spec *fissionv1.HTTPTriggerSpec) string {
		return spec.Host + variableName.ReplaceAllString(RouteOf(spec), "{")
	}
	shared := func(method string) bool { return slices.Contains(trigger.Spec.AllMethods(), method) }
	for i, other := range others {
		if other.Name != trigger.Name && shape(&other.Spec) == shape(&trigger.Spec) && slices.ContainsFunc(other.Spec.AllMethods(), shared) {
			return &others[i]
		}
	}
	return nil
}

func routeTaken(rival *fissionv1.HTTPTrigger) error {
	return refusal.Taken("the route %s is taken by the trigger %s; choose another route, or other methods", RouteOf(&rival.Spec), rival.Name)
}

// winRoute decides between replicas that have each written a trigger for one route.
// At least one of them sees the other. It gives way, unless the other is unfinished
// and has the later name: then it waits to see whether that one does.
func (s *Service) winRoute(ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger) error {
	var outcome error
	var finished string
	err := live.Until(ctx, func() bool {
		var triggers fissionv1.HTTPTriggerList
		if outcome = s.List(ctx, t, &triggers); outcome != nil {
			return true
		}
		rival := rivalOf(trigger, triggers.Items)
		if rival == nil {
			return true
		}
		if outcome = routeTaken(rival); rival.Name < trigger.Name || rival.Name == finished {
			return true
		}
		theirs, err := find[tenonv1.FunctionSettings](ctx, s.Client, t, rival.Labels[functionLabel])
		if err == nil && !beingCreated(theirs) {
			finished = rival.Name // or it has given way since the list, which the next one shows
		}
		return false
	})
	if outcome != nil {
		return outcome
	}
	return err
}
