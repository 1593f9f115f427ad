package host

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
)

const (
	// routerTries is how often a connection is tried, with routerPause between. A router may be on its way out, or
	// not know a new worker or tenant yet.
	routerTries = 4
	routerPause = 100 * time.Millisecond
	// routerTimeout bounds one try, and one lookup of the routers' Service.
	routerTimeout = 5 * time.Second
	// routerLookupPeriod is how long the addresses of that Service are kept.
	routerLookupPeriod = 30 * time.Second
	// maxPassAnswer bounds what is read of a router's answer to a pass.
	maxPassAnswer = 4 << 10
)

// routers opens connections to the routers' Service.
type routers struct {
	host, port string
	log        *slog.Logger
	// warnings keeps a failure that every connection meets from filling the log.
	warnings rate.Sometimes
	found    atomic.Pointer[lookup]
}

// lookup is the addresses of the routers' Service, and when DNS was last asked for them.
type lookup struct {
	addrs []netip.Addr
	at    time.Time
}

func newRouters(address string, log *slog.Logger) (*routers, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fmt.Errorf("--router-addr must be the host and port of the routers' Service: %w", err)
	}
	r := &routers{host: host, port: port, log: log, warnings: rate.Sometimes{Interval: time.Minute}}
	r.found.Store(&lookup{})
	return r, nil
}

// addresses returns those of the Service. While DNS does not answer, it keeps the last that it had.
func (r *routers) addresses(ctx context.Context) []netip.Addr {
	last := r.found.Load()
	if len(last.addrs) > 0 && time.Since(last.at) < routerLookupPeriod {
		return last.addrs
	}
	addrs := resolve(ctx, r.host)
	if len(addrs) == 0 {
		addrs = last.addrs
	}
	r.found.Store(&lookup{addrs: addrs, at: time.Now()})
	return addrs
}

// resolve returns the addresses of a host, or none if they cannot be found.
func resolve(ctx context.Context, host string) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, routerTimeout)
	defer cancel()
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	for i, addr := range addrs {
		addrs[i] = addr.Unmap()
	}
	return addrs
}

// areAt reports whether an IP address and port are those of the Service.
func (r *routers) areAt(ctx context.Context, address string) bool {
	target, err := netip.ParseAddrPort(address)
	return err == nil && strconv.Itoa(int(target.Port())) == r.port && slices.Contains(r.addresses(ctx), target.Addr())
}

// dial returns a connection on which a router has accepted the pass. No byte of a tenant's is sent before that, so it
// is safe to try again.
func (r *routers) dial(ctx context.Context, pass string) (net.Conn, error) {
	for try := 0; ; try++ {
		conn, err := r.tryDial(ctx, pass, try)
		if err == nil {
			return conn, nil
		}
		if try == routerTries-1 {
			r.warnings.Do(func() { r.log.Warn("a function cannot reach the routers", "error", err) })
			return nil, err
		}
		if !lifecycle.Sleep(ctx, routerPause) {
			return nil, ctx.Err()
		}
	}
}

func (r *routers) tryDial(ctx context.Context, pass string, try int) (net.Conn, error) {
	addrs := r.addresses(ctx)
	if len(addrs) == 0 {
		return nil, fmt.Errorf("DNS does not know %s", r.host)
	}
	ctx, cancel := context.WithTimeout(ctx, routerTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(addrs[try%len(addrs)].String(), r.port))
	if err != nil {
		return nil, err
	}
	// All tenants share the worker's ports to this one address. A close with no linger frees the port at once, where
	// TIME_WAIT would let a few hundred connections a second use up all of them.
	_ = conn.(*net.TCPConn).SetLinger(0)
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = showPass(conn, pass)
	if !keep() {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// showPass makes the connection's first request. A router sends nothing after its answer, so no byte is read ahead.
func showPass(conn net.Conn, pass string) error {
	_, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: router.fission\r\n%s: %s\r\n\r\n",
		auth.PassPath, auth.PassHeader, pass)
	if err != nil {
		return err
	}
	answer, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxPassAnswer)), nil)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	switch answer.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusOK:
		return errors.New("the router takes no calls from workers; it needs the flag --workers")
	}
	reason, _ := io.ReadAll(answer.Body)
	return fmt.Errorf("the router answered %d: %s", answer.StatusCode, bytes.TrimSpace(reason))
}
