package router

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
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

// outcome counts only the calls that say something of their function. What any stranger can provoke, such as a 4xx
// answer, a full queue or a timeout by dawdling, is neither a failure nor a success that could hide one.
func (c *call) outcome() (failed, counts bool) {
	switch {
	case c.cause != nil:
		failed = c.functionGaveNoAnswer()
		return failed, failed
	case c.status >= http.StatusInternalServerError:
		return true, true
	case c.status == http.StatusSwitchingProtocols: // either side can make a socket end badly
		return false, true
	case c.bill.failed: // the body was broken off, or ran out of time
		failed = !c.callerWasSlow()
		return failed, failed
	}
	return false, c.status != 0 && c.status < http.StatusBadRequest
}

// functionGaveNoAnswer reports whether c.cause is the function's fault, and not that of the caller, the load or a limit.
func (c *call) functionGaveNoAnswer() bool {
	switch {
	case errors.Is(c.cause, os.ErrDeadlineExceeded) && c.callerWasSlow():
		return false
	case errors.Is(c.cause, lease.ErrNoRoom), errors.Is(c.cause, lease.ErrTenant), errors.Is(c.cause, errAnswersHeld):
		return false
	}
	return c.status >= http.StatusInternalServerError
}

// callerWasSlow reports whether the caller is still sending, or has taken
// over a tenth of the function's time to send the request and read the answer.
func (c *call) callerWasSlow() bool {
	var waited time.Duration
	if c.upload != nil {
		if !c.upload.complete.Load() {
			return true
		}
		waited = time.Duration(c.upload.waited.Load())
	}
	if c.exchange != nil {
		waited += c.exchange.Paused()
	}
	return waited > c.timeLimit/10
}
