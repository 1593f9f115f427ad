package e2e

import (
	"cmp"
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestFastTimersTakeTurnsAndLeaveOthersAlone(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "node")
	greedy := shared(t).tenantOnPlan(t, object{"quotas": object{"timeTriggers": 100}})
	modest := shared(t).tenant(t)
	for _, ns := range []*testNamespace{greedy, modest} {
		ns.deploy(function{name: "f", code: says("x")})
	}
	for i := range 40 {
		greedy.create(greedy.timer(fmt.Sprint("fast-", i), "f", "@every 1s"))
	}
	greedy.awaitEvent("TicksDelayed", "100 calls in 10 s")

	delayed := time.Now()
	for _, ns := range []*testNamespace{greedy, modest} {
		ns.create(ns.timer("another", "f", "@every 2s"))
	}
	for _, ns := range []*testNamespace{greedy, modest} {
		testenv.Eventually(t, func() error {
			trigger := ns.timer("another", "", "")
			err := ns.read(trigger)
			ran := trigger.Status.LastRun != nil && trigger.Status.LastRun.After(delayed)
			return cmp.Or(err, same("it has run", ran, true), same("its result", trigger.Status.LastResult, "200"))
		})
		testenv.Must(t, ns.srv.kube.DeleteAllOf(t.Context(), &fissionv1.TimeTrigger{}, client.InNamespace(ns.name)))
	}
}
