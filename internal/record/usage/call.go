// Package usage counts what tenants' calls and instances have used, for reports, billing and monthly caps.
//
// Each router has a [Meter], which appends its counts to a journal every second. The leader aggregates the
// journal, in rounds, into sums by minute, hour and month. A [Reader] adds up both. A call that has reached the
// journal is counted exactly once, across retries, restarts and changes of leader.
package usage

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Call describes a call that reached a function.
type Call struct {
	Tenant    string
	TenantUID types.UID
	Plan      string
	Function  string
	End       time.Time
	// Ran is the time from sending the call to the instance until the end of the response. It excludes
	// any wait for an instance.
	Ran time.Duration
	// Memory is the instance's limit, in bytes.
	Memory int64
	// BytesOut is the size of the response's body, or everything that a socket sent.
	BytesOut int64
	// Failed is set for a status from 500 up, a timeout and a crash.
	Failed bool
	// Cold is set for an instance's first call, if the call had to wait for that instance.
	Cold bool
	// Continued is set for a further part of a call that has already been recorded, such as a
	// long-lived socket. Only its time and bytes are added.
	Continued bool
}

// CPU is processor time that an instance of a function has used, in a call or not.
type CPU struct {
	Tenant    string
	TenantUID types.UID
	Plan      string
	Function  string
	// End is when the time was measured.
	End  time.Time
	Used time.Duration
}
