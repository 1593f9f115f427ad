package router

import (
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/versions"
)

// Outcomes counts how calls end, for canaries to judge new code by. Its methods must not block.
type Outcomes interface {
	// Count takes a call of a route that has several functions.
	Count(namespace, trigger, function string, failed bool)
	// CountVersion takes a call that has reached a version through a stage, by whichever route, host or trigger.
	CountVersion(namespace string, target *versions.Target, failed bool)
}

// countOutcome counts a call that has ended, if a canary may be judging its function or its version.
func (c *call) countOutcome() {
	weighted := c.route != nil && len(c.route.Targets) > 1
	staged := c.target != nil && c.target.Stage != "" && c.target.Key.Version != ""
	if !weighted && !staged {
		return
	}
	failed, counts := c.canaryOutcome()
	if counts && weighted {
		c.router.opts.Outcomes.Count(c.namespace, c.route.Name, c.function, failed)
	}
	if counts && staged {
		c.router.opts.Outcomes.CountVersion(c.namespace, c.target, failed)
	}
}

// canaryOutcome reports whether the call failed, and whether it says anything about its function's health. What any
// caller can provoke, such as a 4xx answer, a full queue or a timeout by sending slowly, does not count: as a failure
// it could force a rollback, and as a success it could hide real failures.
func (c *call) canaryOutcome() (failed, counts bool) {
	switch {
	case c.failure != nil:
		failed = c.failureIsFunctionsFault()
		return failed, failed
	case c.status >= http.StatusInternalServerError:
		return true, true
	case c.status == http.StatusSwitchingProtocols: // either side can make a WebSocket end badly
		return false, true
	case c.metering.failed: // the answer's body was broken off, or ran out of time
		failed = !c.callerWasSlow()
		return failed, failed
	}
	return false, c.status != 0 && c.status < http.StatusBadRequest
}

// failureIsFunctionsFault reports false if c.failure is due to the caller, the load, a limit or a lost node.
func (c *call) failureIsFunctionsFault() bool {
	err := c.failure
	switch {
	case c.instanceLost, errors.Is(err, os.ErrDeadlineExceeded) && c.callerWasSlow():
		return false
	case errors.Is(err, lease.ErrTimeout), errors.Is(err, lease.ErrTenant), errors.Is(err, errResponseMemory):
		return false
	}
	return c.status >= http.StatusInternalServerError
}

// callerWasSlow reports whether the caller is still sending, or has used over a tenth of the function's timeout to
// send the request and read the answer.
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
	return waited > c.sentTimeout/10
}
