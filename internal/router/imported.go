package router

import (
	"time"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
)

// firstClaimTime is how long after its creation a served trigger has surely made its first claim.
const firstClaimTime = time.Minute

// importedTime returns the time that a trigger's claim had before an import, for as long as the trigger
// keeps its first claim. That ends as any claim does: when the route changes, or the tenancy.
func (s *space) importedTime(trigger *fissionv1.HTTPTrigger, route string) (time.Time, bool) {
	since, imported := s.imported.Of(trigger.UID)
	stored := trigger.Status.Claim
	switch {
	case !imported, stored != nil && stored.Route != route:
		return since, false
	case stored != nil && stored.Time.Time.Equal(since):
		return since, true
	}
	// In a namespace that was served already, the trigger makes a claim before the import can say how old it is.
	first := stored == nil || stored.Time.Time.Before(trigger.CreationTimestamp.Add(firstClaimTime))
	return since, first && trigger.Generation == 1
}
