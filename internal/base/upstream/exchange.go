package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"time"
)

// Exchange is one request and its answer. It is the answer's Body too.
type Exchange struct {
	pool *Pool
	conn *conn
	body io.Reader
	// uploaded is closed when a streamed request has been written, with uploadErr.
	uploaded  chan struct{}
	uploadErr error
	// unwatch stops the caller's context from closing the connection.
	unwatch  func() bool
	arrived  bool
	reusable bool
	complete bool
	closed   bool
	// readAt is when the last read ended, of a body that has not arrived with its head.
	readAt time.Time
	// Others read these while the answer flows.
	read   atomic.Int64
	broken atomic.Bool
	paused atomic.Int64
}

// Send writes the request and reads the head of the answer. A streamed body goes
// on being written while the answer is read. The deadline covers both bodies, but
// not a connection that has been upgraded.
//
// A caller that hangs up is noticed only once the answer has begun. Until then the
// function is running whatever Tenon does, and its slot is rightly taken.
//
// The Exchange is not nil if the request was begun, and must then be closed.
func (p *Pool) Send(r *Request, deadline time.Time) (*http.Response, *Exchange, error) {
	c, err := p.get()
	if err != nil {
		return nil, nil, err
	}
	c.sent = false
	c.expireAt(deadline)
	if r.Preface != nil {
		if err := r.Preface(c.Conn); err != nil {
			return nil, nil, p.unsent(c, err)
		}
	}
	x := &Exchange{pool: p, conn: c}
	if x.uploadErr = r.write(c.out); x.uploadErr != nil && !c.sent {
		return nil, nil, p.unsent(c, x.uploadErr)
	}
	if r.Stream != nil {
		x.uploaded = make(chan struct{})
		go x.upload(r)
	}

	response, err := c.readHead(r.HTTP, r.Budget)
	if errors.Is(err, ErrRefused) && r.Stream == nil {
		return nil, nil, p.unsent(c, err)
	}
	if err != nil {
		return nil, x, err
	}
	x.body, x.reusable, x.complete = response.Body, !response.Close, response.Body == http.NoBody
	response.Body = x
	if response.StatusCode == http.StatusSwitchingProtocols {
		c.expireNever()
		x.body, x.reusable, x.complete = c.in, false, false
	}
	x.arrived = response.StatusCode != http.StatusSwitchingProtocols && response.ContentLength >= 0 && response.ContentLength <= int64(c.in.Buffered())
	if !x.arrived {
		x.unwatch = context.AfterFunc(r.HTTP.Context(), func() { _ = c.Close() })
	}
	return response, x, nil
}

// upload sends on each part of the body as it comes. If the function has stopped
// reading, its answer may still come. If the caller has stopped sending, the
// function must not wait for the rest.
func (x *Exchange) upload(r *Request) {
	defer close(x.uploaded)
	out := x.conn.out
	body := io.Writer(out)
	if r.Length < 0 {
		body = httputil.NewChunkedWriter(out)
	}
	for buffer := make([]byte, 32<<10); x.uploadErr == nil; {
		n, err := r.Stream.Read(buffer)
		_, _ = body.Write(buffer[:n]) // a bufio.Writer keeps its error for Flush
		if errors.Is(err, io.EOF) && r.Length < 0 {
			_, _ = out.WriteString("0\r\n\r\n")
		}
		x.uploadErr = out.Flush()
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			x.uploadErr = errors.Join(err, x.conn.Close())
		}
	}
}

// readHead passes over interim answers, which count against the same limit.
func (c *conn) readHead(r *http.Request, budget Budget) (*http.Response, error) {
	c.budget.N = maxResponseHead
	c.head.budget, c.head.begun = budget, false
	defer func() { c.budget.N, c.head.budget = math.MaxInt64, nil }()
	for {
		response, err := http.ReadResponse(c.in, r)
		switch {
		case c.head.err != nil:
			return nil, c.head.err
		case err != nil && c.budget.N <= 0:
			return nil, fmt.Errorf("the answer's headers are over the limit of %d KiB", maxResponseHead>>10)
		case err != nil:
			return nil, err
		case response.StatusCode < 100:
			return nil, fmt.Errorf("%d is no HTTP status", response.StatusCode)
		case response.StatusCode == http.StatusSwitchingProtocols && r.Header.Get("Upgrade") == "":
			// It would be handed the caller's connection, on which a proxy may send other tenants' requests.
			return nil, errors.New("the answer switches protocols unasked")
		case response.StatusCode >= 200, response.StatusCode == http.StatusSwitchingProtocols:
			return response, nil
		}
	}
}

func (x *Exchange) Read(p []byte) (int, error) {
	if !x.readAt.IsZero() {
		x.paused.Add(int64(time.Since(x.readAt)))
	}
	n, err := x.body.Read(p)
	if !x.arrived {
		x.readAt = time.Now()
	}
	x.read.Add(int64(n))
	if errors.Is(err, io.EOF) {
		x.complete = true
	} else if err != nil && !errors.Is(err, net.ErrClosed) {
		x.broken.Store(true)
	}
	return n, err
}

// Arrived reports whether the answer's body came whole with its head, so that reading it cannot wait.
func (x *Exchange) Arrived() bool { return x.arrived }

// BytesRead counts those of the answer's body.
func (x *Exchange) BytesRead() int64 { return x.read.Load() }

// Broken reports whether the instance broke that body off, or ran out of time.
func (x *Exchange) Broken() bool { return x.broken.Load() }

// Paused is the time between the reads of that body, which is how long its reader has held it up.
func (x *Exchange) Paused() time.Duration { return time.Duration(x.paused.Load()) }

// Write is for a connection that has been upgraded.
func (x *Exchange) Write(p []byte) (int, error) { return x.conn.Conn.Write(p) }

// Uploading reports whether the request's body is still being written.
func (x *Exchange) Uploading() bool {
	if x.uploaded == nil {
		return false
	}
	select {
	case <-x.uploaded:
		return false
	default:
		return true
	}
}

// WaitForUpload returns once the request's body is no longer in use.
func (x *Exchange) WaitForUpload() {
	if x.uploaded != nil {
		<-x.uploaded
	}
}

// Close keeps the connection if both bodies went through whole.
func (x *Exchange) Close() error {
	if !x.reusable { // and so safe beside the reads and writes of an upgraded connection
		return x.conn.Close()
	}
	if x.closed {
		return nil
	}
	x.closed = true
	if (x.unwatch == nil || x.unwatch()) && x.complete && !x.Uploading() && x.uploadErr == nil {
		x.pool.put(x.conn)
		return nil
	}
	return x.conn.Close()
}
