package standby

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// The model keeps every claim, and counts each span afresh.
func TestTheSizeIsThatOfTheBusiestRecentSpan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bounds := Bounds{Min: rapid.IntRange(0, 3).Draw(t, "min")}
		bounds.Max = bounds.Min + rapid.IntRange(0, 12).Draw(t, "range")
		var d demand
		var counted []claim
		spanUpTo := func(n int, at time.Time, matches func(claim) bool) (count int) {
			for _, c := range counted[:n] {
				if at.Sub(c.at) < span && matches(c) {
					count++
				}
			}
			return count
		}
		sizeAt := func(at time.Time) int {
			size := bounds.Min
			for n, c := range counted {
				if at.Sub(c.at) < memory {
					size = max(size, spanUpTo(n+1, c.at, func(claim) bool { return true }))
				}
			}
			return min(size, bounds.Max)
		}
		now := time.Unix(0, 0)
		for range rapid.IntRange(0, 60).Draw(t, "claims") {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, 0, 0, time.Second, time.Second, span, memory / 2, memory}).Draw(t, "pause"))
			if rapid.IntRange(0, 4).Draw(t, "claim") > 0 {
				tenant := fmt.Sprint(rapid.IntRange(0, 4).Draw(t, "tenant"))
				want := spanUpTo(len(counted), now, func(c claim) bool { return c.tenant == tenant })
				if got := d.note(now, tenant); got != want {
					t.Fatalf("the tenant has had %d claims, want %d", got, want)
				}
				if want < perTenant {
					counted = append(counted, claim{tenant, now})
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
