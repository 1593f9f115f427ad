package console

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestLoopsGetTheirTenantsRateAndNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const perSecond, seconds, loops = 15, 20, 16
		var rs rateLimiter
		var served, refused atomic.Int64
		var all sync.WaitGroup
		end := time.Now().Add(seconds * time.Second)
		for range loops {
			all.Go(func() {
				for time.Now().Before(end) {
					err := rs.wait(t.Context(), rateKey{"greedy", changeRequests}, perSecond)
					if err == nil {
						served.Add(1)
					} else if apierror.HasStatus(err, http.StatusTooManyRequests) {
						refused.Add(1)
					}
				}
			})
		}
		time.Sleep(seconds / 2 * time.Second)
		began := time.Now()
		for _, key := range []rateKey{{"modest", changeRequests}, {"greedy", readRequests}, {"greedy", keyRequests}} {
			testenv.Must(t, rs.wait(t.Context(), key, perSecond))
		}
		if waited := time.Since(began); waited != 0 {
			t.Errorf("other tenants and kinds waited %s", waited)
		}
		all.Wait()
		const want = perSecond * (seconds + burstSeconds)
		if served.Load() < want-5 || served.Load() > want+5 {
			t.Errorf("%d were served, want about %d", served.Load(), want)
		}
		if most := int64(loops * seconds * time.Second / maxDelay); refused.Load() == 0 || refused.Load() > most {
			t.Errorf("%d were refused, want 1 to %d", refused.Load(), most)
		}

		time.Sleep(time.Minute)
		testenv.Must(t, rs.wait(t.Context(), rateKey{"another", readRequests}, perSecond))
		if rs.buckets.Len() != 1 {
			t.Errorf("it keeps %d buckets for one active tenant", rs.buckets.Len())
		}
	})
}

func TestOneRequestAfterTheOtherIsNeverRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rs rateLimiter
		for range 1000 {
			testenv.Must(t, rs.wait(t.Context(), rateKey{"script", changeRequests}, 15))
		}
	})
}
