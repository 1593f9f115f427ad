package process

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/instance/netstack"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/launcher"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// server serves the connections of a listener until ctx ends.
type server func(ctx context.Context, listener net.Listener)

// routerOf returns the server of the connections that a tenant's instance makes to router.fission.
func (b *Backend) routerOf(t tenant.Tenant) server {
	if b.RouterDialer != nil {
		return b.RouterDialer(t).Forward
	}
	return answerWith(&b.clients, b.Router(t))
}

// serveNetwork serves a sandbox's outgoing connections until stop is called. router takes those to router.fission,
// and all others go out through dial. A sandbox that makes none costs two waiting goroutines.
func serveNetwork(clients *httpserve.Group, network sandbox.Network, router server, dial egress.Dial) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	if network.Router != nil {
		wg.Go(func() {
			if listener, used := awaitConnection(network.Router); used {
				router(ctx, listener)
			}
		})
	}
	if network.Proxy != nil {
		wg.Go(func() {
			if listener, used := awaitConnection(network.Proxy); used {
				answerWith(clients, netstack.NewProxy(dial))(ctx, listener)
			}
		})
	}
	if network.Tun != nil {
		nameserver := netip.MustParseAddr(launcher.Nameserver)
		gateway := netstack.Gateway{Dial: dial, MTU: launcher.MTU, Nameserver: nameserver}
		wg.Go(func() { _ = gateway.Serve(network.Tun) })
	}
	return func() {
		cancel()
		network.Close()
		wg.Wait()
	}
}

// answerWith returns the server that hands a sandbox's requests to handler.
func answerWith(clients *httpserve.Group, handler http.Handler) server {
	return func(ctx context.Context, listener net.Listener) {
		requests := &http.Server{
			Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
			ReadHeaderTimeout: 30 * time.Second, MaxHeaderBytes: 64 << 10,
			ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		}
		listener = clients.Guard(requests, netutil.LimitListener(listener, netstack.MaxConnections))
		context.AfterFunc(ctx, func() { _ = requests.Close() })
		_ = requests.Serve(listener)
	}
}

// awaitConnection waits for a listener's first connection, and returns a listener that accepts that one again. It
// reports false if the listener is closed first. Any other error is left to the server, which knows when to try again.
func awaitConnection(listener net.Listener) (_ net.Listener, used bool) {
	first, err := listener.Accept()
	if err != nil {
		return listener, !errors.Is(err, net.ErrClosed)
	}
	replay := &replayListener{Listener: listener}
	replay.first.Store(&first)
	return replay, true
}

// replayListener begins with a connection that has been accepted already.
type replayListener struct {
	net.Listener
	first atomic.Pointer[net.Conn]
}

func (l *replayListener) Accept() (net.Conn, error) {
	if first := l.first.Swap(nil); first != nil {
		return *first, nil
	}
	return l.Listener.Accept()
}

func (l *replayListener) Close() error {
	if first := l.first.Swap(nil); first != nil {
		_ = (*first).Close()
	}
	return l.Listener.Close()
}
