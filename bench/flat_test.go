package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func missed(rows []row) (names []string) {
	for _, r := range rows {
		if !r.met {
			names = append(names, strings.TrimSuffix(r.name, " meanwhile"))
		}
	}
	return names
}

// The leaks are sized by the default traffic. So this test fails if a change makes that traffic
// too thin to reveal a leak.
func TestFlatnessTellsLeaksFromNoise(t *testing.T) {
	var calls, visits, tenants float64
	for slot := range slots {
		for _, s := range script(3, slot, 10*time.Minute) {
			switch {
			case s.replace:
				tenants++
			case slot < hotSlots && s.function == 0:
				calls++
			default:
				visits++
			}
		}
	}
	const kibibyte = 1.0 / 1024
	for _, tt := range []struct {
		name   string
		change func(router, controller *resourceUse)
		want   []string
	}{
		{"nothing changes", func(_, _ *resourceUse) {}, nil},
		{"noise", func(r, c *resourceUse) {
			r.heap, r.goroutines, c.descriptors = r.heap+0.4, r.goroutines+4, c.descriptors+3
		}, nil},
		{"all shrinks", func(r, _ *resourceUse) { r.heap, r.goroutines, r.descriptors = 1, 1, 1 }, nil},
		{"a goroutine for each tenant", func(_, c *resourceUse) { c.goroutines += tenants }, []string{"goroutines"}},
		{"a descriptor for every other tenant", func(_, c *resourceUse) { c.descriptors += tenants / 2 }, []string{"descriptors"}},
		{"a connection for each rare call", func(r, _ *resourceUse) { r.descriptors += visits }, []string{"descriptors"}},
		{"32 KiB for each tenant", func(_, c *resourceUse) { c.heap += tenants * 32 * kibibyte }, []string{"live heap"}},
		{"64 bytes for each call", func(r, _ *resourceUse) { r.heap += calls / 16 * kibibyte }, []string{"live heap"}},
		{
			"one's loss hides no other's gain",
			func(r, c *resourceUse) { r.goroutines, c.goroutines = r.goroutines+tenants, c.goroutines-tenants },
			[]string{"goroutines"},
		},
		{"a restart hides all", func(_, c *resourceUse) { c.started += 300 }, []string{"heap, goroutines and descriptors"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			before := []resourceUse{{"router", 1000, 8, 90, 20}, {"controller", 1000, 30, 400, 40}}
			after := slices.Clone(before)
			tt.change(&after[0], &after[1])
			if rows := flatness(before, after, ""); !slices.Equal(missed(rows), tt.want) {
				t.Errorf("missed %q, want %q: %v", missed(rows), tt.want, rows)
			}
		})
	}
}
