package e2e

import (
	"maps"
	"path"
	"slices"
	"sync"
	"testing"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// placement says where a test's instances run on a cluster. The harness picks the plans of the test's tenants by it.
type placement int

const (
	// byPlan leaves the plans alone: standard has workers, and team has pods.
	byPlan placement = iota
	inPods
	// inWorkers also fails the test if one of its tenants has had a function's pod.
	inWorkers
)

// These plans are the built-in ones, with their instances in the other place. Only a cluster has them.
const (
	standardInPods = "pods-standard"
	teamInWorkers  = "workers-team"
)

// placements holds a placement by the name of its test.
var placements sync.Map

// place sets the placement of a test and its subtests.
func place(t *testing.T, where placement) {
	placements.Store(t.Name(), where)
	t.Cleanup(func() { placements.Delete(t.Name()) })
}

func placementOf(t *testing.T) placement {
	for name := t.Name(); name != "."; name = path.Dir(name) {
		if where, ok := placements.Load(name); ok {
			return where.(placement)
		}
	}
	return byPlan
}

// placedPlan returns the plan that stands for a built-in one in the test's placement.
func placedPlan(t *testing.T, name string) string {
	switch where := placementOf(t); {
	case where == inPods && name == plan.Standard:
		return standardInPods
	case where == inWorkers && name == plan.Team:
		return teamInWorkers
	}
	return name
}

// placedSettings returns a plan's settings, with the test's placement among them.
func placedSettings(t *testing.T, settings object) object {
	where := placementOf(t)
	if where == byPlan {
		return settings
	}
	instances := object{"workers": where == inWorkers}
	given, _ := settings["instances"].(object)
	maps.Copy(instances, given)
	placed := maps.Clone(settings)
	placed["instances"] = instances
	return placed
}

// placedLabels returns a new namespace's labels, with the plan of the test's placement. Names and values alternate.
func placedLabels(t *testing.T, labels []string) []string {
	if at := slices.Index(labels, tenant.PlanLabel); at >= 0 {
		return slices.Replace(slices.Clone(labels), at+1, at+2, placedPlan(t, labels[at+1]))
	}
	if placementOf(t) == inWorkers {
		return append([]string{tenant.PlanLabel, teamInWorkers}, labels...)
	}
	return labels
}

// checkPlacementAtEnd fails a test that runs in workers if the namespace has had a function's pod by its end. Without
// this, a function that fell back to a pod would pass.
func (ns *testNamespace) checkPlacementAtEnd() {
	if placementOf(ns.t) == inWorkers {
		before := ns.srv.installed.podsEver(ns.name) // an earlier test may have had the name
		ns.t.Cleanup(func() { equal(ns.t, "function pods in "+ns.name, ns.srv.installed.podsEver(ns.name)-before, 0) })
	}
}
