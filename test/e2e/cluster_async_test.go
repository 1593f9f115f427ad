//go:build cluster

package e2e

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestClusterStoredCallsOutlastEveryRole(t *testing.T) {
	r := cluster(t)
	checkCallsOutlastCrash(t, r.server, func() {
		r.replace(t, append(r.pods(t, routers, storages), r.leader(t)), client.GracePeriodSeconds(0))
	})
}
