// Package upstream sends calls to one instance, over HTTP/1.1.
//
// It stands in for http.Transport, which sends a GET again when a reused
// connection dies. Here a request goes out once, and ErrNotSent marks the only
// failures after which it may go elsewhere. An idle connection has no goroutine.
package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/tenon-faas/tenon/internal/base/socket"
)

const (
	maxIdle = 128
	// maxResponseHead bounds the status line and headers of an answer.
	maxResponseHead = 256 << 10
	deadlineSlack   = 10 * time.Millisecond
)

// ErrNotSent means that no byte of the request reached the function, and none of its body was read.
var ErrNotSent = errors.New("the request was not sent")

// ErrRefused is how a connection says that its other end has turned a request
// away whole, and can take the next.
var ErrRefused = errors.New("refused")

// Pool holds the idle connections to an instance.
type Pool struct {
	dial func() (net.Conn, error)

	mu     sync.Mutex
	idle   []*conn
	closed bool
}

// NewPool returns a pool that opens connections with dial.
func NewPool(dial func() (net.Conn, error)) *Pool { return &Pool{dial: dial} }

// Close closes the idle connections, and those that come back later.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		_ = c.Close()
	}
	p.idle, p.closed = nil, true
}

// Borrow lends a connection for an exchange that is not HTTP, and keeps it if that went well.
func (p *Pool) Borrow(use func(net.Conn) error) error {
	c, err := p.get()
	if err != nil {
		return err
	}
	c.expireNever()
	if err := use(c.Conn); err != nil {
		return p.unsent(c, err)
	}
	p.put(c)
	return nil
}

// unsent disposes of the connection of a request that did not get through.
func (p *Pool) unsent(c *conn, cause error) error {
	if errors.Is(cause, ErrRefused) {
		p.put(c)
	} else {
		_ = c.Close()
	}
	return fmt.Errorf("%w: %w", ErrNotSent, cause)
}

func (p *Pool) get() (*conn, error) {
	for c := p.pop(); c != nil; c = p.pop() {
		if c.quiet() {
			return c, nil
		}
		_ = c.Close()
	}
	raw, err := p.dial()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return newConn(raw), nil
}

func (p *Pool) pop() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *Pool) put(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) == maxIdle {
		_ = c.Close()
		return
	}
	p.idle = append(p.idle, c)
}

type conn struct {
	net.Conn
	raw syscall.RawConn
	// budget is how much more may be read.
	budget io.LimitedReader
	// head is set while an answer's head is read.
	head struct {
		budget Budget
		begun  bool
		err    error
	}
	in  *bufio.Reader
	out *bufio.Writer
	// sent is whether any byte of the current request has left.
	sent     bool
	deadline time.Time
}

// expireAt sets the deadline, or one up to deadlineSlack later. Moving a timer can wake a thread, so calls share one where they can.
func (c *conn) expireAt(deadline time.Time) {
	if late := c.deadline.Sub(deadline); late < 0 || late > deadlineSlack {
		c.deadline = deadline.Add(deadlineSlack)
		_ = c.SetDeadline(c.deadline)
	}
}

func (c *conn) expireNever() {
	c.deadline = time.Time{}
	_ = c.SetDeadline(c.deadline)
}

func newConn(raw net.Conn) *conn {
	c := &conn{Conn: raw, budget: io.LimitedReader{R: raw, N: math.MaxInt64}}
	c.in, c.out = bufio.NewReader(c), bufio.NewWriter(c)
	if below, ok := raw.(syscall.Conn); ok {
		c.raw, _ = below.SyscallConn()
	}
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	if c.head.err != nil {
		return 0, c.head.err
	}
	n, err := c.budget.Read(p)
	if c.head.budget == nil {
		return n, err
	}
	if c.head.begun {
		c.head.err = c.head.budget.HoldHead(n, bytes.Count(p[:n], []byte("\n")))
	}
	c.head.begun = true
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.sent = c.sent || n > 0
	return n, err
}

// quiet reports whether the peer has neither closed the connection nor sent
// something unasked, which would be taken for the next caller's answer.
func (c *conn) quiet() bool {
	return c.in.Buffered() == 0 && c.raw != nil && socket.Quiet(c.raw)
}
