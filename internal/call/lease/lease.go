// Package lease is the contract between those who make calls and the executor that provides instances for them.
package lease

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/types"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/base/upstream"
)

// Lease is room for one call in one instance. It ends in Release or Retry.
type Lease interface {
	// Function is shared, and must not be changed.
	Function() *fissionv1.Function
	// Tenant is the UID of the function's namespace, or blank from a leader that does not tell it.
	Tenant() types.UID
	// Memory is the instance's limit in bytes.
	Memory() int64
	// Cold reports whether the call is the first in an instance that it had to wait for.
	Cold() bool
	// ColdStart is how long that instance took to start, and 0 for any other call.
	ColdStart() time.Duration
	// Send is [upstream.Pool.Send], to the instance.
	Send(r *upstream.Request, deadline time.Time) (*http.Response, *upstream.Exchange, error)
	// Retry returns another lease, for a request that was not sent.
	Retry(ctx context.Context, cause error) (Lease, error)
	// Answered frees the call's slot while its body still flows, so that streams
	// and sockets share an instance. The instance stays until Release.
	Answered()
	Release()
	// Discard gives the instance no more calls, and stops it once those it has are over.
	Discard()
	// Ending returns why the instance is gone, or nil if it still runs.
	Ending() *Error
}
