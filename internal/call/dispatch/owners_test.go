package dispatch

import (
	"fmt"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/test/testenv"
)

// awaitOwners waits until a router knows just these owners, each as pod:namespace.
func (r *router) awaitOwners(want string) {
	r.t.Helper()
	testenv.Eventually(r.t, func() error {
		got := ""
		for _, pod := range []string{"a", "b", "c"} {
			if c, ok := r.owners.byPod.Load(pod); ok {
				got += fmt.Sprintf("%s:%s ", pod, c.(podOwner).Namespace)
			}
		}
		if got != want {
			return fmt.Errorf("the owners are %q, want %q", got, want)
		}
		return nil
	})
}

func TestRoutersKnowWhoseAStandbyPodIs(t *testing.T) {
	w := newWorld(t)
	hub := w.leader.Load()
	hub.AssignPod("a", "acme", "acme-uid")
	r := w.router(1)
	r.awaitOwners("a:acme ")
	hub.AssignPod("b", "globex", "globex-uid")
	hub.ReleasePod("a")
	r.awaitOwners("b:globex ")

	w.resign()
	if namespace, uid := r.PodOwner("b"); namespace != "globex" || uid != "globex-uid" {
		t.Errorf("while nobody leads, the owner is %q with the UID %q", namespace, uid)
	}
	w.lead()
	w.leader.Load().AssignPod("c", "initech", "initech-uid")
	r.awaitOwners("c:initech ")
}

func TestACallCanComeBeforeTheUpdateThatNamesItsPodsOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Dispatcher
		got := make(chan string, 2)
		for _, pod := range []types.UID{"assigned", "unassigned"} {
			go func() {
				namespace, _ := d.PodOwner(pod)
				got <- namespace
			}()
		}
		synctest.Wait()
		d.owners.apply([]podOwner{{Pod: "other", Namespace: "globex"}}, false)
		synctest.Wait()
		d.owners.apply([]podOwner{{Pod: "assigned", Namespace: "acme"}}, false)
		if first, second := <-got, <-got; first != "acme" || second != "" {
			t.Errorf("the owners are %q and %q", first, second)
		}
	})
}
