package timer

import (
	"testing"
	"time"
)

func TestATenantsTimersTogetherAreHeldToARate(t *testing.T) {
	for _, tt := range []struct {
		name          string
		quota, timers int64
		period        time.Duration
		// calls is how many are made in the first ten minutes, and wait is the longest wait.
		calls int
		wait  time.Duration
	}{
		{"all tick each second", 100, 100, time.Second, 100 + 10*600, 10 * time.Second},
		{"all tick at the full minute", 100, 100, time.Minute, 100 * 11, 0},
		{"a small quota", 5, 5, time.Second, 5 * 601, 0},
		{"a large quota", 300, 300, 10 * time.Second, 300 * 61, 0},
		{"no quota", 0, 300, time.Second, 300 * 601, 0},
	} {
		p, start := newCallLimiter(), at("2027-01-01T00:00:00Z")
		asksAt := make([]time.Duration, tt.timers)
		calls, longest := 0, time.Duration(0)
		for now := time.Duration(0); now <= 10*time.Minute; now += time.Second {
			for i := range asksAt {
				if asksAt[i] > now {
					continue
				}
				wait := p.reserve(tt.quota, start.Add(now)).Round(time.Millisecond)
				asksAt[i], longest = max(now+wait, now+tt.period), max(longest, wait)
				if now+wait <= 10*time.Minute {
					calls++
				}
			}
		}
		if calls != tt.calls || longest != tt.wait {
			t.Errorf("%s: %d calls and a wait of %s, want %d and %s", tt.name, calls, longest, tt.calls, tt.wait)
		}
	}
}
