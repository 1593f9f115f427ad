// Package history records a run of the fault suite: every request and answer, every fault, and the objects that were
// left.
package history

import (
	"fmt"
	"time"
)

// Time is counted from the start of the run, on one clock. Zero means never.
type Time = time.Duration

// Span lasts from just before an operation was requested to just after it was known to be over.
type Span struct{ Began, Ended Time }

// Overlaps reports whether the two have a moment in common.
func (s Span) Overlaps(other Span) bool { return s.Began <= other.Ended && other.Began <= s.Ended }

// Via is the entry point through which a change or call reached Tenon.
type Via string

// The entry points.
const (
	Console    Via = "console"
	Kubernetes Via = "kubernetes"
	Router     Via = "router"
)

// History is the record of one run. Each list is in the order in which its entries ended.
type History struct {
	Seed uint64
	// Replay is the command that makes the same choices again.
	Replay string

	Tenants  []Tenant
	Requests []Request
	Changes  []Change
	Readings []Reading
	Calls    []Call
	Runs     []Run
	Faults   []Fault

	// Settled lists the objects that existed once the workload had stopped. Removed lists those that were left once no
	// namespace was a tenant any more.
	Settled, Removed []Object
	Bills            []Bill
}

// Tenant is one incarnation of a namespace. A namespace that is recreated under the same name is another Tenant.
type Tenant struct {
	ID, Namespace, UID string
	// Asked is when its creation began, Active when it was first seen active, and Deleted when its deletion began.
	Asked, Active, Deleted Time
}

// Request is one write to an API. A Change takes one or several.
type Request struct {
	Span
	What, Answer string
}

const (
	// Upload is the What of a request to storage, which the suite also makes for itself.
	Upload = "upload an archive"
	// Done is the Answer of a request that succeeded.
	Done = "done"
)

// Function identifies a function by the ID of its Tenant and its name.
type Function struct{ Tenant, Name string }

func (f Function) String() string { return f.Tenant + "/" + f.Name }

// Stamp identifies one version of a function. It is written into the code, which reports it to its caller and to the
// observer. Versions rise from 1.
type Stamp struct {
	Function
	Version int
}

func (s Stamp) String() string { return fmt.Sprintf("%s v%d", s.Function, s.Version) }

// Change deploys a version, or deletes the function if the version is 0. The changes of one function do not overlap.
type Change struct {
	Span
	Stamp
	Via Via
	// Archive is set for code in storage.
	Archive bool
	// Rollback is set if the version is one that the function has had before.
	Rollback bool `json:",omitempty"`
	// Broken is set for code that cannot load. Tenon must refuse it, so it is never acknowledged.
	Broken bool `json:",omitempty"`
	// Acknowledged is set if Tenon reported success. Otherwise the change may or may not have been made.
	Acknowledged bool
	// Live is when Tenon had promised that no new call reaches earlier code.
	Live Time
}

// Reading is the version of a function that was found stored, or 0 if none was. It overlaps no change to its function.
type Reading struct {
	Span
	Stamp
	// Corruption says why the stored code is not any version that was deployed.
	Corruption string `json:",omitempty"`
}

// Call is a synchronous call, which its caller sent exactly once.
type Call struct {
	Span
	ID     string
	To     Function
	Via    Via
	Method string
	// Steady is set for a function that is warm and never changes.
	Steady bool `json:",omitempty"`
	// Status is 0 if there was no answer.
	Status int
	// From is set if a function answered, and else Text has the body or the error.
	From *Stamp `json:",omitempty"`
	Text string `json:",omitempty"`
}

// Run is a function's own report to the observer that it has begun a call.
type Run struct {
	At   Time
	Call string
	Stamp
	// Setting is the value of a variable, which each deploy through the console sets to its version.
	Setting int
}

// Fault is an injected failure. Its span lasts until Tenon has recovered.
type Fault struct {
	Span
	Name string
	// Evidence is what showed that the fault took effect.
	Evidence string
	// SparesWarmCalls is set if Tenon promises that warm calls succeed during this fault.
	SparesWarmCalls bool
	// Unflushed is set if a router was killed: from when it had last been seen to store its counts, to its death.
	Unflushed *Span `json:",omitempty"`
}

// Bill is the calls that a function has been charged for.
type Bill struct {
	TenantUID, Function string
	Calls               int64
}

// The kinds of Object that the rules treat specially. Any other kind is something that Tenon makes for a tenant.
const (
	// KindTenant is a namespace that has the label.
	KindTenant   = "Tenant"
	KindFunction = "Function"
	KindPackage  = "Package"
	KindVersion  = "FunctionVersion"
	KindSettings = "FunctionSettings"
	KindTrigger  = "HTTPTrigger"
	KindPod      = "Pod"
	// KindUnowned is instances outside the tenants' namespaces that do not wait in the standby pool.
	KindUnowned = "instances"
)

// Object is a tenant, a function, or something that Tenon has made.
type Object struct {
	Kind, Namespace, Name string
	// For is the function that it was made for, if any.
	For string `json:",omitempty"`
	// Runs is a Function's UID and revision, or the UID and revision that a Pod has loaded.
	Runs string `json:",omitempty"`
	// Package is the name of the Package that a Function refers to.
	Package string `json:",omitempty"`
	// Unfinished is set if the object is marked as being created or deleted.
	Unfinished bool `json:",omitempty"`
}

func (o Object) String() string { return fmt.Sprintf("%s %s/%s", o.Kind, o.Namespace, o.Name) }
