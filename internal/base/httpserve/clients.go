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

// Clients bounds what the public can hold of a listener.
type Clients struct {
	// Max is the most connections.
	Max int
	// Timeout is how long one may take over a request's head, and how long it may leave an answer unread.
	Timeout time.Duration
}

// Serve is ServeHTTP within those bounds. When it is full, the connections that have
// kept it waiting the longest make room, and then those that are not reading. If none
// is of either kind, the new one is closed.
func (c Clients) Serve(l net.Listener, handler http.Handler, log *slog.Logger) (stop func(context.Context)) {
	public := &publicListener{Listener: l, Clients: c, conns: map[*client]struct{}{}}
	server := newServer(handler, log)
	server.ReadHeaderTimeout = c.Timeout
	watchClients(server)
	server.RegisterOnShutdown(public.closeBetweenRequests)
	stopSweeping := lifecycle.Start(context.Background(), public.sweep)
	stopServing := start(server, public)
	return func(ctx context.Context) {
		stopServing(ctx)
		stopSweeping()
	}
}

// watchClients has server keep the state of its connections, each of which must be a *client.
func watchClients(server *http.Server) {
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, clientKey{}, conn)
	}
	server.ConnState = func(conn net.Conn, state http.ConnState) {
		conn.(*client).enter(state)
	}
}

// Waiting says whether the server is only waiting for r's client. It does nothing on other listeners.
func Waiting(r *http.Request, waiting bool) {
	if conn, ok := r.Context().Value(clientKey{}).(*client); ok {
		conn.wait(waiting)
	}
}

type clientKey struct{}

// sweeps is how many there are in one Timeout.
const sweeps = 32

type publicListener struct {
	net.Listener
	Clients
	// clock counts the sweeps and the new connections, which spares each request a look at the time.
	clock atomic.Int64
	// added is the sum of the sizes of all large requests so far.
	added atomic.Int64
	// trimmedAt is what that was when they were last held to their budget.
	trimmedAt atomic.Int64

	mu    sync.Mutex
	conns map[*client]struct{}
	// saturated is set until the next sweep, when no room could be made.
	saturated bool
}

func (l *publicListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if c := (&client{Conn: socket.Direct(conn), listener: l}); l.admit(c) {
			limitUnsent(conn)
			return c, nil
		}
		_ = conn.Close()
	}
}

func (l *publicListener) admit(c *client) bool {
	l.clock.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) >= l.Max && !l.saturated {
		l.makeRoom()
	}
	if len(l.conns) >= l.Max {
		l.saturated = true
		return false
	}
	l.conns[c] = struct{}{}
	return true
}

// makeRoom closes several, so that it is not needed for each new one.
func (l *publicListener) makeRoom() {
	since := map[*client]int64{}
	for c := range l.conns {
		if at := c.waitingSince.Load(); at > 0 {
			since[c] = at
		} else if c.stalled > 0 {
			since[c] = l.clock.Load()
		}
	}
	oldest := slices.SortedFunc(maps.Keys(since), func(a, b *client) int { return cmp.Compare(since[a], since[b]) })
	for _, c := range oldest[:min(len(oldest), 1+l.Max/20)] {
		l.drop(c)
	}
}

// closeBetweenRequests closes the connections that have no request to finish. http.Server starts no handler once it
// is shutting down, but would wait 5 s for a connection that has sent nothing yet, as browsers open in advance.
func (l *publicListener) closeBetweenRequests() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		if c.inHead.Load() {
			l.drop(c)
		}
	}
}

func (l *publicListener) drop(c *client) {
	delete(l.conns, c)
	_ = c.Conn.Close()
}

// sweep closes the connections on which one write has taken the whole Timeout.
func (l *publicListener) sweep(ctx context.Context) {
	for ticks := time.Tick(max(l.Timeout/sweeps, time.Millisecond)); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		l.clock.Add(1)
		l.mu.Lock()
		l.saturated = false
		for c := range l.conns {
			if writes := c.writes.Load(); writes%2 == 0 || writes != c.lastWrites {
				c.lastWrites, c.stalled = writes, 0
			} else if c.stalled++; c.stalled == sweeps {
				l.drop(c)
			}
		}
		l.mu.Unlock()
	}
}

type client struct {
	net.Conn
	listener *publicListener
	// waitingSince is by the listener's clock, and 0 while a call runs.
	waitingSince atomic.Int64
	// inHead is set until a request's head has been read, and requestSize is the memory that the request holds.
	inHead      atomic.Bool
	requestSize atomic.Int64
	// head is used only by Read, which a server calls from one goroutine at a time.
	head lineCounter
	// lastRead is the size of the last bytes that the server may have read ahead.
	lastRead atomic.Int64
	// trimmed is set once the request has had to give way, so that nothing more of it is parsed.
	trimmed atomic.Bool
	// largeSince orders the large requests, by the listener's added.
	largeSince atomic.Int64
	// writes counts the beginnings and the ends of writes.
	writes atomic.Int64
	// These are the sweep's.
	lastWrites, stalled int64
}

func (c *client) enter(state http.ConnState) {
	between := state == http.StateNew || state == http.StateIdle
	c.inHead.Store(between)
	c.wait(between)
	if state == http.StateIdle {
		c.beginRequest()
	}
}

func (c *client) wait(waiting bool) {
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

// CloseWrite lets net/http end an answer before it resets a caller that is still sending.
func (c *client) CloseWrite() error { return socket.CloseWrite(c.Conn) }

func (c *client) Close() error {
	c.listener.mu.Lock()
	delete(c.listener.conns, c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
