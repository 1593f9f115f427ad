package process

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/instance/netstack"
	"github.com/tenon-faas/tenon/internal/instance/sandbox"
	"github.com/tenon-faas/tenon/internal/instance/sandbox/supervisor"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
)

// serveNetwork serves a sandbox's outgoing connections until stop is called. router answers those to router.fission,
// and all others go out through dial.
func serveNetwork(
	clients *httpserve.Group, network sandbox.Network, router http.Handler, dial egress.Dial,
) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	serve := func(listener net.Listener, handler http.Handler) {
		server := &http.Server{
			Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
			ReadHeaderTimeout: 30 * time.Second, MaxHeaderBytes: 64 << 10,
			ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		}
		listener = clients.Guard(server, netutil.LimitListener(listener, netstack.MaxConnections))
		context.AfterFunc(ctx, func() { _ = server.Close() })
		wg.Go(func() { _ = server.Serve(listener) })
	}
	if network.Router != nil {
		serve(network.Router, router)
	}
	if network.Proxy != nil {
		serve(network.Proxy, netstack.NewProxy(dial))
	}
	if network.Tun != nil {
		nameserver := netip.MustParseAddr(supervisor.Nameserver)
		gateway := netstack.Gateway{Dial: dial, MTU: supervisor.MTU, Nameserver: nameserver}
		wg.Go(func() { _ = gateway.Serve(network.Tun) })
	}
	return func() {
		cancel()
		network.Close()
		wg.Wait()
	}
}
