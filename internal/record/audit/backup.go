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

// trimTimeout is how long an import waits for room. A trim reads the whole stream first.
const trimTimeout = 5 * time.Minute

// Export emits the entries of the namespaces in tenants, or with all of every tenant there has been, oldest first.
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

// Import takes in one export. Only one may run at a time.
type Import struct {
	trail *Trail
	// present holds, by a tenant's name and then by id, the entries that were there before the import.
	present map[string]map[string]place
	// counts holds how many entries each subject of those tenants has.
	counts map[string]int
}

type place struct {
	uid      types.UID
	sequence uint64
}

// Import begins one.
func (t *Trail) Import() *Import {
	return &Import{trail: t, present: map[string]map[string]place{}, counts: map[string]int{}}
}

// Add stores an entry that Export has emitted, unless it is there, and reports whether it did. An entry of the
// namespace with the UID from goes to the one with the UID to. If the trail has it under the first, it is moved.
func (i *Import) Add(ctx context.Context, tenant string, from, to types.UID, data []byte) (added bool, err error) {
	e, err := decode(data)
	if err != nil {
		return false, err
	}
	if e.Tenant != tenant || len(validation.IsDNS1123Label(string(e.TenantUID))) > 0 {
		return false, errors.New("it is no entry of that tenant")
	}
	if err := i.survey(ctx, tenant); err != nil {
		return false, err
	}
	moves := e.TenantUID == from && to != ""
	if moves {
		e.TenantUID = to
	}
	old, present := i.present[tenant][e.ID]
	// A full class would give up a newer entry for this one.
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

// store waits for [Trail.Trim] to make room if the stream is full.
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

func (i *Import) survey(ctx context.Context, tenant string) error {
	if i.present[tenant] != nil {
		return nil
	}
	present := map[string]place{}
	i.present[tenant] = present
	return i.trail.stream.Each(ctx, tenant+".>", func(message stream.Message) error {
		i.counts[message.Subject]++
		e, err := decode(message.Data)
		present[e.ID] = place{e.TenantUID, message.Sequence}
		return err
	})
}
