package capacity

import (
	"testing"

	"github.com/tenon-faas/tenon/internal/base/machine"
)

func TestTheLowestLimitBoundsTheInstances(t *testing.T) {
	const plenty = machine.Unlimited
	for limits, want := range map[machine.Limits]int{
		{Descriptors: 20_000, Tasks: 32_768, Namespaces: plenty}: 2108,
		{Descriptors: plenty, Tasks: 32_768, Namespaces: plenty}: 2645,
		{Descriptors: plenty, Tasks: plenty, Namespaces: 100}:    50,
		{Descriptors: 1024, Tasks: plenty, Namespaces: 0}:        56,
		{Descriptors: plenty, Tasks: 10, Namespaces: plenty}:     1,
	} {
		if got := InstancesWithin(limits); got != want {
			t.Errorf("%+v: got %d, want %d", limits, got, want)
		}
	}
}
