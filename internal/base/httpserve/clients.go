package httpserve

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/socket"
)

// Clients limits what untrusted clients can hold of a listener.
type Clients struct {
	// Max is the largest number of open connections.
	Max int
	// Timeout is how long a client may take to send a request's head, and how long it may leave a response unread.
	Timeout time.Duration
}

// Serve is like the package's [Serve], within these limits. When the listener is full, a new connection evicts the
// clients that the server has waited for the longest, and then those that are not reading their response. If there are
// none of either kind, the new connection is closed.
func (c Clients) Serve(l net.Listener, handler http.Handler, log *slog.Logger) (stop func(context.Context)) {
	socket.SkipPacing(l)
	guarded := &guardedListener{Listener: l, Clients: c, conns: map[*client]struct{}{}}
	server := newServer(handler, log)
	server.ReadHeaderTimeout = c.Timeout
	trackClients(server)
	server.RegisterOnShutdown(guarded.closeBetweenRequests)
	stopSweeping := lifecycle.Start(context.Background(), guarded.sweep)
	stopServing := start(server, guarded)
	return func(ctx context.Context) {
		stopServing(ctx)
		stopSweeping()
	}
}

// trackClients makes server report the state of each connection to its *client, and put that in the context of the
// connection's requests. The server's listener must return only *client.
func trackClients(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, clientKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		conn.(*client).setState(state)
	}
}

// SetWaiting records whether r's handler is only waiting for the client, as for the rest of a body. Such a connection
// can be evicted. The call has an effect only on a listener that [Clients] or [Group] guards.
func SetWaiting(r *http.Request, waiting bool) {
	if conn, ok := r.Context().Value(clientKey{}).(*client); ok {
		conn.setWaiting(waiting)
	}
}

// SetOwner records whose connection r came on, for the requests that follow on it. It reports false on a listener that
// neither [Clients] nor [Group] guards.
func SetOwner(r *http.Request, owner any) bool {
	conn, ok := r.Context().Value(clientKey{}).(*client)
	if ok {
		conn.owner = owner
	}
	return ok
}

// Owner returns what [SetOwner] has recorded for r's connection, or nil.
func Owner(r *http.Request) any {
	if conn, ok := r.Context().Value(clientKey{}).(*client); ok {
		return conn.owner
	}
	return nil
}

type clientKey struct{}

// sweepsPerTimeout is how many times in one Clients.Timeout the listener looks for stalled writes.
const sweepsPerTimeout = 32

// guardedListener keeps track of its connections, and closes those that hold more than their share.
type guardedListener struct {
	net.Listener
	Clients
	// clock is a logical clock that advances with each sweep and each new connection. It orders the waiting clients
	// without a call of time.Now for each request.
	clock atomic.Int64
	// added is the sum of the sizes of all large requests so far. It only grows.
	added atomic.Int64
	// trimmedAt is the value that added had at the last trimUnfinished.
	trimmedAt atomic.Int64

	// mu guards conns, saturated, and each client's lastWrites and stalledSweeps.
	mu    sync.Mutex
	conns map[*client]struct{}
	// saturated is set when no connection could be evicted. It spares further attempts until the next sweep.
	saturated bool
}

func (l *guardedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &client{Conn: socket.Direct(conn), listener: l}
		if l.admit(c) {
			limitUnsent(conn)
			return c, nil
		}
		_ = conn.Close()
	}
}

// admit adds c to the listener's connections, and reports false if there is no free space for it.
func (l *guardedListener) admit(c *client) bool {
	l.clock.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) >= l.Max && !l.saturated {
		l.evictLocked()
	}
	if len(l.conns) >= l.Max {
		l.saturated = true
		return false
	}
	l.conns[c] = struct{}{}
	return true
}

// evictLocked closes up to a twentieth of Max connections, so that it need not run for each new connection. The clients
// that have been waited for the longest go first, and those with a stalled write last.
func (l *guardedListener) evictLocked() {
	since := map[*client]int64{}
	for c := range l.conns {
		if at := c.waitingSince.Load(); at > 0 {
			since[c] = at
		} else if c.stalledSweeps > 0 {
			since[c] = l.clock.Load()
		}
	}
	oldest := oldestFirst(since)
	for _, c := range oldest[:min(len(oldest), 1+l.Max/20)] {
		l.dropLocked(c)
	}
}

// oldestFirst returns the clients in the order of their values.
func oldestFirst(since map[*client]int64) []*client {
	return slices.SortedFunc(maps.Keys(since), func(a, b *client) int { return cmp.Compare(since[a], since[b]) })
}

// closeBetweenRequests closes the connections that have no request to finish. http.Server starts no handler once it
// is shutting down, but would wait 5 s for a connection that has sent nothing yet, as browsers open in advance.
func (l *guardedListener) closeBetweenRequests() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		if c.inHead.Load() {
			l.dropLocked(c)
		}
	}
}

func (l *guardedListener) dropLocked(c *client) {
	delete(l.conns, c)
	_ = c.Conn.Close()
}

// sweep closes the connections on which a single write has taken the whole Timeout. It runs until ctx ends.
func (l *guardedListener) sweep(ctx context.Context) {
	ticks := time.Tick(max(l.Timeout/sweepsPerTimeout, time.Millisecond))
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			l.sweepOnce()
		}
	}
}

func (l *guardedListener) sweepOnce() {
	l.clock.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saturated = false
	for c := range l.conns {
		writes := c.writes.Load()
		if writes%2 == 0 || writes != c.lastWrites {
			c.lastWrites = writes
			c.stalledSweeps = 0
			continue
		}
		c.stalledSweeps++
		if c.stalledSweeps == sweepsPerTimeout {
			l.dropLocked(c)
		}
	}
}

// client is one connection of a guardedListener.
type client struct {
	net.Conn
	listener *guardedListener
	// owner is that of SetOwner. Only handlers use it, of which the server runs one at a time.
	owner any
	// waitingSince is when the server began to wait for the client, by the listener's clock. It is 0 while a handler is
	// at work.
	waitingSince atomic.Int64
	// inHead is set from the end of one request until the head of the next has been read.
	inHead atomic.Bool
	// requestSize estimates the memory that the current request holds.
	requestSize atomic.Int64
	// head counts header lines. Only Read uses it, which the server calls from one goroutine at a time.
	head lineCounter
	// lastRead is the sizeOf the last read, which may have brought the start of the next request.
	lastRead atomic.Int64
	// trimmed is set once trimUnfinished has evicted the connection, so that no more of its request is parsed.
	trimmed atomic.Bool
	// largeSince is the listener's added at the time when the request became large. It orders requests by age.
	largeSince atomic.Int64
	// writes counts the beginnings and the ends of writes, so it is odd during a write.
	writes atomic.Int64
	// lastWrites is writes as the last sweep saw it, and stalledSweeps counts the sweeps that saw the same write.
	lastWrites, stalledSweeps int64
}

func (c *client) setState(state http.ConnState) {
	between := state == http.StateNew || state == http.StateIdle
	c.inHead.Store(between)
	c.setWaiting(between)
	if state == http.StateIdle {
		c.beginRequest()
	}
}

func (c *client) setWaiting(waiting bool) {
	var since int64
	if waiting {
		since = c.listener.clock.Load()
	}
	c.waitingSince.Store(since)
}

func (c *client) Write(p []byte) (int, error) {
	c.writes.Add(1)
	defer c.writes.Add(1)
	return c.Conn.Write(p)
}

// CloseWrite lets net/http end a response before it resets a caller that is still sending.
func (c *client) CloseWrite() error { return socket.CloseWrite(c.Conn) }

func (c *client) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.conns, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
