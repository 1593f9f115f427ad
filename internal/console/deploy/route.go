package deploy

import (
	"context"
	"regexp"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	tenonv1 "github.com/tenon-faas/tenon/api/tenon/v1"
	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/internal/tenant"
)

// variableName makes /users/{id} the same route as /users/{name}.
var variableName = regexp.MustCompile(`\{\w+`)

// shapeOf is the same for triggers that have the same host and path.
func shapeOf(trigger *fissionv1.HTTPTrigger) string {
	return trigger.Spec.Host + variableName.ReplaceAllString(RouteOf(&trigger.Spec), "{")
}

// rivalOf returns another trigger that takes some of the same requests, the first by name, or nil.
// written may be zero.
func (s *Service) rivalOf(
	ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger, written live.Version,
) (*fissionv1.HTTPTrigger, error) {
	others, err := s.triggersAt(ctx, t, shapeOf(trigger), written)
	for i, other := range others {
		if other.Name != trigger.Name && len(intersect(other.Spec.AllMethods(), trigger.Spec.AllMethods())) > 0 {
			return &others[i], nil
		}
	}
	return nil, err
}

// checkRoute refuses a trigger that has a rival.
func (s *Service) checkRoute(ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger) error {
	rival, err := s.rivalOf(ctx, t, trigger, live.Version{})
	if rival != nil {
		return routeTaken(rival)
	}
	return err
}

func routeTaken(rival *fissionv1.HTTPTrigger) error {
	return apierror.Taken("the route %s is taken by the trigger %s; choose another route, or other methods", RouteOf(&rival.Spec), rival.Name)
}

// winRoute decides between replicas that have each written a trigger for one route.
// At least one of them sees the other. It gives way, unless the other is unfinished
// and has the later name: then it waits to see whether that one does.
func (s *Service) winRoute(ctx context.Context, t tenant.Tenant, trigger *fissionv1.HTTPTrigger) error {
	var outcome error
	var finished string
	err := lifecycle.Until(ctx, func() bool {
		var rival *fissionv1.HTTPTrigger
		rival, outcome = s.rivalOf(ctx, t, trigger, live.Written(trigger))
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
