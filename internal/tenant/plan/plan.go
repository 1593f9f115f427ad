// Package plan holds the named sets of limits and prices that tenants are on, and parses the operator's file of them.
// The parser is strict: it drops no setting in silence, and each of its errors names a line.
package plan

import (
	"net/netip"
	"time"
)

// Plan is one set of limits and prices. It is never modified once it is in use. Unless a field says otherwise, 0 is no
// limit.
type Plan struct {
	Quotas    Quotas
	Archives  Archives
	Instances Instances
	Calls     Calls
	Async     Async
	Console   Console
	// ShortestSchedule is the least time between two runs of a timer.
	ShortestSchedule time.Duration
	// LogRetention can only shorten the installation's.
	LogRetention time.Duration
	// Network lists all that functions and builds may reach, beside DNS and their own tenant.
	Network []Rule
	// SharedRoutes lets triggers claim bare paths and custom hosts.
	SharedRoutes bool
	Ingress      Ingress
	Queues       Queues
	Monthly      Monthly
	Prices       Prices
}

// Quotas bound what a tenant has at one time.
type Quotas struct {
	Functions, Packages, HTTPTriggers, TimeTriggers int64
	// Storage is the bytes of its archives, inline code, revisions and build results.
	Storage int64
	// Pods counts instances and builds, whatever runs them.
	Pods int64
	// These are sums over the pods, in millicores and bytes.
	RequestsCPU, LimitsCPU, RequestsMemory, LimitsMemory int64
}

// Archives bound each archive.
type Archives struct{ Size, UnpackedSize, Files int64 }

// Instances says how large instances are where their objects name no size, and how long they stay when idle.
type Instances struct {
	// These are in millicores and bytes. With 0 the installation's default applies.
	RequestCPU, LimitCPU, RequestMemory, LimitMemory int64
	// LongestIdle caps a function's idletimeout.
	LongestIdle time.Duration
	// PoolIdle is how long an unused environment keeps its pool. 0 is not at all.
	PoolIdle time.Duration
	// Standby lets an instance of the shared pool take a function's calls while its first own one starts.
	Standby bool
	// PauseAfter is how long a sandboxed instance runs on after its last call before it is paused. 0 is never.
	PauseAfter time.Duration
	// FreshInterpreters starts each Python or Ruby instance as a new interpreter, and not as a fork of a shared parent.
	FreshInterpreters bool
	// Workers runs instances as sandboxes in pods that tenants share, on a cluster that has those.
	Workers bool
}

// Calls bound a tenant's calls. PerSecond, Burst and InFlight hold for all routers together.
type Calls struct {
	PerSecond, Burst, InFlight int64
	// LongestTimeout caps a function's functionTimeout.
	LongestTimeout time.Duration
	// BodySize can only lower the installation's.
	BodySize int64
}

// Console bounds a tenant's requests to the console's API, in each console. Calls of functions do not count.
type Console struct{ ReadsPerSecond, ChangesPerSecond int64 }

// Async bounds a tenant's stored calls. Where a field is 0, the installation's ceiling applies.
type Async struct {
	// Calls and Size bound the calls that wait or are dead letters. Results, and Size again, bound those that have
	// ended.
	Calls, Size, Results, ResultSize int64
	AtOnce, Tries                    int64
	// Backoff is the wait after the first try.
	Backoff, Retention, DeadRetention time.Duration
}

// Ingress says what the Ingresses of a tenant's HTTPTriggers may have.
type Ingress struct {
	// Hosts are those beside the tenant's own: a name, *.example.com for all below one, or * for any.
	Hosts []string
	// Annotations are allowed with any plain value, beside those that all may use.
	Annotations []string
	// TLSSecrets are those in Tenon's namespace that every tenant on the plan may name.
	TLSSecrets []string
}

// Monthly caps the use in a calendar month, in UTC.
type Monthly struct{ Calls, GBSeconds, CPUSeconds, BytesOut int64 }

// Prices turn usage into cost. A plan has them if Currency is set.
type Prices struct {
	Currency                                 string
	MillionCalls, GBSecond, CPUSecond, GBOut float64
}

// Zone is a kind of address.
type Zone string

// The zones. Neither has loopback, link-local or reserved addresses.
const (
	Internet Zone = "internet"
	Private  Zone = "private"
)

// Rule opens a zone, or else a range.
type Rule struct {
	Zone  Zone
	Range netip.Prefix
	// Ports are of TCP and UDP. None means all.
	Ports []Ports
}

// Ports is a range of ports that includes both ends.
type Ports struct{ From, To uint16 }

// Cap returns value, or limit if there is one and it is lower.
func Cap[N ~int | ~int64](value, limit N) N {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}
