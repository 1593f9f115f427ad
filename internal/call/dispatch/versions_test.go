package dispatch

import (
	"errors"
	"testing"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestAVersionHasItsOwnDemandAndInstances(t *testing.T) {
	w := newWorld(t)
	r := w.router(1)
	const key = "hello@hello-v1"
	if _, err := r.Acquire(t.Context(), "acme", key); !errors.Is(err, lease.ErrNotFound) {
		t.Errorf("a version that is missing gave %v", err)
	}
	w.setVersion(fissionv1.FunctionSpec{FunctionTimeout: 7})
	w.publish(viewOf(1, w.pod()), r)
	leases := make(chan lease.Lease, 1)
	acquire := func() {
		l, err := r.Acquire(t.Context(), "acme", key)
		if err != nil {
			t.Errorf("the version's call gave %v", err)
		}
		leases <- l
	}
	go acquire()
	_, d := w.demand(waitingAre(1))
	testenv.Equal(t, "the demand", d.Name+" "+string(d.Function), key+" uid@hello-v1")

	own := w.pod()
	view := viewOf(1, own)
	view.Function = d.Function
	w.publish(view, r)
	l := receive(t, leases)
	testenv.Equal(t, "the instance", l.(*remoteLease).instance.id, own.Endpoint.ID)
	l.Release()

	w.setVersion(fissionv1.FunctionSpec{FunctionTimeout: 9})
	acquire()
	l = receive(t, leases)
	testenv.Equal(t, "the timeout of a later version of the same name", l.Function().Spec.FunctionTimeout, 9)
	l.Release()

	w.publish(viewOf(1), r)
	w.publish(lease.View{Function: d.Function}, r)
	r.awaitEmpty()
}
