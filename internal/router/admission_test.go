package router

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestTheRateIsThatOfATokenBucket(t *testing.T) {
	testenv.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		calls := plan.Calls{
			PerSecond: rapid.SampledFrom([]int64{1, 10, 1000}).Draw(t, "rate"),
			Burst:     rapid.Int64Range(1, 20).Draw(t, "burst"),
		}
		limits := newLimits(tenant.Tenant{}, "", calls)
		var now time.Duration
		var used counters
		const whole = 1000
		tokens := calls.Burst * whole
		for _, pause := range rapid.SliceOf(rapid.SampledFrom([]int64{0, 0, 0, 1, 30, 700, 5000})).Draw(t, "milliseconds") {
			now += time.Duration(pause) * time.Millisecond
			tokens = min(tokens+pause*calls.PerSecond, calls.Burst*whole)
			admitted := used.admit(limits, now) == nil
			if admitted != (tokens >= whole) {
				t.Fatalf("at %s, with %d thousandths of a token, admitted is %t", now, tokens, admitted)
			}
			if admitted {
				tokens -= whole
			}
		}
	})
}

func TestCallsAtOnceGetExactlyTheLimit(t *testing.T) {
	for _, calls := range []plan.Calls{{PerSecond: 50}, {InFlight: 50}, {PerSecond: 1, Burst: 50, InFlight: 1000}} {
		limits := newLimits(tenant.Tenant{}, "", calls)
		var used counters
		var admitted atomic.Int64
		var wg sync.WaitGroup
		for range 500 {
			wg.Go(func() {
				if used.admit(limits, time.Hour) == nil {
					admitted.Add(1)
				}
			})
		}
		wg.Wait()
		if admitted.Load() != 50 || used.inFlight.Load() != 50 {
			t.Errorf("%+v admits %d, and counts %d", calls, admitted.Load(), used.inFlight.Load())
		}
	}
}

func TestWhichHeadersAreForged(t *testing.T) {
	for name, want := range map[string][2]bool{ // from a stranger, and from a proxy
		"X-Fission-Params-Id": {true, true}, "X_fission_timer_name": {true, true}, "X.fission.timer": {true, true},
		"X_forwarded_for": {true, true}, "X-Forwarded-Port": {true, false}, "X-Real-Ip": {true, false},
		"X-Fissionable": {}, "X-Request-Id": {}, "X": {}, "Cookie": {},
	} {
		if got := [2]bool{isForged(name, false), isForged(name, true)}; got != want {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}
