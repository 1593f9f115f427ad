package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenon-faas/tenon/internal/console/records"
)

// surveyKey decides about an API key that is missing here or differs. No flag brings back a revoked one, or undoes
// a change to one. It is called after the tenant's other objects have been surveyed.
func (s site) surveyKey(ctx context.Context, f *file, v *survey, want *object) error {
	key, id := describe(want), want.GetName()
	if v.actions[key] == differs {
		v.actions[key] = withheld
		v.notes = append(v.notes, fmt.Sprintf("the API key %s was changed after the export, and stays as it is", id))
		return nil
	}
	if v.history == nil && !v.inUse {
		history, err := s.records.Owner(ctx, v.Name)
		if err != nil && !errors.Is(err, records.ErrUnsupported) {
			return fmt.Errorf("find out which API keys were revoked: %w", err)
		}
		v.history = &history
	}
	// Only the console records what it revokes. In a namespace that is in use, kubectl may have deleted a key.
	if v.inUse || v.history.MayHaveRevoked(id, f.CreatedAt) {
		v.actions[key] = withheld
		v.notes = append(v.notes, fmt.Sprintf("the API key %s was revoked after the export, and stays revoked", id))
	}
	return nil
}
