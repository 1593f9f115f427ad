// Package workload is the tenants of the fault suite. They deploy, call and delete as users do, and record all of it.
//
// The seed decides what each tenant does next. When that happens, and so what a fault meets, is up to the machine.
package workload

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/faults/history"
)

// Target is an installation, by addresses that outlast a restart.
type Target struct {
	Kube client.Client
	// Console takes demo logins. Storage is the URL of the archives, with the operator's credential.
	Console, Router, Storage string
	// Witness is the URL at which functions reach the Workload, as a handler.
	Witness string
	// Provisions is set where tenants get policies and bindings.
	Provisions bool
}

// Workload is a few namespaces, each with one writer and its callers.
type Workload struct {
	*history.Recorder
	target Target
	http   *http.Client

	// steady has the functions that never change, and is the first of seats.
	steady *seat
	seats  []*seat
	// writing has a receiver only while somebody waits for a change through the console.
	writing   chan struct{}
	witnessed sync.Map
	calls     atomic.Int64

	stop context.CancelFunc
	busy sync.WaitGroup
}

// The steady tenant's functions. Only Flush calls the marker.
const (
	warmFunction   = "warm"
	markerFunction = "marker"
)

// New returns a workload that has done nothing yet.
func New(target Target, recorder *history.Recorder, seed uint64) *Workload {
	// Go's transport sends a GET again when a connection that it has reused dies.
	w := &Workload{Recorder: recorder, target: target, writing: make(chan struct{}), http: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	run := strings.ToLower(rand.Text()[:6]) // usage outlasts a tenant, so no two runs share a name
	add := func(name string, way api, habits habits) {
		w.seats = append(w.seats, newSeat(w, name, way, habits, seed))
	}
	viaKubernetes := func(name, plan string, habits habits) {
		add(name, &kubernetesAPI{w: w, name: fmt.Sprintf("faults-%s-%s", run, name), plan: plan}, habits)
	}
	viaConsole := func(name string, habits habits) {
		add(name, &consoleAPI{w: w, token: fmt.Sprintf("faults-%s-%s", run, name)}, habits)
	}
	viaKubernetes("steady", plan.Team, habits{called: true})
	viaKubernetes("team", plan.Team, habits{called: true, pause: time.Second, lifetime: 12, relabels: true})
	viaKubernetes("standard", plan.Standard, habits{called: true, pause: time.Second, lifetime: 8})
	viaConsole("stays", habits{called: true, pause: time.Second})
	viaConsole("leaves", habits{called: true, pause: time.Second, lifetime: 6})
	// A function that nobody calls needs no instance, so this one can afford to be in the middle of a change when a fault comes.
	viaConsole("restless", habits{pause: 400 * time.Millisecond})
	w.steady = w.seats[0]
	w.steady.functions = []string{warmFunction}
	return w
}

// Start sets the tenants going. Ending ctx cuts their requests short; Stop does not.
func (w *Workload) Start(ctx context.Context) {
	going, stop := context.WithCancel(ctx)
	w.stop = stop
	for _, s := range w.seats {
		if s == w.steady {
			w.busy.Go(func() { s.establish(ctx, warmFunction, markerFunction) })
		} else {
			w.busy.Go(func() { s.write(ctx, going) })
		}
		if s.called {
			w.busy.Go(func() { s.call(ctx, going) })
		}
	}
}

// Stop returns when every change and call has ended.
func (w *Workload) Stop() {
	w.stop()
	w.busy.Wait()
}

// Remake has the tenants that use the Kubernetes API delete their namespaces next, and make them again.
func (w *Workload) Remake() {
	for _, s := range w.seats {
		s.remake.Store(s.api.way() == history.Kubernetes)
	}
}

// Writing delivers as a change through the console begins.
func (w *Workload) Writing() <-chan struct{} { return w.writing }

// Namespaces returns the names of all that it makes.
func (w *Workload) Namespaces() (names []string) {
	for _, s := range w.seats {
		names = append(names, s.api.namespace())
	}
	return names
}
