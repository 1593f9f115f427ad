package router

import (
	"errors"
	"net/http"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
)

// A call in flight keeps in memory its request's headers, a small body, and its answer's headers. Larger bodies pass
// through buffers of a fixed size. So the plan's limit on calls in flight bounds the memory of a tenant's ordinary
// calls, and maxTenantMemory bounds that of the others.
const (
	// ordinaryRequest is the size up to which a request's memory is not counted.
	ordinaryRequest = 8 << 10
	// maxTenantMemory is how many bytes one tenant's larger calls may hold in one router.
	maxTenantMemory = 32 << 20
	// maxSpareMemory is the part of that which may go to making calls faster.
	maxSpareMemory = maxTenantMemory / 4
	// headerOverhead is about what a parsed header costs beside its text.
	headerOverhead = 100
)

const outOfMemoryMessage = "the tenant's calls in flight hold 32 MiB of the router's memory; "

var (
	errRequestMemory = &apierror.Error{
		Status:     http.StatusTooManyRequests,
		RetryAfter: time.Second,
		Message:    outOfMemoryMessage + "wait for some to end, or send fewer headers",
	}
	errResponseMemory = errors.New(outOfMemoryMessage + "answer with fewer headers")
)

// reserveRequestMemory counts a large request against its tenant, and reports whether it fits.
func (c *call) reserveRequestMemory() bool {
	size := len(c.body) + len(c.in.RequestURI)
	for name, values := range c.in.Header {
		for _, value := range values {
			size += len(name) + len(value) + headerOverhead
		}
	}
	return size <= ordinaryRequest || c.reserveMemory(size)
}

// HoldHead counts a part of the answer's headers against the tenant. It implements [upstream.Budget].
func (c *call) HoldHead(bytes, lines int) error {
	if !c.reserveMemory(bytes + lines*headerOverhead) {
		return errResponseMemory
	}
	return nil
}

func (c *call) reserveMemory(size int) bool { return c.reserveMemoryUpTo(size, maxTenantMemory) }

// reserveSpareMemory is reserveMemory for what a call can do without.
func (c *call) reserveSpareMemory(size int) bool { return c.reserveMemoryUpTo(size, maxSpareMemory) }

func (c *call) reserveMemoryUpTo(size int, limit int64) bool {
	total := &c.tenant.counters.memory
	if total.Add(int64(size)) > limit {
		total.Add(-int64(size))
		return false
	}
	c.memory += int64(size)
	return true
}

func (c *call) releaseMemory() {
	if c.memory > 0 {
		c.tenant.counters.memory.Add(-c.memory)
		c.memory = 0
	}
}
