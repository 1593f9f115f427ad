package router

import (
	"errors"
	"net/http"

	"github.com/tenon-faas/tenon/internal/executor"
)

// Outcomes is told how the calls of weighted routes end. It must not block.
type Outcomes interface {
	Count(namespace, trigger, function string, failed bool)
}

// tally comes after every call that has a function. c.route is nil for one that was made by name.
func (c *call) tally() {
	if c.route == nil || len(c.route.Targets) < 2 || c.router.opts.Outcomes == nil {
		return
	}
	if failed, counts := c.outcome(); counts {
		c.router.opts.Outcomes.Count(c.namespace, c.route.Name, c.function, failed)
	}
}

// outcome counts only the calls that say something of their function. One that the
// tenant's limits or the caller ended would have ended so with any function.
func (c *call) outcome() (failed, counts bool) {
	switch {
	case c.cause == nil:
		return c.status >= http.StatusBadRequest || c.bill.failed, c.status != 0
	case errors.Is(c.cause, executor.ErrQueueFull): // the queue is the function's own
		return true, true
	case errors.Is(c.cause, executor.ErrTenant), c.status < http.StatusInternalServerError:
		return false, false
	}
	return true, true
}
