package console

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/base/fair"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

// Before a request starts, it reserves the memory that its work can take. While its answer is being sent, it keeps
// only as much as the answer holds.
const (
	totalMemory, tenantMemory = 24 << 20, 16 << 20
	// From muchMemory on, the garbage collector is asked to keep the heap small.
	muchMemory = 12 << 20
	// memoryTimeout is how long a request waits while nothing of its tenant's full share is given back.
	memoryTimeout = 3 * time.Second

	// freeMemory is about what a connection takes anyway. A request that needs no more reserves nothing.
	freeMemory = 16 << 10
	// These are what the kinds of work reserve. Changes need little, since a tenant's changes run one at a time.
	changeMemory = 256 << 10
	readMemory   = 1 << 20
	codeMemory   = 2 << 20
	listMemory   = 4 << 20
	bulkMemory   = 6 << 20
)

var errEvicted = apierror.TooManyRequests(retryPause,
	"the console is short of memory or of places for uploads, and this tenant was using the most; "+
		"send fewer requests at once")

// workingMemory returns what a request reserves beside its body.
func (op operation) workingMemory() int64 {
	switch {
	case op.memory != 0:
		return op.memory
	case op.isCall, op.needs == needNothing, op.needs == needToken:
		return 0
	case op.audited(), op.needs == needPerson:
		return changeMemory
	}
	return readMemory
}

// budgetKey names the share of memory that a request counts against.
func (r *request) budgetKey() string {
	switch {
	case r.tenant.Name == "":
		return "address " + r.server.Proxies.Client(r.Request).String()
	case r.op.needs == needPerson: // a share apart, so that a key's user cannot prevent its revocation
		return "keys " + r.tenant.Name
	}
	return r.tenant.Name
}

// reserve makes the request's reservation size bytes in all, and waits for them if need be.
func (r *request) reserve(size int64) error {
	err := r.reserveWithin(size, memoryTimeout)
	if r.memory != nil && r.Method == http.MethodGet { // a read waits for no client until it answers
		r.memory.Busy()
	}
	return err
}

// reserveAfresh is reserve for a request that holds nothing in memory. It first gives back what it has reserved,
// because requests that each held a part of the share could wait for one another.
func (r *request) reserveAfresh(size int64) error {
	if err := r.reserve(0); err != nil {
		return err
	}
	return r.reserve(size)
}

// reserveWithin is reserve with a timeout of the caller's choice. With 0, a full share is refused at once.
func (r *request) reserveWithin(size int64, timeout time.Duration) error {
	if size <= freeMemory {
		size = 0
	}
	if r.memory == nil && size == 0 {
		return nil
	}
	if r.memory == nil {
		r.memory = r.server.memory.Reserve(r.budgetKey(), func() { r.cancel(errEvicted) })
		r.cleanUps = append(r.cleanUps, r.memory.Release)
	}
	return Resize(r.Context(), r.server.memory, r.memory, size, timeout)
}

// Resize resizes a reservation in a budget of memory, and returns a refusal if the memory is not available.
func Resize(ctx context.Context, budget *fair.Budget, r *fair.Reservation, size int64, timeout time.Duration) error {
	err := r.Resize(ctx, size, timeout)
	if budget.Used() >= muchMemory {
		lifecycle.ConserveMemory()
	}
	return ExplainShortage(err)
}

// ExplainShortage returns the refusal for an error of a budget of memory. Other errors, and nil, stay as they are.
func ExplainShortage(err error) error {
	switch {
	case errors.Is(err, fair.ErrOverShare):
		return apierror.TooManyRequests(retryPause,
			"the tenant's open requests hold all of its share of the console's memory; "+
				"finish sending them and read their answers, or send fewer at once")
	case errors.Is(err, fair.ErrExhausted):
		return apierror.TooManyRequests(retryPause, "the console is short of memory; try again in a moment")
	case errors.Is(err, fair.ErrEvicted):
		return errEvicted
	}
	return err
}

// cancelledFor returns the refusal with which the console itself has cancelled a request, or nil.
func cancelledFor(r *http.Request) *apierror.Error {
	e, _ := errors.AsType[*apierror.Error](context.Cause(r.Context()))
	return e
}
