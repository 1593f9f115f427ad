// Package wire is the protocol between the leading controller and a worker.
//
// The controller keeps one connection to each worker: HTTP/2 in mutual TLS, with bodies in JSON. Routers connect to the
// same port, and speak the protocol of package link with one instance, which they name as the TLS server name.
//
// A worker has two keys. It shows the controller the key that all workers share, and the controller reaches it at the
// address that Kubernetes reports for its pod. It shows routers a key of its own, which they learn from the controller.
//
// Workers outlive the controller's upgrades, so the two ends may be of different releases. The JSON is encoded by the
// Go names of the fields, which therefore must not change.
package wire

import (
	"crypto/ed25519"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/instance/runtimes"
)

// Protocol is the name in ALPN of the controller's connection.
const Protocol = "h2"

// PodHeader has, in every request, the UID that the worker's pod must have.
const PodHeader = "Tenon-Pod"

// The requests, as patterns of [net/http.ServeMux]. A request that fails is answered with a [Failure].
const (
	// Follow is answered with a [Hello], and then with a [Report] whenever something has happened, and at least every
	// Heartbeat. It ends an earlier Follow, so that a former leader hears no more.
	Follow = "GET /reports"
	// PutTenant takes a [Tenant], whose rules then hold for the instances that the worker has of it.
	PutTenant = "PUT /tenants/{uid}"
	// DrainWorker makes the worker refuse new instances, and fail its readiness probe. Its instances go on serving.
	DrainWorker = "POST /drain"

	// StartInstance takes a [Start], and is answered when the generic instance is up.
	StartInstance = "PUT /instances/{id}"
	// LoadInstance takes a [Load] as one line, which the archive follows. It is answered when the instance takes calls.
	// Every failure but NeedsCode ends the instance, as does a minute without a load.
	LoadInstance = "POST /instances/{id}/load"
	// PutPolicy takes a [Policy].
	PutPolicy = "PUT /instances/{id}/policy"
	// CloseInstance takes a [Close], and is answered with an [Instance].
	CloseInstance = "POST /instances/{id}/close"
	// DrainInstance closes the instance, and is answered with an [Instance] when its calls are over.
	DrainInstance = "POST /instances/{id}/drain"
	// StopInstance takes a [Stop], and is answered when the sandbox is gone. It succeeds for an unknown instance too.
	StopInstance = "POST /instances/{id}/stop"
)

// Heartbeat is the longest time between two reports.
const Heartbeat = time.Second

// Hello is all that a new leader needs to know of a worker.
type Hello struct {
	// Key is the one that routers pin.
	Key      ed25519.PublicKey
	Language runtimes.Language
	Status   Status
	// Instances are all that the worker has. One that has ended by itself stays among them for some minutes, or until
	// it is stopped. Any other that is missing is gone.
	Instances []Instance
}

// Report says what has changed since the last one.
type Report struct {
	Status Status
	// Changed are the instances that have closed, or are gone.
	Changed []Instance `json:",omitempty"`
}

// Status says how much more a worker can take.
type Status struct {
	// Instances is how many sandboxes it has, and MaxInstances how many it may have.
	Instances, MaxInstances int
	// Memory is the bytes that they hold together, and MaxMemory the most that they may.
	Memory, MaxMemory int64
	// Paused is how many of them are paused.
	Paused int
	// Draining is set once the worker has been told to drain, or its pod is being deleted.
	Draining bool `json:",omitempty"`
	// Stopping is set in the second case. The controller may hear this before its watch shows the pod's deletion.
	Stopping bool `json:",omitempty"`
	// Problem says why the worker can run no instance at all, if that is so.
	Problem string `json:",omitempty"`
}

// Instance is the state of one sandbox.
type Instance struct {
	ID string
	// Record is that of its Start, and then that of its Load. It is blank during the load.
	Record string `json:",omitempty"`
	// Closed is set once it takes no more calls, and Gone once its sandbox has ended.
	Closed, Gone bool `json:",omitempty"`
	// ExitReason is set if it ended by itself.
	ExitReason *lease.Error `json:",omitempty"`
	// Unused is the time since its last call ended, or 0 while a call is open.
	Unused time.Duration `json:",omitempty"`
}

// Close makes an instance take no more calls, provided that it has been unused for Idle.
type Close struct{ Idle time.Duration }

// Stop ends an instance. With Graceful, it first gets the time for its background work, and then SIGTERM.
type Stop struct{ Graceful bool }

// Failure is the body of an answer whose status is not 2xx.
type Failure struct {
	Message string
	// Why is set if the function is at fault.
	Why *lease.Error `json:",omitempty"`
	// NoRoom is set if the worker is full or draining, so that another should be tried.
	NoRoom bool `json:",omitempty"`
	// NeedsCode is set for a Load without an archive, if the worker does not have it. The Load may be sent again.
	NeedsCode bool `json:",omitempty"`
	// Interrupted is set if nobody is at fault, and a new instance should be tried.
	Interrupted bool `json:",omitempty"`
}

// Function names the function of an instance.
type Function struct {
	Name string
	UID  types.UID
}
