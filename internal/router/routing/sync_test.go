package routing

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/tenon-faas/tenon/internal/call/live"
	"github.com/tenon-faas/tenon/test/routingtest"
)

func TestAChangeOfOneFunctionLeavesTheOtherRoutesAlone(t *testing.T) {
	allocations := map[int]float64{}
	for _, functions := range []int{20, 500} {
		synctest.Test(t, func(t *testing.T) {
			api := &routingtest.API{}
			for i := range functions {
				name := fmt.Sprint("f", i)
				api.Put(routingtest.Function("shop", name))
				api.Put(routingtest.Trigger("shop", name, name, spec{RelativeURL: "/" + name}))
			}
			w := start(t, api, true, team("shop"))
			w.stop() // so that nothing else allocates
			routes := w.tenants.Get("shop")
			before := routes.published.current.Load().own
			allocations[functions] = testing.AllocsPerRun(100, func() {
				outdated := *routes.entries["f7"]
				outdated.inputs.generation--
				routes.entries["f7"] = &outdated
				if !w.Has(live.Change{Namespace: "shop", Function: live.Version{Name: "f7"}}) {
					t.Fatal("the controller does not have the change")
				}
			})
			after := routes.published.current.Load().own
			if len(after) != functions || slices.Equal(before, after) {
				t.Errorf("of %d routes there are %d, and one was replaced: %t", functions, len(after), !slices.Equal(before, after))
			}
			routes.publishAllLocked()
			if !slices.Equal(after, routes.published.current.Load().own) {
				t.Errorf("with %d routes, the table differs from one that is made afresh", functions)
			}
		})
	}
	if allocations[500] > 1.5*allocations[20] {
		t.Errorf("allocations for one change, by the number of functions: %v", allocations)
	}
}
