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
	sp := r.tenant(t)
	for name, code := range map[string]string{"old": says("old"), "good": says("good"), "bad": "syntax error("} {
		sp.create(sp.objects(function{name: name, code: code})[:3]...)
	}
	sp.create(sp.split("up", "good", 98), sp.canary("up", "good", 1), sp.split("down", "bad", 99), sp.canary("down", "bad", 1))
	pods := r.pods(t, routers)
	testenv.Eventually(t, func() error {
		for i, path := range []string{"/up", "/down"} {
			fetch(t.Context(), "GET", "http://"+pods[i].Status.PodIP+":8888"+path, nil, "Host", sp.host())
		}
		return cmp.Or(sp.canaryIs("up", "succeeded", "Succeeded"), sp.canaryIs("down", "failed", "RolledBack"))
	})
	equal(t, "the weights", sp.weights("up"), "map[good:100 old:0]")
	equal(t, "the weights", sp.weights("down"), "map[bad:0 old:100]")
}
