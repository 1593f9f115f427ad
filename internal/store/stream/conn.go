package stream

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	dialTimeout   = 2 * time.Second
	reconnectWait = 250 * time.Millisecond
	// pingInterval is how often the client pings. It notices within three intervals that a server has vanished.
	pingInterval = 5 * time.Second
)

// Conn is a process's one connection to JetStream. It connects in the background, and reconnects for ever. Nothing is
// buffered while it is down: a request fails at once.
type Conn struct {
	replicas int
	// own is true for Tenon's own [Server], and false for the operator's servers.
	own bool
	// tried is closed after the first attempt to connect. nats, js and err are set before that, and never change.
	tried chan struct{}
	nats  *nats.Conn
	js    jetstream.JetStream
	err   error

	lastFailure atomic.Pointer[error]
	session     atomic.Pointer[session]
	// hadFreeSpace maps a class of write to the time.Time at which the server last reported enough free space for it.
	hadFreeSpace sync.Map
	// configuring is held to read and update a stream's configuration, so that two updates do not undo each other.
	configuring sync.Mutex
}

// session is a context that ends when the connection breaks. It cancels the requests in flight, whose replies are lost.
type session struct {
	context.Context
	end context.CancelFunc
}

func (c *Conn) newSession() {
	ctx, end := context.WithCancel(context.Background())
	if old := c.session.Swap(&session{ctx, end}); old != nil {
		old.end()
	}
}

// Connect returns a connection to the server from within its process.
func (s *Server) Connect() *Conn {
	return (&Conn{own: true, replicas: 1}).connect("", nats.InProcessServer(s))
}

// Dial connects to a server that Listen has started.
func Dial(address string, config *tls.Config) *Conn {
	c := &Conn{own: true, replicas: 1}
	return c.connect("tls://"+address, nats.Secure(config), nats.TLSHandshakeFirst(), nats.PingInterval(pingInterval))
}

// Dial connects to the operator's servers. It fails only for settings that cannot work.
func (s Settings) Dial() (*Conn, error) {
	options, err := credentials(s.CredentialsDir)
	err = errors.Join(err, checkURLs(s.URL))
	if err != nil {
		return nil, err
	}
	c := &Conn{replicas: max(s.Replicas, 1)}
	return c.connect(s.URL, append(options, nats.PingInterval(pingInterval))...), nil
}

func (c *Conn) connect(url string, options ...nats.Option) *Conn {
	c.tried = make(chan struct{})
	c.newSession()
	failed := func(_ *nats.Conn, err error) { c.lastFailure.Store(&err) }
	disconnected := func(conn *nats.Conn, err error) {
		failed(conn, err)
		c.newSession()
	}
	options = append(options,
		nats.Name("tenon"), nats.Timeout(handshakeTimeout), nats.SetCustomDialer(&net.Dialer{Timeout: dialTimeout}),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait), nats.ReconnectJitter(reconnectWait, reconnectWait),
		nats.ReconnectBufSize(-1), nats.DisconnectErrHandler(disconnected), nats.ReconnectErrHandler(failed),
		// Each read subscribes for one page and its end, and would otherwise allocate a queue of 512 KiB.
		nats.SyncQueueLen(pageMessages+1),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { failed(conn, err) }))
	go func() {
		defer close(c.tried)
		c.nats, c.err = nats.Connect(url, options...)
		if c.err == nil {
			c.js, c.err = jetstream.New(c.nats)
		}
	}()
	return c
}

// check waits for the first attempt to connect. It returns why no request can be made now, or nil.
func (c *Conn) check(ctx context.Context) error {
	if err := lifecycle.Await(ctx, c.tried); err != nil {
		return err
	}
	if c.err != nil {
		return c.err
	}
	if !c.nats.IsConnected() {
		last := cmp.Or(c.lastFailure.Load(), new(error))
		return fmt.Errorf("not connected to JetStream: %w", cmp.Or(c.nats.LastError(), *last, nats.ErrDisconnected))
	}
	var major, minor int
	version := c.nats.ConnectedServerVersion()
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 11 {
		return fmt.Errorf("the NATS server has version %s; Tenon needs 2.11 or later", version)
	}
	return nil
}

// Close ends the connection for good.
func (c *Conn) Close() error {
	<-c.tried
	if c.nats != nil {
		c.nats.Close()
	}
	return nil
}
