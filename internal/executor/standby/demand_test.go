package standby

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The model keeps every request, and counts each window afresh.
func TestTheSizeIsThatOfTheBusiestRecentWindow(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bounds := Bounds{Min: rapid.IntRange(0, 3).Draw(t, "min")}
		bounds.Max = bounds.Min + rapid.IntRange(0, 12).Draw(t, "range")
		var d demand
		var counted []request
		windowUpTo := func(n int, at time.Time, matches func(request) bool) (count int) {
			for _, c := range counted[:n] {
				if at.Sub(c.at) < window && matches(c) {
					count++
				}
			}
			return count
		}
		sizeAt := func(at time.Time) int {
			size := bounds.Min
			for n, c := range counted {
				if at.Sub(c.at) < retention {
					size = max(size, windowUpTo(n+1, c.at, func(request) bool { return true }))
				}
			}
			return min(size, bounds.Max)
		}
		now := time.Unix(0, 0)
		for range rapid.IntRange(0, 60).Draw(t, "requests") {
			pauses := []time.Duration{0, 0, 0, time.Second, time.Second, window, retention / 2, retention}
			now = now.Add(rapid.SampledFrom(pauses).Draw(t, "pause"))
			if rapid.IntRange(0, 4).Draw(t, "request") > 0 {
				tenant := fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "tenant"))
				want := windowUpTo(len(counted), now, func(c request) bool { return c.tenant == tenant })
				if got := d.record(now, tenant); got != want {
					t.Fatalf("the tenant has had %d requests, want %d", got, want)
				}
				if want < perTenant {
					counted = append(counted, request{tenant, now})
				}
			}
			size, until := d.size(now, bounds)
			if size != sizeAt(now) || until.IsZero() != (size == bounds.Min) {
				t.Fatalf("the size is %d until %v, want %d", size, until, sizeAt(now))
			}
			if !until.IsZero() && (sizeAt(until.Add(-1)) != size || sizeAt(until) >= size) {
				t.Fatalf("the size of %d does not fall at %v", size, until)
			}
		}
	})
}
