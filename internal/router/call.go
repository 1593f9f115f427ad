package router

import (
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/executor"
	"github.com/tenon-faas/tenon/internal/lifecycle"
	"github.com/tenon-faas/tenon/internal/upstream"
)

const (
	// smallBody is the size up to which a body is read before the call takes an instance.
	smallBody = 32 << 10
	// smallBodyTimeout bounds that read.
	smallBodyTimeout = time.Minute
)

// call is one request on its way to a function and back.
type call struct {
	router *Router
	w      http.ResponseWriter
	in     *http.Request
	caller auth.Caller
	// invoked is set for a call from the console or a timer.
	invoked bool

	namespace, function string
	// headers are those that Tenon adds.
	headers [][2]string
	// target is the path that the function sees.
	target url.URL

	// The request's body is in small, or else streams through upload.
	small     []byte
	upload    *upload
	oversized bool

	lease    executor.Lease
	exchange *upstream.Exchange
	status   int
}

// run serves the call. The function sees the path without its first covered bytes.
func (c *call) run(covered int) {
	began := time.Now()
	c.router.metrics.inFlight.Inc()
	defer c.finish(began) // also when the proxy aborts, by a panic
	c.target = pathAfter(c.in.URL, covered)
	if err := c.takeBody(); err != nil {
		c.fail(err)
		return
	}
	proxy := httputil.ReverseProxy{
		Rewrite: c.rewrite, Transport: c, BufferPool: &c.router.buffers, ErrorLog: c.router.proxyLog,
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { c.fail(err) },
	}
	proxy.ServeHTTP(c.w, c.in)
}

func (c *call) takeBody() error {
	size, control := c.in.ContentLength, http.NewResponseController(c.w)
	switch {
	case size == 0:
	case size > c.router.opts.MaxBody:
		return &http.MaxBytesError{Limit: c.router.opts.MaxBody}
	case size > 0 && size <= smallBody:
		c.small = make([]byte, size)
		_ = control.SetReadDeadline(time.Now().Add(smallBodyTimeout))
		if _, err := io.ReadFull(c.in.Body, c.small); err != nil {
			return errBadBody
		}
		_ = control.SetReadDeadline(time.Time{})
	default:
		_ = control.EnableFullDuplex()
		c.upload = &upload{body: http.MaxBytesReader(nil, c.in.Body, c.router.opts.MaxBody)}
	}
	return nil
}

// RoundTrip finds an instance and sends the request to it. It turns to another
// only if not a byte has reached the function.
func (c *call) RoundTrip(out *http.Request) (*http.Response, error) {
	request := &upstream.Request{HTTP: out, Body: c.small, Length: c.in.ContentLength}
	if c.upload != nil {
		request.Stream = c.upload
	}
	var err error
	for c.lease, err = c.router.opts.Instances.Acquire(c.in.Context(), c.namespace, c.function); err == nil; {
		fn := c.lease.Function()
		request.Extra = appendFunction(c.headers, fn)
		var response *http.Response
		deadline := time.Now().Add(fn.Spec.CallTimeout())
		if response, c.exchange, err = c.lease.Send(request, deadline); err == nil {
			c.answered(response, deadline)
			return response, nil
		}
		if errors.Is(err, upstream.ErrNotSent) {
			c.lease, err = c.lease.Retry(c.in.Context(), err)
		}
	}
	return nil, err
}

func (c *call) answered(response *http.Response, deadline time.Time) {
	c.lease.Answered()
	c.status = response.StatusCode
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
	if c.exchange != nil {
		_ = c.exchange.Close()
	}
	if c.lease != nil {
		c.lease.Release()
	}
	if c.exchange != nil && c.exchange.Uploading() {
		c.stopUpload()
	}
	if c.oversized {
		lifecycle.Linger(c.w, c.in)
	}
	c.router.metrics.observe(c.status, time.Since(began))
}

// stopUpload waits for the read that is under way, since a handler must not
// return beside one. A caller that is still sending ends it at once.
func (c *call) stopUpload() {
	if !c.upload.complete.Load() {
		control := http.NewResponseController(c.w)
		_ = control.Flush()
		_ = control.SetReadDeadline(time.Now().Add(time.Second))
	}
	c.exchange.WaitForUpload()
}

type bufferPool struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
