// Package workload simulates the tenants of the fault suite. They deploy, call and delete as users do, and record all
// of it.
//
// The seed decides what each tenant does next. The timing, and so what a fault interrupts, depends on the machine.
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

// Target is the installation under test. Its addresses must outlast a restart.
type Target struct {
	Kube client.Client
	// Console takes demo logins. Storage is the URL of the archives, with the operator's credential.
	Console, Router, Storage string
	// Observer is the URL at which functions reach [Workload.ServeHTTP].
	Observer string
	// Provisions is set on a cluster, where Tenon makes policies and bindings for each tenant.
	Provisions bool
}

// Workload is a few namespaces, each with one writer and its callers.
type Workload struct {
	*history.Recorder
	target Target
	http   *http.Client

	// steady is the steady tenant that Flush calls, and the first of drivers.
	steady  *driver
	drivers []*driver
	// consoleChanges signals that a change through the console begins. A signal is dropped unless a test waits for it.
	consoleChanges chan struct{}
	seenRuns       sync.Map
	calls          atomic.Int64

	stop context.CancelFunc
	busy sync.WaitGroup
}

// PlanWithoutWorkers is a plan that the target must have: standard, but with its instances in pods.
const PlanWithoutWorkers = "faults-pods"

// The steady tenants' functions. Only Flush calls the marker.
const (
	warmFunction   = "warm"
	markerFunction = "marker"
)

// New returns a workload that has done nothing yet.
func New(target Target, recorder *history.Recorder, seed uint64) *Workload {
	// Go's transport sends a GET again when a connection that it has reused dies.
	w := &Workload{
		Recorder:       recorder,
		target:         target,
		consoleChanges: make(chan struct{}),
		http:           &http.Client{Transport: &http.Transport{DisableKeepAlives: true}},
	}
	run := strings.ToLower(rand.Text()[:6]) // usage outlasts a tenant, so no two runs share a name
	add := func(name string, way api, profile profile) {
		w.drivers = append(w.drivers, newDriver(w, name, way, profile, seed))
	}
	viaKubernetes := func(name, plan string, profile profile) {
		add(name, &kubernetesAPI{w: w, name: fmt.Sprintf("faults-%s-%s", run, name), plan: plan}, profile)
	}
	viaConsole := func(name string, profile profile) {
		token := fmt.Sprintf("faults-%s-%s", run, name)
		add(name, &consoleAPI{w: w, token: token, revisions: map[history.Stamp]int{}}, profile)
	}
	viaKubernetes("steady", plan.Team, profile{called: true, steady: true})
	// On a cluster each change of these two starts pods, and a small node cannot keep up with more.
	viaKubernetes("team", plan.Team, profile{called: true, pause: 15 * time.Second, lifetime: 8, relabels: true})
	viaKubernetes("standard", PlanWithoutWorkers, profile{called: true, pause: 15 * time.Second, lifetime: 6})
	// With shorter pauses, a busy node would often replace a version before it has answered a call.
	viaKubernetes("workers", plan.Standard, profile{called: true, pause: 3 * time.Second, lifetime: 20, relabels: true})
	viaConsole("stays", profile{called: true, checks: true, pause: 3 * time.Second})
	viaConsole("leaves", profile{called: true, pause: 3 * time.Second, lifetime: 8})
	// Code that is neither checked nor called needs no instance, so this tenant can make changes so often that a fault
	// is likely to interrupt one.
	viaConsole("restless", profile{pause: 800 * time.Millisecond})
	// On a cluster the first steady tenant's instances are pods, and this one's are in workers.
	viaKubernetes("steady-standard", plan.Standard, profile{called: true, steady: true})
	w.steady = w.drivers[0]
	return w
}

// Start starts the tenants. Ending ctx cancels their requests; Stop lets them finish.
func (w *Workload) Start(ctx context.Context) {
	running, stop := context.WithCancel(ctx)
	w.stop = stop
	for _, dr := range w.drivers {
		if dr.steady {
			w.busy.Go(func() { dr.deploySteady(ctx, warmFunction, markerFunction) })
		} else {
			w.busy.Go(func() { dr.write(ctx, running) })
		}
		if dr.called {
			w.busy.Go(func() { dr.call(ctx, running) })
		}
	}
}

// Stop returns when every change and call has ended.
func (w *Workload) Stop() {
	w.stop()
	w.busy.Wait()
}

// RecreateNamespaces makes the tenants that use the Kubernetes API delete and recreate their namespaces as their next
// step.
func (w *Workload) RecreateNamespaces() {
	for _, dr := range w.drivers {
		dr.recreate.Store(dr.api.via() == history.Kubernetes)
	}
}

// ConsoleChanges returns a channel that receives when a change through the console begins.
func (w *Workload) ConsoleChanges() <-chan struct{} { return w.consoleChanges }

// Namespaces returns the names of all the workload's namespaces.
func (w *Workload) Namespaces() (names []string) {
	for _, dr := range w.drivers {
		names = append(names, dr.api.namespace())
	}
	return names
}
