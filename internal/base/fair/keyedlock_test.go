package fair

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestAKeyedLockHoldsUpOnlyItsOwnKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lock KeyedLock
		began := time.Now()
		takeAt := func(key string, want time.Duration) (release func()) {
			release, err := lock.Take(t.Context(), key)
			if err != nil || time.Since(began) != want {
				t.Fatalf("%s: got %v after %s, want the lock after %s", key, err, time.Since(began), want)
			}
			return release
		}
		time.AfterFunc(time.Minute, takeAt("a", 0))
		takeAt("b", 0)()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := lock.Take(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a waiter that gives up got %v", err)
		}
		takeAt("a", time.Minute)()
		synctest.Wait()
		if len(lock.locks) != 0 {
			t.Errorf("%d keys are kept at rest", len(lock.locks))
		}
	})
}
