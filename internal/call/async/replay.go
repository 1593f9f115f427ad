package async

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/tenant"
)

const (
	// bulkTime is how long one request works on a tenant's dead letters before it reports how many remain.
	bulkTime = 30 * time.Second
	// maxRaces is how often a change is tried again after it lost a compare-and-swap.
	maxRaces = 10
)

// Replay queues a dead letter for delivery again, under the same ID and with a full number of tries.
func (s *Store) Replay(ctx context.Context, t tenant.Tenant, id string) (*Call, error) {
	return s.change(ctx, t, id, replay)
}

// Discard gives up a dead letter, or a call that waits. A try that is under way runs on, and its answer is dropped.
func (s *Store) Discard(ctx context.Context, t tenant.Tenant, id string) (*Call, error) {
	return s.change(ctx, t, id, func(c *Call) error {
		if !c.State.held() {
			return apierror.Conflict("the call is %s; only a dead letter, or one that waits, can be discarded", c.State)
		}
		c.end(Discarded)
		return nil
	})
}

func replay(c *Call) error {
	if c.State != Dead {
		return apierror.Conflict("the call is %s; only a dead letter can be replayed", c.State)
	}
	c.State = Waiting
	c.Due = time.Now().UTC()
	c.Ended = time.Time{}
	c.Failures = 0
	c.Replays++
	c.Result = nil
	c.Error, c.Detail = "", ""
	return nil
}

func (s *Store) change(ctx context.Context, t tenant.Tenant, id string, edit func(*Call) error) (*Call, error) {
	for range maxRaces {
		call, err := s.Get(ctx, t, id)
		if err != nil {
			return nil, err
		}
		if err := edit(call); err != nil {
			return nil, err
		}
		if err := s.save(context.WithoutCancel(ctx), call); !errors.Is(err, errChanged) {
			return call, err
		}
	}
	return nil, apierror.Conflict("other changes to the call keep getting in the way; try again")
}

// CallCount says how far a request for many dead letters has come.
type CallCount struct {
	Count     int `json:"count"`
	Remaining int `json:"remaining" doc:"Those for which there was no time. Ask again"`
}

// ReplayAll replays a function's dead letters, the oldest first. If function is "", it replays all the tenant's.
func (s *Store) ReplayAll(ctx context.Context, t tenant.Tenant, function string) (CallCount, error) {
	return s.changeDead(ctx, t, function, replay)
}

// DiscardAll discards the dead letters that ReplayAll would replay. It leaves waiting calls alone.
func (s *Store) DiscardAll(ctx context.Context, t tenant.Tenant, function string) (CallCount, error) {
	return s.changeDead(ctx, t, function, func(c *Call) error {
		if c.State != Dead {
			return apierror.Conflict("the call is %s", c.State)
		}
		c.end(Discarded)
		return nil
	})
}

func (s *Store) changeDead(
	ctx context.Context, t tenant.Tenant, function string, edit func(*Call) error,
) (CallCount, error) {
	entries, err := s.entries(ctx, t)
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		return e.state != Dead || function != "" && e.function != function
	})
	count := CallCount{Remaining: len(entries)}
	began := time.Now()
	for err == nil && count.Remaining > 0 && time.Since(began) < bulkTime {
		count.Remaining--
		_, err = s.change(ctx, t, entries[count.Remaining].id, edit)
		if err == nil {
			count.Count++
		} else if apierror.HasStatus(err, http.StatusConflict) || apierror.HasStatus(err, http.StatusNotFound) {
			err = nil // another request has replayed or discarded the call meanwhile
		}
	}
	return count, err
}
