// Package lease is the contract between the router, which makes calls, and the executor, which provides the
// instances that run them.
//
// A [Lease] has two implementations. The executor's is local: the router is in the same process. Package dispatch's
// is remote: the router is in a pod of its own. Both choose an instance with [Choose], wait in a [Queue] and retry by
// the policy of [Attempt], so a call is treated alike in tenon serve and on a cluster. Package leasetest holds both to
// that promise.
package lease

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
)

// Lease is a slot for one call in one instance. Its holder must end it with either Release or Retry.
type Lease interface {
	// Function returns the Function, with the spec of the version that the instance runs. It must not be changed.
	Function() *fissionv1.Function
	// Tenant returns the UID of the function's namespace. It is blank if the leading controller is of a release that
	// does not send it.
	Tenant() types.UID
	// Memory returns the instance's memory limit in bytes.
	Memory() int64
	// Cold reports whether the call had to wait for the instance, and is the first call in it.
	Cold() bool
	// ColdStart returns how long the instance took to start if the call is cold, and otherwise 0.
	ColdStart() time.Duration
	// Send sends the request to the instance, as [upstream.Pool.Send] does.
	Send(r *upstream.Request, deadline time.Time) (*http.Response, *upstream.Exchange, error)
	// Retry ends the lease and returns another, for a request that Send has failed with [upstream.ErrNotSent].
	// [Attempt.Retry] has the policy.
	Retry(ctx context.Context, cause error) (Lease, error)
	// Answered frees the call's slot while the answer's body still flows, so that streams and WebSockets can share an
	// instance. The instance is kept running until Release.
	Answered()
	// Release ends the lease.
	Release()
	// Discard takes the instance out of service. The instance is stopped once its running calls are over.
	Discard()
	// ExitReason returns why the instance exited, or nil if it still runs. A connection breaks before the exit is
	// known, so it waits: up to 0.5 s for a local instance, and up to 12 s for a remote one.
	ExitReason() *Error
}
