package router

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tenon-faas/tenon/internal/base/apierror"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/lease"
)

const (
	// sendFailedMessage starts the body of a 500, as in Fission.
	sendFailedMessage = "error sending request to function"
	brokenOffMessage  = "the function broke off its answer"
	// statusCallerGone is nginx's status for a call whose caller left before the answer.
	statusCallerGone = 499
)

var (
	errBadBody  = errors.New("the request's body could not be read")
	errSlowBody = errors.New("the request's body came too slowly; send it without pauses, at 1 KiB a second or more")
)

// refuse answers in place of the function.
func (c *call) refuse(status int, message string) { c.refuseAs(faultOf(status), status, message, "") }

// refuseAs is refuse with a fault of the caller's choice, and with a detail that only the function's owner is shown.
//
// A part of Tenon gets the JSON of [invoke.Refuse], with every 5xx status as 502. A public caller gets plain text for
// its own mistakes, and as in Fission JSON for a failure, unless it prefers text.
func (c *call) refuseAs(why fault, status int, message, detail string) {
	c.status = status
	c.fault = why
	c.cause = cmp.Or(c.cause, message)
	if !c.caller.Owns(c.namespace) {
		detail = ""
	}
	header := c.w.Header()
	refusal := apierror.Error{Status: status, Message: message}
	if why != callerError {
		header.Set(componentHeader, why.component)
		refusal.Component = why.component
		refusal.Reason = why.reason
		refusal.RequestID = c.id()
	}
	text := message
	if detail != "" {
		text += "\n\n" + detail
	}
	switch {
	case c.fromTenon:
		refusal.Message = text
		c.refuseToTenon(&refusal)
	case why == callerError || prefersText(c.in.Header):
		c.writeRefusal("text/plain; charset=utf-8", []byte(text+"\n"))
	default:
		c.writeRefusal("application/json", (&failureBody{refusal, detail}).encode())
	}
}

func (c *call) refuseToTenon(refusal *apierror.Error) {
	if refusal.Status >= http.StatusInternalServerError {
		refusal.Status = http.StatusBadGateway
	}
	if c.exchange != nil {
		c.w.Header().Set(invoke.ReachedHeader, "true")
	}
	invoke.Refuse(c.w, refusal)
}

func (c *call) writeRefusal(contentType string, body []byte) {
	header := c.w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	// With a length, the caller has the whole refusal while the handler still drains the request's body.
	header.Set("Content-Length", strconv.Itoa(len(body)))
	c.w.WriteHeader(c.status)
	_, _ = c.w.Write(body)
}

// refuseWith is refuse for an API error. It adds the headers that the error's status calls for.
func (c *call) refuseWith(e *apierror.Error) {
	if e.RetryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(e.RetryAfter.Seconds())))
	}
	if e.Status == http.StatusUnauthorized {
		c.w.Header().Set("Www-Authenticate", "Bearer")
	}
	c.refuse(e.Status, e.Message)
}

// fail answers a call that was not admitted, got no instance, or got no answer from its function.
func (c *call) fail(err error) {
	if c.status == http.StatusSwitchingProtocols && c.w.Header().Get("Upgrade") != "" {
		return // the connection no longer speaks HTTP
	}
	c.closeIfBodyUnread()
	c.bodyUnread = c.upload != nil && c.exchange == nil
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	err = cmp.Or(c.upload.err(), err) // a failed upload breaks the exchange too, and is the real cause
	c.failure = err
	refusal, _ := errors.AsType[*apierror.Error](err)
	tooLarge, _ := errors.AsType[*http.MaxBytesError](err)
	startFailure, _ := errors.AsType[*lease.Error](err)
	switch {
	case refusal != nil && c.maySeeCap(refusal):
		c.refuse(refusal.Status, refusal.Message+"\n\n"+c.limits.tenant.Capped)
	case refusal != nil:
		c.refuseWith(refusal)
	case tooLarge != nil:
		c.bodyUnread = true
		c.w.Header().Set("Connection", "close")
		message := fmt.Sprintf("the request's body is over the limit of %d bytes", tooLarge.Limit)
		c.refuse(http.StatusRequestEntityTooLarge, message)
	case errors.Is(err, errSlowBody):
		c.w.Header().Set("Connection", "close")
		c.refuse(http.StatusRequestTimeout, errSlowBody.Error())
	case errors.Is(err, errBadBody):
		c.refuse(http.StatusBadRequest, errBadBody.Error())
	case errors.Is(err, context.Canceled):
		c.status = statusCallerGone
		c.fault = callerGone
		c.cause = "the caller hung up before the answer"
		c.w.WriteHeader(statusCallerGone)
	case errors.Is(err, lease.ErrNotFound):
		c.refuse(http.StatusNotFound, noRouteMessage)
	case errors.Is(err, lease.ErrQueueFull), errors.Is(err, lease.ErrQuota):
		c.w.Header().Set("Retry-After", "1")
		c.refuseAs(noCapacity, http.StatusTooManyRequests, err.Error(), "")
	case errors.Is(err, lease.ErrTimeout):
		c.reportFailure(noCapacity, http.StatusServiceUnavailable, lease.ErrTimeout.Error(), "")
	case errors.Is(err, lease.ErrTenant):
		c.reportFailure(executorUnavailable, http.StatusServiceUnavailable, lease.ErrTenant.Error(), err.Error())
	case startFailure != nil:
		c.reportFunctionError(loadFailed, startFailure)
	case c.lease == nil:
		c.reportFunctionError(executorUnavailable, &lease.Error{Detail: err.Error()})
	case timedOut:
		c.failTimedOut()
	default:
		c.failBrokenOff(err)
	}
}

// maySeeCap reports whether the refusal is for a monthly cap and the caller is the tenant, who is told which cap.
func (c *call) maySeeCap(refusal *apierror.Error) bool {
	t := &c.limits.tenant
	return refusal == c.limits.errBlocked && t.Capped != "" && !t.Suspended && c.caller.Owns(c.namespace)
}

func (c *call) failTimedOut() {
	c.startMetering(true)
	message := fmt.Sprintf("the function did not answer within its timeout of %s", c.timeout())
	c.reportFailure(functionTimeout, http.StatusGatewayTimeout, message, "")
}

// failBrokenOff answers a call whose connection to the instance broke. The call is billed only if the function's own
// runtime exited.
func (c *call) failBrokenOff(err error) {
	c.metering.endedAt = time.Now()
	why := functionError
	exit := c.lease.ExitReason()
	if exit == nil {
		exit = &lease.Error{Public: brokenOffMessage, Detail: err.Error()}
	} else if exit.Own {
		c.startMetering(true)
	} else {
		c.instanceLost = true
		why = executorUnavailable
	}
	c.reportFunctionError(why, exit)
}

func (c *call) reportFunctionError(why fault, e *lease.Error) {
	c.cause = e.Error()
	public := strings.TrimSuffix(sendFailedMessage+": "+e.Public, ": ")
	c.reportFailure(why, http.StatusInternalServerError, public, e.Detail)
}

// reportFailure logs a failure under the request's ID, and answers with the public text and that ID. The detail can
// hold source code and names, so it goes only to the logs and to the function's owner.
func (c *call) reportFailure(why fault, status int, public, detail string) {
	whole := strings.TrimSuffix(public+": "+detail, ": ")
	c.cause = cmp.Or(c.cause, whole)
	if c.router.failureLogLimit.Allow() {
		c.router.opts.Log.Warn("call failed",
			"request_id", c.id(), "namespace", c.namespace, "function", c.function, "status", status, "error", whole)
	}
	header := c.w.Header()
	header.Set("Cache-Control", "no-store")
	if status == http.StatusServiceUnavailable {
		header.Set("Retry-After", "1")
	}
	c.refuseAs(why, status, public+"\nrequest id: "+c.id(), detail)
}
