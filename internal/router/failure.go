package router

import (
	"cmp"
	"context"
	"crypto/rand"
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
	// RequestIDHeader carries the id under which a failed call is in the log.
	RequestIDHeader = "X-Tenon-Request-Id"
	// sendFailed starts the body of a 500, as in Fission.
	sendFailed = "error sending request to function"
	// statusCallerGone is counted, as nginx does, when nobody is left to answer.
	statusCallerGone = 499
)

var (
	errBadBody  = errors.New("the request's body could not be read")
	errSlowBody = errors.New("the request's body came too slowly; send it without pauses, at 1 KiB a second or more")
)

// turnAway answers with a refusal.
func (c *call) turnAway(e *apierror.Error) {
	if e.RetryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(e.RetryAfter.Seconds())))
	}
	if e.Status == http.StatusUnauthorized {
		c.w.Header().Set("Www-Authenticate", "Bearer")
	}
	c.refuse(e.Status, e.Message)
}

// refuse answers a request that is the caller's own mistake.
func (c *call) refuse(status int, message string) {
	c.status = status
	if c.invoked {
		if status >= http.StatusInternalServerError {
			status = http.StatusBadGateway
		}
		if c.exchange != nil {
			c.w.Header().Set(invoke.ReachedHeader, "true")
		}
		invoke.Refuse(c.w, apierror.New(status, "%s", message))
		return
	}
	c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	c.w.Header().Set("X-Content-Type-Options", "nosniff")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(message)+1)) // so that it is whole before the handler returns
	c.w.WriteHeader(status)
	_, _ = fmt.Fprintln(c.w, message)
}

// fail answers a call that got no answer from its function.
func (c *call) fail(err error) {
	if c.status == http.StatusSwitchingProtocols && c.w.Header().Get("Upgrade") != "" {
		return // the connection is no longer HTTP
	}
	c.closeIfUnread()
	c.unread = c.upload != nil && c.exchange == nil
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	err = cmp.Or(c.upload.err(), err)
	c.cause = err
	tooLarge, _ := errors.AsType[*http.MaxBytesError](err)
	known, _ := errors.AsType[*lease.Error](err)
	refused, _ := errors.AsType[*apierror.Error](err)
	switch {
	case refused != nil && refused == c.terms.halted && c.terms.tenant.Capped != "" && !c.terms.tenant.Suspended && c.caller.Owns(c.namespace):
		c.refuse(refused.Status, refused.Message+"\n\n"+c.terms.tenant.Capped)
	case refused != nil:
		c.turnAway(refused)
	case tooLarge != nil:
		c.unread = true
		c.w.Header().Set("Connection", "close")
		c.refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the request's body is over the limit of %d bytes", tooLarge.Limit))
	case errors.Is(err, errSlowBody):
		c.w.Header().Set("Connection", "close")
		c.refuse(http.StatusRequestTimeout, errSlowBody.Error())
	case errors.Is(err, errBadBody):
		c.refuse(http.StatusBadRequest, errBadBody.Error())
	case errors.Is(err, context.Canceled):
		c.status = statusCallerGone
		c.w.WriteHeader(statusCallerGone)
	case errors.Is(err, lease.ErrNotFound):
		c.refuse(http.StatusNotFound, noRoute)
	case errors.Is(err, lease.ErrQueueFull), errors.Is(err, lease.ErrQuota):
		c.w.Header().Set("Retry-After", "1")
		c.refuse(http.StatusTooManyRequests, err.Error())
	case errors.Is(err, lease.ErrNoRoom):
		c.explain(http.StatusServiceUnavailable, lease.ErrNoRoom.Error(), "")
	case errors.Is(err, lease.ErrTenant):
		c.explain(http.StatusServiceUnavailable, lease.ErrTenant.Error(), err.Error())
	case known != nil:
		c.explainError(known)
	case c.lease == nil:
		c.explainError(&lease.Error{Detail: err.Error()})
	case timedOut:
		c.openBill(true)
		c.lease.Discard() // the call may go on for ever in there
		c.explain(http.StatusGatewayTimeout, fmt.Sprintf("the function did not answer within its timeout of %s", c.timeout()), "")
	default:
		c.bill.end = time.Now()
		ending := c.lease.Ending()
		if ending != nil && ending.Own {
			c.openBill(true)
		}
		c.explainError(cmp.Or(ending, &lease.Error{Public: "the function broke off its answer", Detail: err.Error()}))
	}
}

func (c *call) explainError(e *lease.Error) {
	c.explain(http.StatusInternalServerError, strings.TrimSuffix(sendFailed+": "+e.Public, ": "), e.Detail)
}

// explain gives everyone the public text and a request id, and the detail only
// to the function's owner and the log.
func (c *call) explain(status int, public, detail string) {
	id := strings.ToLower(rand.Text()[:16])
	c.requestID = id
	if c.router.failureLog.Allow() {
		c.router.opts.Log.Warn("call failed", "request_id", id, "namespace", c.namespace, "function", c.function,
			"status", status, "error", strings.TrimSuffix(public+": "+detail, ": "))
	}
	body := public + "\nrequest id: " + id
	if detail != "" && c.caller.Owns(c.namespace) {
		body += "\n\n" + detail
	}
	c.w.Header().Set(RequestIDHeader, id)
	c.w.Header().Set("Cache-Control", "no-store")
	if status == http.StatusServiceUnavailable {
		c.w.Header().Set("Retry-After", "1")
	}
	c.refuse(status, body)
}
