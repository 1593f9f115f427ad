package audit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/store/stream"
)

// trimTimeout is how long an import waits for free space. It is long, because a trim first reads the whole stream.
const trimTimeout = 5 * time.Minute

// Export emits the entries of the namespaces in tenants, oldest first. If all is set, it emits the
// entries of every tenant that has ever existed.
func (t *Trail) Export(
	ctx context.Context, tenants map[string]types.UID, all bool, emit func(tenant string, data any) error,
) error {
	filter := ">"
	if len(tenants) == 1 && !all {
		for name := range tenants {
			filter = name + ".>"
		}
	}
	return t.stream.Each(ctx, filter, func(message stream.Message) error {
		e, err := decode(message.Data)
		if err != nil || !all && tenants[e.Tenant] != e.TenantUID {
			return err
		}
		return emit(e.Tenant, json.RawMessage(message.Data))
	})
}

// Import holds the state of one import of an export. Only one import may run at a time.
type Import struct {
	trail *Trail
	// present holds, by a tenant's name and then by id, the entries that were there before the import.
	present map[string]map[string]location
	// counts holds how many entries each subject of those tenants has.
	counts map[string]int
}

// location says under which namespace, and where in the stream, an entry is stored.
type location struct {
	uid      types.UID
	sequence uint64
}

// Import starts an import.
func (t *Trail) Import() *Import {
	return &Import{trail: t, present: map[string]map[string]location{}, counts: map[string]int{}}
}

// Add stores an entry that Export has emitted, unless the trail has it already, and reports whether
// it was stored. An entry of the namespace whose UID is from is assigned to the namespace whose UID
// is to. If the trail has the entry under from, the entry is moved.
func (i *Import) Add(ctx context.Context, tenant string, from, to types.UID, data []byte) (added bool, err error) {
	e, err := decode(data)
	if err != nil {
		return false, err
	}
	if e.Tenant != tenant || len(validation.IsDNS1123Label(string(e.TenantUID))) > 0 {
		return false, errors.New("it is no entry of that tenant")
	}
	if err := i.loadExisting(ctx, tenant); err != nil {
		return false, err
	}
	moves := e.TenantUID == from && to != ""
	if moves {
		e.TenantUID = to
	}
	old, present := i.present[tenant][e.ID]
	// A class that is full would drop a newer entry to store this one, so the entry is skipped.
	if present && (!moves || old.uid == to) || i.counts[e.subject()] >= perClass || time.Since(e.Time) > retention {
		return false, nil
	}
	id := e.ID + " " + string(e.TenantUID) // the server may still know the entry's own id, from before a move
	if err := i.store(ctx, id, e.bounded()); err != nil {
		return false, err
	}
	i.counts[e.subject()]++
	if present {
		err = i.trail.stream.Delete(ctx, old.sequence)
	}
	return true, err
}

// store appends an entry. If the stream is full, it waits for [Trail.Trim] to free space.
func (i *Import) store(ctx context.Context, id string, e Entry) error {
	deadline := time.Now().Add(trimTimeout)
	for {
		_, err := i.trail.stream.Append(ctx, e.subject(), id, e.encode())
		if !stream.IsFull(err) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the audit trail is full, and no controller makes room; run tenon doctor: %w", err)
		}
		if !lifecycle.Sleep(ctx, lastRetry) {
			return ctx.Err()
		}
	}
}

// loadExisting records a tenant's stored entries in present and counts, the first time that the tenant is seen.
func (i *Import) loadExisting(ctx context.Context, tenant string) error {
	if i.present[tenant] != nil {
		return nil
	}
	present := map[string]location{}
	i.present[tenant] = present
	return i.trail.stream.Each(ctx, tenant+".>", func(message stream.Message) error {
		i.counts[message.Subject]++
		e, err := decode(message.Data)
		present[e.ID] = location{e.TenantUID, message.Sequence}
		return err
	})
}
