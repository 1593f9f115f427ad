// Package usage counts what tenants' calls have used.
package usage

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Call is one that reached a function.
type Call struct {
	Tenant    string
	TenantUID types.UID
	Plan      string
	Function  string
	End       time.Time
	// Ran is from sending it to the instance to the end of its answer. No wait for an instance is in it.
	Ran time.Duration
	// Memory is the instance's limit, in bytes.
	Memory int64
	// BytesOut are those of the answer's body, or all that a socket sent.
	BytesOut int64
	// Failed is set for a status from 500 up, a timeout and a crash.
	Failed bool
	// Cold is set for the first call in an instance that it had to wait for.
	Cold bool
	// Continued is set for more of a call that has been recorded, such as a socket. It adds its time and bytes only.
	Continued bool
}
