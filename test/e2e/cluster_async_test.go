//go:build cluster

package e2e

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestClusterStoredCallScenarios(t *testing.T) {
	for _, scenario := range []func(*testing.T){TestAStoredCallArrivesAsADirectOneWould, TestAStoredCallIsRetriedAndThenADeadLetter, TestStoredCallsAtTheConsole} {
		t.Run(nameOf(scenario), scenario)
	}
}

func TestClusterStoredCallsOutlastEveryRole(t *testing.T) {
	r := cluster(t)
	outlastsACrash(t, r.server, func() { r.replace(t, append(r.pods(t, routers, storages), r.leader(t)), client.GracePeriodSeconds(0)) })
}
