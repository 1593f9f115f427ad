package plan

import (
	"slices"
	"time"
)

// The plans that a namespace gets when its label names none.
const (
	Standard = "standard"
	Team     = "team"
)

// Set holds plans by name.
type Set map[string]*Plan

// BillingCPU returns the names of the plans that cap CPU time by the month or put a price on it, in order.
func (s Set) BillingCPU() (names []string) {
	for name, p := range s {
		if p.Monthly.CPUSeconds > 0 || p.Prices.CPUSecond > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Builtin returns the plan standard, which is for strangers, and team, which breaks nothing that already runs in a
// namespace.
//
// With its agent, an instance of standard has limits of 500m and 256Mi. So 20 instances leave 2 cores and 1Gi of the
// quotas for a build.
func Builtin(poolIdle time.Duration) Set {
	return Set{
		Standard: {
			Quotas: Quotas{
				Functions: 20, Packages: 40, HTTPTriggers: 20, TimeTriggers: 100, Storage: 1 << 30,
				Pods: 30, RequestsCPU: 1000, LimitsCPU: 12_000, RequestsMemory: 2 << 30, LimitsMemory: 6 << 30,
			},
			Archives: Archives{Size: 50 << 20, UnpackedSize: 250 << 20, Files: 50_000},
			Instances: Instances{
				RequestCPU: 20, LimitCPU: 350, RequestMemory: 48 << 20, LimitMemory: 192 << 20,
				LongestIdle: time.Hour, PoolIdle: poolIdle, Standby: true, PauseAfter: 5 * time.Second, Workers: true,
			},
			Calls: Calls{PerSecond: 1000, Burst: 20_000, InFlight: 500, LongestTimeout: time.Hour},
			Async: Async{
				Calls: 5000, Size: 32 << 20, Results: 10_000, ResultSize: 1 << 20,
				AtOnce: 10, Tries: 6, Backoff: time.Second, Retention: day, DeadRetention: 14 * day,
			},
			Console: Console{ReadsPerSecond: 100, ChangesPerSecond: 15},
			Network: []Rule{{Zone: Internet}},
			Queues:  Queues{Triggers: 10, Concurrency: 10, MessageSize: 2 << 20},
		},
		Team: {
			Instances:    Instances{PoolIdle: poolIdle},
			Network:      []Rule{{Zone: Internet}, {Zone: Private}},
			SharedRoutes: true,
			Async:        Async{Tries: 6, Backoff: time.Second, Retention: day, DeadRetention: 14 * day},
			Ingress:      Ingress{Hosts: []string{"*"}},
			Queues: Queues{
				Brokers: []string{ByNetwork}, Topics: []string{placeholder + ".*"}, MessageSize: 16 << 20,
			},
		},
	}
}
