package console

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOpenRequestsShareOneCheckOfTheirKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c rechecks
		var checks atomic.Int64
		var revoked atomic.Bool
		errRevoked := errors.New("revoked")
		check := func() error {
			checks.Add(1)
			if revoked.Load() {
				return errRevoked
			}
			return nil
		}
		var requests []context.Context
		var stops []func()
		for range 100 {
			ctx, cancel := context.WithCancelCause(t.Context())
			requests = append(requests, ctx)
			stops = append(stops, c.watch(credentialID{"shop", "key"}, check, cancel))
		}
		other, cancel := context.WithCancelCause(t.Context())
		stops = append(stops, c.watch(credentialID{"shop", "other"}, func() error { return nil }, cancel))

		time.Sleep(10*recheckPeriod + time.Millisecond)
		if checks.Load() != 10 || requests[0].Err() != nil {
			t.Errorf("in 10 periods there were %d checks, and the request has %v", checks.Load(), requests[0].Err())
		}
		revoked.Store(true)
		time.Sleep(recheckPeriod)
		for _, ctx := range requests {
			if !errors.Is(context.Cause(ctx), errRevoked) || other.Err() != nil {
				t.Fatalf("the revoked key's request has %v, and the other's %v", context.Cause(ctx), other.Err())
			}
		}
		for _, stop := range stops {
			stop()
		}
		time.Sleep(time.Minute)
		if checks.Load() != 11 || len(c.open) != 0 {
			t.Errorf("at rest there have been %d checks, and %d credentials are kept", checks.Load(), len(c.open))
		}
	})
}
