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
	// pingInterval finds a server that has vanished without a word, within three of them.
	pingInterval = 5 * time.Second
)

// Conn is a process's one connection to JetStream. It is made in the background, and
// made again for ever. Nothing is buffered meanwhile: a request fails at once.
type Conn struct {
	replicas int
	// own is false for the operator's servers.
	own bool
	// tried is closed after the first attempt, once the fields below it are set.
	tried chan struct{}
	nats  *nats.Conn
	js    jetstream.JetStream
	err   error

	lastFailure atomic.Pointer[error]
	session     atomic.Pointer[session]
	// hadRoom has, for a class of write, the time at which the server last said that there is room.
	hadRoom sync.Map
	// configuring keeps two changes to a stream's configuration from undoing each other.
	configuring sync.Mutex
}

// session ends when the connection breaks, since no answer will come after that.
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

// Connect connects within the process.
func (s *Server) Connect() *Conn {
	return (&Conn{own: true, replicas: 1}).connect("", nats.InProcessServer(s))
}

// Dial connects to a server that Listen has started.
func Dial(address string, config *tls.Config) *Conn {
	return (&Conn{own: true, replicas: 1}).connect("tls://"+address, nats.Secure(config), nats.TLSHandshakeFirst(), nats.PingInterval(pingInterval))
}

// Dial connects to the operator's servers. It fails only for settings that cannot work.
func (s Settings) Dial() (*Conn, error) {
	options, err := credentials(s.CredentialsDir)
	if err = errors.Join(err, checkURLs(s.URL)); err != nil {
		return nil, err
	}
	return (&Conn{replicas: max(s.Replicas, 1)}).connect(s.URL, append(options, nats.PingInterval(pingInterval))...), nil
}

func (c *Conn) connect(url string, options ...nats.Option) *Conn {
	c.tried = make(chan struct{})
	c.newSession()
	failed := func(_ *nats.Conn, err error) { c.lastFailure.Store(&err) }
	options = append(options,
		nats.Name("tenon"), nats.Timeout(handshakeTimeout), nats.SetCustomDialer(&net.Dialer{Timeout: dialTimeout}),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(reconnectWait), nats.ReconnectJitter(reconnectWait, reconnectWait), nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(conn *nats.Conn, err error) { failed(conn, err); c.newSession() }), nats.ReconnectErrHandler(failed),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { failed(conn, err) }))
	go func() {
		defer close(c.tried)
		if c.nats, c.err = nats.Connect(url, options...); c.err == nil {
			c.js, c.err = jetstream.New(c.nats)
		}
	}()
	return c
}

// check returns why no request can be made just now, if that is so.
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
	if <-c.tried; c.nats != nil {
		c.nats.Close()
	}
	return nil
}
