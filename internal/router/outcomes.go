package router

import (
	"errors"
	"net/http"
	"os"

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
// tenant's limits or the caller ended would have ended so with any function. A 4xx
// answer blames the caller, and any stranger can provoke one, so it is neither a
// failure nor a success that could hide one.
func (c *call) outcome() (failed, counts bool) {
	switch {
	case c.cause == nil && c.status/100 == 4 && !c.bill.failed:
		return false, false
	case c.cause == nil:
		return c.status >= http.StatusInternalServerError || c.bill.failed, c.status != 0
	case errors.Is(c.cause, os.ErrDeadlineExceeded) && c.upload != nil && !c.upload.complete.Load():
		return false, false // the caller used up the function's time in sending
	case errors.Is(c.cause, executor.ErrQueueFull): // the queue is the function's own
		return true, true
	case errors.Is(c.cause, executor.ErrTenant), c.status < http.StatusInternalServerError:
		return false, false
	}
	return true, true
}
