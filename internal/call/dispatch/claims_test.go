package dispatch

import (
	"fmt"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/test/testenv"
)

// awaitClaims waits until a router knows just these, each as pod:namespace.
func (r *router) awaitClaims(want string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		got := ""
		for _, pod := range []string{"a", "b", "c"} {
			if c, ok := r.claims.byPod.Load(pod); ok {
				got += fmt.Sprintf("%s:%s ", pod, c.(claim).Namespace)
			}
		}
		if got != want {
			return fmt.Errorf("the claims are %q, want %q", got, want)
		}
		return nil
	})
}

func TestRoutersKnowWhoseAStandbyPodIs(t *testing.T) {
	w := newWorld(t)
	hub := w.leader.Load()
	hub.Claim("a", "acme", "acme-uid")
	r := w.router(1)
	r.awaitClaims("a:acme ")
	hub.Claim("b", "globex", "globex-uid")
	hub.Release("a")
	r.awaitClaims("b:globex ")

	w.resign()
	if namespace, uid := r.Claimant("b"); namespace != "globex" || uid != "globex-uid" {
		t.Errorf("while nobody leads, the claimant is %q with the UID %q", namespace, uid)
	}
	w.lead()
	w.leader.Load().Claim("c", "initech", "initech-uid")
	r.awaitClaims("c:initech ")
}

func TestACallCanComeBeforeTheNewsOfItsClaim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Dispatcher
		got := make(chan string, 2)
		for _, pod := range []types.UID{"claimed", "unclaimed"} {
			go func() {
				namespace, _ := d.Claimant(pod)
				got <- namespace
			}()
		}
		synctest.Wait()
		d.claims.take([]claim{{Pod: "other", Namespace: "globex"}}, false)
		synctest.Wait()
		d.claims.take([]claim{{Pod: "claimed", Namespace: "acme"}}, false)
		if first, second := <-got, <-got; first != "acme" || second != "" {
			t.Errorf("the claimants are %q and %q", first, second)
		}
	})
}
