package fair

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodDelaysAnotherByOneJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(4, 2)
		use := func(tenant string) {
			release, _ := s.Take(t.Context(), tenant)
			time.Sleep(time.Second)
			release()
		}
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { use("one") })
			wg.Go(func() { use("two") })
		}
		synctest.Wait()
		began := time.Now()
		use("quiet")
		if time.Since(began) > 2*time.Second {
			t.Errorf("one job of a second took %s", time.Since(began))
		}
		wg.Wait()
		if s.free != 4 || len(s.held)+len(s.waiting)+len(s.order) > 0 {
			t.Errorf("this is left: %+v", s)
		}
	})
}

func TestOneTenantCannotHoldAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSlots(2, 1)
		for i, tt := range []struct {
			tenant string
			gets   bool
		}{{"stuck", true}, {"stuck", false}, {"other", true}, {"third", false}} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			if _, err := s.Take(ctx, tt.tenant); (err == nil) != tt.gets {
				t.Errorf("%d: %s got %v", i, tt.tenant, err)
			}
			cancel()
		}
		if len(s.waiting)+len(s.order) > 0 {
			t.Errorf("those who gave up still wait: %+v", s)
		}
	})
}
