package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenon-faas/tenon/internal/console/records"
)

// compareKey decides whether to import an API key that is missing here or differs. No flag brings back a revoked key,
// or undoes a change to a key. It must run after the tenant's other objects have been compared, which sets inUse.
func (inst installation) compareKey(ctx context.Context, f *exportFile, diff *tenantDiff, want *object) error {
	key, id := objectKey(want), want.GetName()
	if diff.actions[key] == differs {
		diff.actions[key] = withheld
		diff.notes = append(diff.notes,
			fmt.Sprintf("the API key %s was changed after the export, and stays as it is", id))
		return nil
	}
	if diff.history == nil && !diff.inUse {
		history, err := inst.records.Owner(ctx, diff.Name)
		if err != nil && !errors.Is(err, records.ErrUnsupported) {
			return fmt.Errorf("find out which API keys were revoked: %w", err)
		}
		diff.history = &history
	}
	// Only the console records what it revokes. In a namespace that is in use, kubectl may have deleted a key.
	if diff.inUse || diff.history.MayHaveRevoked(id, f.CreatedAt) {
		diff.actions[key] = withheld
		diff.notes = append(diff.notes,
			fmt.Sprintf("the API key %s was revoked after the export, and stays revoked", id))
	}
	return nil
}
