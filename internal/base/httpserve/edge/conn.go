package edge

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// maxPlain is the most bytes of a plain request, with its body.
const maxPlain = 4 << 10

type conn struct {
	net.Conn
	server *Server
	ctx    context.Context
	remote string
	// idle is set between requests. Whoever takes it off has the connection: a request, or Stop.
	idle atomic.Bool
	// readBy is the read deadline.
	readBy time.Time
	// early holds what came while a request was being served.
	early []byte
	// afterPost allows the line break that some clients send after one.
	afterPost bool
}

func (c *conn) serve() {
	like := c.server.like
	ctx := context.WithValue(context.WithValue(context.Background(), http.ServerContextKey, like), http.LocalAddrContextKey, c.LocalAddr())
	c.ctx, c.remote = like.ConnContext(ctx, c.Conn), c.RemoteAddr().String()
	like.ConnState(c.Conn, http.StateNew)
	c.setReadBy(time.Now().Add(like.ReadHeaderTimeout))

	for buffer, open := make([]byte, maxPlain), true; open; {
		data := c.next(buffer)
		if len(data) == 0 {
			break
		}
		scratch := c.server.scratch.Get().(*scratch)
		req := scratch.parse(data)
		if req == nil {
			c.server.scratch.Put(scratch)
			c.setReadBy(time.Time{})
			c.server.handover.give(c.Conn, bytes.Clone(data))
			return
		}
		like.ConnState(c.Conn, http.StateActive)
		if open = c.answer(req, scratch); open {
			c.server.scratch.Put(scratch)
			like.ConnState(c.Conn, http.StateIdle)
		}
	}
	_ = c.Close()
	like.ConnState(c.Conn, http.StateClosed)
}

// next waits for the first bytes of a request, and returns none if the connection has ended.
func (c *conn) next(buffer []byte) []byte {
	for {
		data := c.early
		if c.early = nil; len(data) == 0 {
			if c.idle.Store(true); c.server.closing.Load() {
				return nil
			}
			n, _ := c.Read(buffer)
			if data = buffer[:n]; n == 0 || !c.idle.Swap(false) {
				return nil
			}
		}
		if c.afterPost {
			data = bytes.TrimLeft(data, "\r\n")
		}
		if len(data) > 0 {
			return data
		}
	}
}

func (c *conn) closeIfIdle() {
	if c.idle.Swap(false) {
		_ = c.Close()
	}
}

func (c *conn) setReadBy(deadline time.Time) {
	c.readBy = deadline
	_ = c.SetReadDeadline(deadline)
}

// answer runs the handler, and reports whether the connection can take another request.
func (c *conn) answer(req *http.Request, scratch *scratch) (open bool) {
	x := &struct {
		ctx hangUp
		w   response
	}{hangUp{Context: c.ctx, conn: c}, response{conn: c, scratch: scratch, header: http.Header{}}}
	scratch.out.Reset(c.Conn)
	defer func() {
		x.ctx.end()
		x.w.scratch = nil // so that a write after the handler's end cannot reach the next caller
		problem := recover()
		if problem == nil {
			return
		}
		if err, _ := problem.(error); !errors.Is(err, http.ErrAbortHandler) {
			c.server.like.ErrorLog.Printf("http: panic serving %v: %v\n%s", c.remote, problem, debug.Stack())
		}
		if x.w.begun {
			_ = scratch.out.Flush()
		}
	}()
	req.RemoteAddr, c.afterPost = c.remote, req.Method == http.MethodPost
	c.server.like.Handler.ServeHTTP(&x.w, req.WithContext(&x.ctx))
	open = x.w.finish()
	x.ctx.end()

	// A deadline is dear, so one serves for many requests. An idle connection may stay a tenth longer for it.
	timeout := c.server.like.IdleTimeout
	if least := time.Now().Add(timeout); c.readBy.Before(least) || c.readBy.Sub(least) > timeout/10 {
		c.setReadBy(least.Add(timeout / 10))
	}
	return open
}
