// Package edge serves the plainest HTTP/1.1 requests with less work than http.Server, and hands it all others.
//
// http.Server starts a goroutine for each request, to notice a caller that hangs up, and sets four deadlines.
// Waking threads for those is most of what a proxy adds to a short call. Here the goroutine starts only if
// the handler waits on its context.
//
// net/http still does the parsing. A request is plain if it has arrived whole, alone and valid, and asks nothing
// of the connection. At the first that is not, the connection goes to an http.Server for good, with those bytes
// unread. So every refusal, upload and upgrade is that server's.
package edge

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// acceptPause is the wait after a failed accept, such as for want of descriptors.
const acceptPause = 20 * time.Millisecond

// Server serves one listener.
type Server struct {
	// like has the settings, and full the connections that were handed over.
	like, full *http.Server
	listener   net.Listener
	handover   *handover
	scratch    sync.Pool

	closing atomic.Bool
	running sync.WaitGroup
	mu      sync.Mutex
	conns   map[*conn]struct{}
}

// Serve starts to serve l as like would. It goes by like's Handler, ReadHeaderTimeout, IdleTimeout,
// MaxHeaderBytes, ErrorLog, ConnContext and ConnState, all of which must be set.
func Serve(l net.Listener, like *http.Server) *Server {
	s := &Server{like: like, listener: l, handover: newHandover(l.Addr()), conns: map[*conn]struct{}{}}
	s.scratch.New = func() any { return newScratch() }
	s.full = &http.Server{
		Handler: like.Handler, ReadHeaderTimeout: like.ReadHeaderTimeout, IdleTimeout: like.IdleTimeout, MaxHeaderBytes: like.MaxHeaderBytes, ErrorLog: like.ErrorLog,
		ConnContext: func(ctx context.Context, c net.Conn) context.Context { return like.ConnContext(ctx, c.(*begun).Conn) },
		ConnState:   func(c net.Conn, state http.ConnState) { like.ConnState(c.(*begun).Conn, state) },
	}
	go func() { _ = s.full.Serve(s.handover) }() // it ends when it is closed
	s.running.Go(s.accept)
	return s
}

func (s *Server) accept() {
	for {
		accepted, err := s.listener.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && s.closing.Load() {
			return
		}
		if err != nil {
			s.like.ErrorLog.Printf("http: Accept error: %v", err)
			time.Sleep(acceptPause)
			continue
		}
		c := &conn{Conn: accepted, server: s}
		s.mu.Lock()
		s.conns[c] = struct{}{}
		s.mu.Unlock()
		s.running.Go(func() {
			c.serve()
			s.mu.Lock()
			delete(s.conns, c)
			s.mu.Unlock()
		})
	}
}

// Stop lets the requests under way finish until ctx ends, and then closes their connections.
func (s *Server) Stop(ctx context.Context) {
	s.closing.Store(true)
	_ = s.listener.Close()
	s.full.SetKeepAlivesEnabled(false)
	s.each((*conn).closeIfIdle)

	finished := make(chan struct{})
	go func() {
		s.running.Wait()
		close(finished)
	}()
	select {
	case <-finished:
	case <-ctx.Done():
		s.each(func(c *conn) { _ = c.Close() })
	}
	if s.full.Shutdown(ctx) != nil {
		_ = s.full.Close()
	}
	_ = s.handover.Close() // in case that server had not begun
}

func (s *Server) each(do func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		do(c)
	}
}
