package main

import (
	"cmp"
	"slices"
	"testing"
	"time"
)

func TestScriptDependsOnlyOnTheSeed(t *testing.T) {
	if !slices.Equal(script(7, 0, time.Minute), script(7, 0, time.Minute)) {
		t.Error("one seed gave two scripts")
	}
	if slices.Equal(script(7, 0, time.Minute), script(8, 0, time.Minute)) {
		t.Error("two seeds gave one script")
	}
}

func TestScriptHasFewHotFunctionsAndManyRareOnes(t *testing.T) {
	const minutes = 10
	for seed := range uint64(20) {
		var hot, rare, replaced int
		for slot := range slots {
			steps := script(seed, slot, minutes*time.Minute)
			if !slices.IsSortedFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) }) {
				t.Fatalf("seed %d, slot %d: the steps are out of order", seed, slot)
			}
			var calls [2]int
			for _, s := range steps {
				if s.at >= minutes*time.Minute || s.replace && slot < hotSlots {
					t.Fatalf("seed %d, slot %d: %+v is too late, or replaces a hot tenant", seed, slot, s)
				}
				if s.replace {
					replaced++
				} else {
					calls[s.function]++
				}
			}
			for _, n := range calls {
				if n > 60*minutes {
					hot++
				} else if n < minutes {
					rare++
				}
			}
		}
		if hot != hotSlots || rare < 30 || replaced <= 2*goroutineSlack {
			t.Errorf("seed %d: of %d functions %d are hot and %d rare, and %d tenants are replaced", seed, 2*slots, hot, rare, replaced)
		}
	}
}
