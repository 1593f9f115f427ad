package async

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/tenon-faas/tenon/internal/store/stream"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

const (
	// totalBytes is the stream's size when Tenon creates it. From then on the server's setting counts, so the operator
	// can change the size there.
	totalBytes = 1 << 30
	// maxHead bounds a request's URL and headers, and maxResultHead an answer's headers.
	maxHead, maxResultHead = 32 << 10, 16 << 10
	maxPath, maxError      = 512, 4 << 10
	// maxUploadTime bounds the reading of a body.
	maxUploadTime = 15 * time.Minute

	backoffFactor, maxBackoff = 4, time.Hour
	day                       = 24 * time.Hour
)

// withCeilings returns a plan's limits with each capped at what the installation can bear. None is left at 0.
func withCeilings(a plan.Async) plan.Async {
	return plan.Async{
		Calls:         plan.Cap(50_000, a.Calls),
		Size:          plan.Cap(256<<20, a.Size),
		Results:       plan.Cap(50_000, a.Results),
		ResultSize:    plan.Cap(8<<20, a.ResultSize),
		AtOnce:        plan.Cap(100, a.AtOnce),
		Tries:         plan.Cap(100, a.Tries),
		Backoff:       min(cmp.Or(a.Backoff, time.Second), maxBackoff),
		Retention:     plan.Cap(30*day, a.Retention),
		DeadRetention: plan.Cap(90*day, a.DeadRetention),
	}
}

// freeSpace returns the bytes of the stream that tenants may still fill. An eighth of the stream is held back, because
// a record's new version is written before its old one is deleted.
func freeSpace(index stream.Index) int64 {
	if index.MaxBytes <= 0 {
		return 1 << 50
	}
	return max(index.MaxBytes-index.MaxBytes/8-index.Bytes, 0)
}

// A tenant's held calls may take half of the stream's free space, and its results an eighth. So the more all tenants
// store, the less each may, and some space is always left for a tenant that stores little.
const heldShare, resultShare = 2, 8

// backoff returns the wait after a number of failures. It adds a random jitter of up to a fifth, so that calls which
// failed together are not tried again together.
func backoff(first time.Duration, failures int) time.Duration {
	wait := first
	for ; failures > 1 && wait < maxBackoff; failures-- {
		wait *= backoffFactor
	}
	return min(wait+rand.N(wait/5+1), maxBackoff)
}
