package router

import (
	"errors"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// A call in flight holds its request's head, a small body and its answer's head. Larger bodies pass through
// buffers of a fixed size. So calls.inFlight bounds a tenant's ordinary calls, and maxHeld the others.
const (
	// ordinaryRequest is the size up to which a request is not counted.
	ordinaryRequest = 8 << 10
	// maxHeld is what one tenant's calls may hold of one router beyond that.
	maxHeld = 32 << 20
	// headerOverhead is about what a parsed header costs beside its text.
	headerOverhead = 100
)

var (
	errRequestsHeld = &apierror.Error{
		Status: http.StatusTooManyRequests, RetryAfter: time.Second,
		Message: "the tenant's calls in flight hold 32 MiB of the router's memory; wait for some to end, or send fewer headers",
	}
	errAnswersHeld = errors.New("the tenant's calls in flight hold 32 MiB of the router's memory; answer with fewer headers")
)

// holdRequest counts a large request against its tenant, and reports whether there is room for it.
func (c *call) holdRequest() bool {
	size := len(c.small) + len(c.in.RequestURI)
	for name, values := range c.in.Header {
		for _, value := range values {
			size += len(name) + len(value) + headerOverhead
		}
	}
	return size <= ordinaryRequest || c.hold(size)
}

// HoldHead implements [upstream.Budget].
func (c *call) HoldHead(bytes, lines int) error {
	if !c.hold(bytes + lines*headerOverhead) {
		return errAnswersHeld
	}
	return nil
}

func (c *call) hold(size int) bool {
	if c.used.held.Add(int64(size)) > maxHeld {
		c.used.held.Add(-int64(size))
		return false
	}
	c.held += int64(size)
	return true
}

func (c *call) releaseMemory() {
	if c.held > 0 {
		c.tenant.used.held.Add(-c.held)
		c.held = 0
	}
}
