package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/kube/rbac"
)

func TestRowsAddUpOverRunsAndOutlastFailures(t *testing.T) {
	file := filepath.Join(t.TempDir(), "rows")
	first, err := openTable(file)
	if err != nil {
		t.Fatal(err)
	}
	failed := []bool{
		first.measure("half", func() ([]row, error) { return []row{{"a", "1", "≤ 2", true}}, errors.New("broken") }) != nil,
		first.measure("wild", func() ([]row, error) { panic("no samples") }) != nil,
		first.measure("inner", func() ([]row, error) { return nil, fmt.Errorf("reading: %w", errNoMetrics) }) != nil,
	}
	if !slices.Equal(failed, []bool{true, true, false}) {
		t.Errorf("the failures are %v", failed)
	}
	second, err := openTable(file)
	if err != nil {
		t.Fatal(err)
	}
	second.add(row{"b", "3\tor\nso", "≤ 2", false}, row{name: "c", measured: "4"})
	var got strings.Builder
	const want = `BENCHMARK   MEASURED                                     TARGET   RESULT
a           1                                            ≤ 2      met
half        FAILED                                       to run   MISSED
wild        FAILED                                       to run   MISSED
inner       not measured: it needs Tenon's own metrics
b           3 or so                                      ≤ 2      MISSED
c           4
`
	if err := second.print(&got); err != nil || got.String() != want {
		t.Errorf("%v\n%s", err, &got)
	}
}

func TestEachCostOfIdleTenantsCanMiss(t *testing.T) {
	const more = 1000
	at := func(router, controller float64) cost {
		return cost{watches: 90, pods: 1, requests: 200, roles: []roleCost{
			{role: rbac.Router, goroutines: 50, heap: 1<<20 + router*more*1024},
			{role: rbac.Controller, goroutines: 80, heap: 2<<20 + controller*more*1024},
		}}
	}
	for want, worsen := range map[string]func(*cost){
		"":                         func(c *cost) { c.requests += 20 },
		"goroutines of controller": func(c *cost) { c.roles[1].goroutines++ },
		"watches":                  func(c *cost) { c.watches++ },
		"pods":                     func(c *cost) { c.pods++ },
		"API requests":             func(c *cost) { c.requests += 21 },
		"live heap of router":      func(c *cost) { c.roles[0].heap++ },
		"live heap of controller":  func(c *cost) { c.roles[1].heap++ },
	} {
		many, missed := at(20, 60), []string{}
		worsen(&many)
		for _, r := range compareCosts(at(0, 0), many, fewTenants+more) {
			if !r.met {
				missed = append(missed, r.name)
			}
		}
		if len(missed) != min(len(want), 1) || !strings.HasPrefix(strings.Join(missed, ""), want) {
			t.Errorf("with worse %q, these miss: %q", want, missed)
		}
	}
}
