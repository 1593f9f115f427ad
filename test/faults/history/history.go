// Package history is what a run of the fault suite has seen: every request and answer, every fault, and what was left.
package history

import (
	"fmt"
	"time"
)

// Time is counted from the start of the run, on one clock. Zero means never.
type Time = time.Duration

// Span is from just before something was asked for to just after it was known to be over.
type Span struct{ Began, Ended Time }

// Overlaps reports whether the two have a moment in common.
func (s Span) Overlaps(other Span) bool { return s.Began <= other.Ended && other.Began <= s.Ended }

// Way is how a change or call reached Tenon.
type Way string

// The ways.
const (
	Console    Way = "console"
	Kubernetes Way = "kubernetes"
	Router     Way = "router"
)

// History has each list in the order in which its entries ended.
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

	// Settled is what existed once all was quiet, and Removed once no namespace was a tenant any more.
	Settled, Removed []Object
	Bills            []Bill
}

// Tenant is one life of a namespace. One that is made again under the name is another.
type Tenant struct {
	ID, Namespace, UID string
	// Asked is when its creation began, Active when it was first seen so, and Deleted when its deletion began.
	Asked, Active, Deleted Time
}

// Request is one write. A change takes one or several.
type Request struct {
	Span
	What, Answer string
}

const (
	// Upload is the What of a request to storage, which the suite also makes for itself.
	Upload = "upload an archive"
	// Done is the Answer of one that has worked.
	Done = "done"
)

// Function is named within the ID of a Tenant.
type Function struct{ Tenant, Name string }

func (f Function) String() string { return f.Tenant + "/" + f.Name }

// Stamp is written into code, which tells it to its caller and to the witness. Versions rise, from 1.
type Stamp struct {
	Function
	Version int
}

func (s Stamp) String() string { return fmt.Sprintf("%s v%d", s.Function, s.Version) }

// Change deploys a version, or with 0 deletes the function. Those of one function do not overlap.
type Change struct {
	Span
	Stamp
	Way Way
	// Archive is set for code in storage.
	Archive bool
	// One that is not Acknowledged may have been made, or not.
	Acknowledged bool
	// Live is when Tenon had promised that no new call reaches earlier code.
	Live Time
}

// Reading is the version that was stored, or 0. It overlaps no change to its function.
type Reading struct {
	Span
	Stamp
	// Damage is why the code that the objects name is no version at all.
	Damage string `json:",omitempty"`
}

// Call is a synchronous one, which its caller sent once.
type Call struct {
	Span
	ID     string
	To     Function
	Way    Way
	Method string
	// Steady is set for a function that is warm and never changes.
	Steady bool `json:",omitempty"`
	// Status is 0 if there was no answer.
	Status int
	// From is set if a function answered, and else Text has the body or the error.
	From *Stamp `json:",omitempty"`
	Text string `json:",omitempty"`
}

// Run is a function's own word that it has begun a call.
type Run struct {
	At   Time
	Call string
	Stamp
}

// Fault lasts until Tenon has recovered from it.
type Fault struct {
	Span
	Name string
	// Evidence is what showed that it took effect.
	Evidence string
	// SparesWarmCalls is set if those are promised to go on.
	SparesWarmCalls bool
	// Unflushed is set if a router was killed: from when it had last been seen to store its counts, to its death.
	Unflushed *Span `json:",omitempty"`
}

// Bill is the calls that a function has been charged for.
type Bill struct {
	TenantUID, Function string
	Calls               int64
}

// The kinds of Object that mean something by themselves. Any other is one that Tenon makes for a tenant.
const (
	// KindTenant is a namespace that has the label.
	KindTenant   = "Tenant"
	KindFunction = "Function"
	KindPackage  = "Package"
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
	// Runs is the UID and revision of a Function, and those that a Pod has loaded.
	Runs string `json:",omitempty"`
	// Package is the one that a Function names.
	Package string `json:",omitempty"`
	// Unfinished is set on what a change has marked as under way.
	Unfinished bool `json:",omitempty"`
}

func (o Object) String() string { return fmt.Sprintf("%s %s/%s", o.Kind, o.Namespace, o.Name) }
