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

// The leaks are sized by the default traffic, so a change that makes that too thin to show one fails here.
func TestFlatnessTellsLeaksFromNoise(t *testing.T) {
	var calls, visits, tenants float64
	for seat := range seats {
		for _, s := range script(3, seat, 10*time.Minute) {
			switch {
			case s.replace:
				tenants++
			case seat < hotSeats && s.function == 0:
				calls++
			default:
				visits++
			}
		}
	}
	const kibibyte = 1.0 / 1024
	for _, tt := range []struct {
		name   string
		change func(router, controller *holdings)
		want   []string
	}{
		{"nothing changes", func(_, _ *holdings) {}, nil},
		{"noise", func(r, c *holdings) {
			r.heap, r.goroutines, c.descriptors = r.heap+0.4, r.goroutines+4, c.descriptors+3
		}, nil},
		{"all shrinks", func(r, _ *holdings) { r.heap, r.goroutines, r.descriptors = 1, 1, 1 }, nil},
		{"a goroutine for each tenant", func(_, c *holdings) { c.goroutines += tenants }, []string{"goroutines"}},
		{"a descriptor for every other tenant", func(_, c *holdings) { c.descriptors += tenants / 2 }, []string{"descriptors"}},
		{"a connection for each rare call", func(r, _ *holdings) { r.descriptors += visits }, []string{"descriptors"}},
		{"32 KiB for each tenant", func(_, c *holdings) { c.heap += tenants * 32 * kibibyte }, []string{"live heap"}},
		{"64 bytes for each call", func(r, _ *holdings) { r.heap += calls / 16 * kibibyte }, []string{"live heap"}},
		{"one's loss hides no other's gain", func(r, c *holdings) { r.goroutines, c.goroutines = r.goroutines+tenants, c.goroutines-tenants }, []string{"goroutines"}},
		{"a restart hides all", func(_, c *holdings) { c.started += 300 }, []string{"heap, goroutines and descriptors"}},
	} {
		t.Run(tt.name, func(t *testing.T) {
			before := []holdings{{"router", 1000, 8, 90, 20}, {"controller", 1000, 30, 400, 40}}
			after := slices.Clone(before)
			tt.change(&after[0], &after[1])
			if rows := flatness(before, after, ""); !slices.Equal(missed(rows), tt.want) {
				t.Errorf("missed %q, want %q: %v", missed(rows), tt.want, rows)
			}
		})
	}
}
