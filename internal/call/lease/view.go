package lease

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/instance/agent/link"
)

// View is what a router needs to know in order to send a function's calls to its instances. The controller sends it
// as JSON, also to routers of another release, so the encoded names must not change.
type View struct {
	// Function is the ID of a key of package versions. For a Function as it is written, that is its UID.
	Function types.UID
	// Tenant is the UID of the function's namespace.
	Tenant types.UID `json:",omitempty"`
	// Limit is the most calls in one instance. Target is the number of calls in each instance above which the
	// executor starts another.
	Limit, Target int
	// OnceOnly is set if each instance may run only one call.
	OnceOnly bool
	// Specializes is set if the runtime loads code over HTTP, on a path that callers must not reach.
	Specializes bool
	Instances   []link.Endpoint
	// StartedIn holds the duration of each instance's cold start, in the order of Instances.
	StartedIn []time.Duration `json:",omitempty"`
	// Memory is each instance's memory limit in bytes.
	Memory int64 `json:",omitempty"`
	// Quota is the text of the [ErrQuota] that keeps the function from having more instances, if there is one.
	Quota string `json:",omitempty"`
}

// Demand is one router's load on one function. It holds until that router sends the next. Like a [View], it is sent
// as JSON between releases.
type Demand struct {
	// Name is the name of a key of package versions, and Function its ID.
	Namespace, Name string
	Function        types.UID
	// Calls counts the calls that are in instances and have no answer yet.
	Calls int
	// Waiting counts the calls in the router's queue, and Known the instances that those calls have found full.
	Waiting, Known int
	// Last is the router's [Queue.Last], with which a refusal names the calls that it is meant for.
	Last uint64
	// Discard names the instances that are hung or closed.
	Discard []string `json:",omitempty"`
	// Unreachable names the instances that this router cannot connect to. The fault may be the router's.
	Unreachable []string `json:"Doubt,omitempty"`
}
