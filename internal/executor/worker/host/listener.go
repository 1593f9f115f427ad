package host

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/base/socket"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
)

const (
	handshakeTimeout = 10 * time.Second
	// maxHandshakes bounds the connections whose client is not known yet. Further ones wait in the kernel's queue.
	maxHandshakes = 1024
	// acceptRetryDelay is the wait after a failed accept.
	acceptRetryDelay = 100 * time.Millisecond

	// maxStreams is far above what the controller needs, which is a few requests for each instance.
	maxStreams = 16384
	// A request that is not being read holds up to streamWindow bytes of the connection's window. That is large enough
	// for thousands of them, so none stalls another.
	streamWindow     = 256 << 10
	connectionWindow = 1 << 30
	// A controller that has been silent for pingPeriod is pinged, and given up after pingTimeout more.
	pingPeriod, pingTimeout = 10 * time.Second, 10 * time.Second
	// farewellTimeout is how long an exiting worker waits for the controller to read its last answers.
	farewellTimeout = time.Second
)

// listen serves the controller and the routers, until stop has closed the listener and every connection.
func (h *Host) listen(listener net.Listener) (stop func()) {
	requests, endRequests := context.WithCancel(context.Background())
	server := h.newControlServer(requests)
	controllers := &handOver{addr: listener.Addr(), conns: make(chan net.Conn), closed: make(chan struct{})}
	serving, endServing := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { _ = server.Serve(controllers) })
	wg.Go(func() { h.accept(serving, listener, controllers, &wg) })
	return func() {
		_ = listener.Close()
		endRequests()
		lifecycle.StopWithin(farewellTimeout, func(ctx context.Context) { _ = server.Shutdown(ctx) })
		_ = server.Close()
		h.refuser.Close()
		endServing()
		wg.Wait()
	}
}

// newControlServer returns the server of the controller's connections. Its requests end with ctx.
func (h *Host) newControlServer(ctx context.Context) *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP2(true)
	return &http.Server{
		Handler: h.controlHandler(), Protocols: &protocols, ReadHeaderTimeout: handshakeTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(h.opts.Log.Handler(), slog.LevelWarn),
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: maxStreams, SendPingTimeout: pingPeriod, PingTimeout: pingTimeout,
			MaxReceiveBufferPerStream: streamWindow, MaxReceiveBufferPerConnection: connectionWindow,
		},
	}
}

// accept takes connections until the listener is closed. Those of routers are closed when ctx ends.
func (h *Host) accept(ctx context.Context, listener net.Listener, controllers *handOver, wg *sync.WaitGroup) {
	config := &tls.Config{GetConfigForClient: h.credentials.forClient, MinVersion: tls.VersionTLS13}
	handshakes := make(chan struct{}, maxHandshakes)
	for {
		raw, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRetryDelay) // the process is out of descriptors
			continue
		}
		handshakes <- struct{}{}
		wg.Go(func() {
			conn := tls.Server(socket.Direct(raw), config)
			err := handshake(ctx, conn)
			<-handshakes
			switch {
			case err != nil:
				_ = conn.Close()
			case conn.ConnectionState().NegotiatedProtocol == wire.Protocol:
				controllers.give(conn)
			default:
				wg.Go(func() { h.serveRouter(ctx, conn) }) // without the large stack that the handshake has grown
			}
		})
	}
}

func handshake(ctx context.Context, conn *tls.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	return conn.HandshakeContext(ctx)
}

// serveRouter joins a router's connection, for good, to the instance that it has named.
func (h *Host) serveRouter(ctx context.Context, conn *tls.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.NetConn().Close() })()
	i := h.instances.find(conn.ConnectionState().ServerName)
	if i == nil || i.currentPhase() != loaded {
		h.refuser.Serve(conn)
		return
	}
	i.relay.Serve(conn)
}

// handOver is a listener whose connections have been accepted elsewhere.
type handOver struct {
	addr      net.Addr
	conns     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func (l *handOver) give(conn net.Conn) {
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = conn.Close()
	}
}

func (l *handOver) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *handOver) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (l *handOver) Addr() net.Addr { return l.addr }
