package router

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/upstream"
	"github.com/tenon-faas/tenon/internal/call/invoke"
	"github.com/tenon-faas/tenon/internal/call/lease"
	"github.com/tenon-faas/tenon/internal/call/route"
	"github.com/tenon-faas/tenon/internal/record/telemetry"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
)

// smallBody is the size up to which a body is read before the call takes an instance.
const smallBody = 32 << 10

// errSucceeded keeps a call that one life of a namespace has admitted, and would pay for, from the code of another.
var errSucceeded = fmt.Errorf("%w: its namespace has been made again", lease.ErrTenant)

// call is one request on its way to a function and back.
type call struct {
	router *Router
	w      http.ResponseWriter
	in     *http.Request
	caller auth.Caller
	// invoked is set for a call from the console or a timer.
	invoked, tellCold bool
	// fromInstance is set for one from a function, and hasLogin once a token of Fission's login has been found.
	fromInstance, hasLogin bool
	// storedAnonymously is set for the delivery of a call that a caller with no credential had stored.
	storedAnonymously bool

	// path is what the request is routed by. It differs from the URL's only in encoded slashes and dots.
	path   string
	origin origin
	// shadowed names the cookies that were kept from the function because the request had each twice.
	shadowed []string

	namespace, function string
	// route is nil for a call by name.
	route *route.Route
	// headers are those that Tenon adds.
	headers    [][2]string
	headerRoom [10][2]string
	// out is the request that the function sees, and target its path.
	out    http.Request
	target url.URL

	// The request's body is in small, or else streams through upload.
	small  []byte
	upload *upload
	// unread is set for a body that was refused, and waiting until the call has its place.
	unread, waiting bool

	tenant *tenantRoutes
	terms  *terms
	// used is set once the call counts against it.
	used *allowance
	// held is its part of used.held.
	held int64
	bill bill

	lease    lease.Lease
	exchange *upstream.Exchange
	status   int
	// timeLimit is the timeout that the request was sent with.
	timeLimit time.Duration
	// cause is why the function gave no answer, or nil.
	cause error

	trace *telemetry.Trace
	// answeredAt is when the function's headers came, and requestID names a failure in the log.
	answeredAt time.Time
	requestID  string
}

// run serves the call. The function sees the path without its first covered bytes.
func (c *call) run(covered int) {
	if c.postpone(covered) {
		c.releaseMemory()
		return
	}
	if c.invoked {
		c.in = c.in.Clone(c.in.Context()) // its sender may send it again
	}
	began := time.Now()
	c.router.metrics.inFlight.Add(1)
	c.trace = telemetry.Begin(c.router.opts.Tracer, c.in.Header, c.namespace, c.labels(), began)
	defer c.finish(began) // also when the proxy aborts, by a panic
	if err := c.enter(began); err != nil {
		c.fail(err)
		return
	}
	c.rewrite(covered)
	if response, err := c.send(); err != nil { //nolint:bodyclose // the body is the exchange, which finish closes
		c.fail(err)
	} else {
		c.relay(response)
	}
}

// enter holds the call to its tenant's terms. A small body is read first, so that a caller who dawdles over it takes no place.
func (c *call) enter(now time.Time) error {
	t := c.router.tenants.Get(c.namespace)
	if t == nil {
		return lease.ErrNotFound
	}
	if c.tenant, c.terms = t, t.terms.Load(); c.terms.halted != nil {
		return c.terms.halted
	}
	if c.in.ContentLength != 0 {
		if err := c.takeBody(); err != nil {
			return err
		}
		now = time.Now()
	}
	if refused := t.used.enter(c.terms, now.Sub(c.router.started)); refused != nil {
		return refused
	}
	c.used = &t.used
	if c.terms.replica && (c.terms.tooFast != nil || c.terms.tooMany != nil) {
		t.markBusy()
	}
	if !c.holdRequest() {
		return errRequestsHeld
	}
	c.wait(false)
	return nil
}

// wait marks the connection as one that a full listener may close, or no longer.
func (c *call) wait(waiting bool) {
	if c.waiting != waiting {
		c.waiting = waiting
		httpserve.Waiting(c.in, waiting)
	}
}

func (c *call) takeBody() error {
	size, control := c.in.ContentLength, http.NewResponseController(c.w)
	limit, patience := plan.Cap(c.router.opts.MaxBody, c.terms.calls.BodySize), c.router.opts.Clients.Timeout
	switch {
	case size > limit:
		return &http.MaxBytesError{Limit: limit}
	case size > 0 && size <= smallBody:
		httpserve.Expect(c.in, size)
		c.small = make([]byte, size)
		if _, err := io.ReadFull(c.in.Body, c.small); errors.Is(err, os.ErrDeadlineExceeded) {
			return errSlowBody
		} else if err != nil {
			return errBadBody
		}
		_ = control.SetReadDeadline(time.Time{})
	default:
		_ = control.EnableFullDuplex()
		c.upload = &upload{body: http.MaxBytesReader(nil, c.in.Body, limit), control: control, patience: patience, most: patience}
	}
	return nil
}

func (c *call) timeout() time.Duration {
	return plan.Cap(c.lease.Function().Spec.CallTimeout(), c.terms.calls.LongestTimeout)
}

// checkStillPublic refuses a stranger's call whose function has become private while the call
// waited, for an instance or in the store. The instance may have code that was never public.
func (c *call) checkStillPublic() error {
	switch {
	case c.storedAnonymously && c.router.isPrivate(c.namespace, c.function):
		return unauthorized("the function has become private since a caller with no credential stored this call; replay the call to run it")
	case c.route != nil && c.route.Closed != nil && c.route.Closed.Load() && !c.caller.Owns(c.namespace):
		return c.router.askFor(route.AnyCredential)
	}
	return nil
}

// send finds an instance and sends the request to it. It turns to another
// only if not a byte has reached the function.
func (c *call) send() (*http.Response, error) {
	request := &upstream.Request{HTTP: &c.out, Body: c.small, Length: c.in.ContentLength, Budget: c}
	if c.upload != nil {
		request.Stream = c.upload
	}
	var err error
	c.trace.Queue()
	for c.lease, err = c.router.opts.Instances.Acquire(c.in.Context(), c.namespace, c.function); err == nil; {
		if owner := c.lease.Tenant(); owner != "" && owner != c.terms.tenant.UID {
			return nil, errSucceeded
		}
		if err := c.checkStillPublic(); err != nil {
			return nil, err
		}
		var response *http.Response
		c.bill.since = time.Now()
		request.Extra = c.trace.Send(appendFunction(c.headers, c.lease.Function()), c.lease.ColdStart(), c.bill.since)
		c.timeLimit = c.timeout()
		deadline := c.bill.since.Add(c.timeLimit)
		stopAnnouncing := c.announceSent()
		response, c.exchange, err = c.lease.Send(request, deadline)
		stopAnnouncing()
		if err == nil {
			c.answered(response, deadline)
			return response, nil
		}
		if errors.Is(err, upstream.ErrNotSent) {
			c.trace.Queue()
			c.lease, err = c.lease.Retry(c.in.Context(), err)
		}
	}
	return nil, err
}

func (c *call) answered(response *http.Response, deadline time.Time) {
	c.lease.Answered()
	c.status, c.answeredAt = response.StatusCode, time.Now()
	c.openBill(c.status >= http.StatusInternalServerError)
	if c.invoked {
		delete(response.Header, invoke.RefusedHeader) // or the function could speak as Tenon
	}
	auth.ProtectCookies(response.Header)
	c.confine(response)
	if c.tellCold {
		response.Header.Set(invoke.ColdHeader, strconv.FormatBool(c.bill.cold))
	}
	if c.upload != nil {
		c.upload.release() // the two may be in a conversation
	}
	if _, ok := response.Header["Content-Type"]; !ok {
		c.w.Header()["Content-Type"] = nil // or net/http would guess one
	}
	if response.ContentLength < 0 || response.ContentLength > smallBody {
		// A caller that stops reading must not keep the instance past the timeout.
		_ = http.NewResponseController(c.w).SetWriteDeadline(deadline.Add(time.Second))
	}
	c.closeIfUnread()
}

// closeIfUnread keeps the rest of a body from being read as the next request.
func (c *call) closeIfUnread() {
	if c.upload != nil && !c.upload.complete.Load() {
		c.w.Header().Set("Connection", "close")
	}
}

func (c *call) finish(began time.Time) {
	now := time.Now()
	if c.exchange != nil {
		c.closeBill(now)
		_ = c.exchange.Close()
	}
	if c.lease != nil {
		c.lease.Release()
	}
	if c.used != nil {
		c.used.leave()
	}
	c.releaseMemory()
	if c.exchange != nil && c.exchange.Uploading() {
		c.stopUpload()
	}
	if c.unread {
		httpserve.Linger(c.w, c.in)
	}
	c.tally()
	c.observe(began, now)
}

// stopUpload waits for the read that is under way, since a handler must not
// return beside one. A caller that is still sending ends it at once.
func (c *call) stopUpload() {
	if !c.upload.complete.Load() {
		c.upload.release()
		control := http.NewResponseController(c.w)
		_ = control.Flush()
		_ = control.SetReadDeadline(time.Now().Add(time.Second))
	}
	c.exchange.WaitForUpload()
}
