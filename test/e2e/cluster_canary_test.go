//go:build cluster

package e2e

import (
	"cmp"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Each canary's calls go to one router only, so it can finish only by that router's counts.
func TestClusterCanariesHearEveryRouter(t *testing.T) {
	t.Parallel()
	r := cluster(t)
	ns := r.tenant(t)
	for name, code := range map[string]string{"old": says("old"), "good": says("good"), "bad": "syntax error("} {
		ns.create(ns.objects(function{name: name, code: code})[:3]...)
	}
	ns.create(ns.split("up", "good", 98), ns.canary("up", "good", 1), ns.split("down", "bad", 99), ns.canary("down", "bad", 1))
	pods := r.pods(t, routers)
	testenv.Eventually(t, func() error {
		for i, path := range []string{"/up", "/down"} {
			fetch(t.Context(), "GET", "http://"+pods[i].Status.PodIP+":8888"+path, nil, "Host", ns.host())
		}
		return cmp.Or(ns.canaryIs("up", "succeeded", "Succeeded"), ns.canaryIs("down", "failed", "RolledBack"))
	})
	equal(t, "the weights", ns.weights("up"), "map[good:100 old:0]")
	equal(t, "the weights", ns.weights("down"), "map[bad:0 old:100]")
}
