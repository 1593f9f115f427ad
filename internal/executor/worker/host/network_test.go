package host

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/executor/worker/wire"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// acceptPass is a router that takes any pass, and then answers each line with that pass and the line.
func acceptPass(w http.ResponseWriter, r *http.Request) {
	conn, lines, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\n\r\n")
	for line, err := lines.ReadString('\n'); err == nil; line, err = lines.ReadString('\n') {
		_, _ = io.WriteString(conn, r.URL.Path+" "+r.Header.Get(auth.PassHeader)+" "+line)
	}
}

func networkWithRouter(t *testing.T, router http.HandlerFunc) (_ *network, routerAddr string) {
	server := httptest.NewServer(router)
	t.Cleanup(server.Close)
	routerAddr = server.Listener.Addr().String()
	n, err := newNetwork(Options{RouterAddr: routerAddr, Log: slog.New(slog.DiscardHandler)})
	testenv.Must(t, err)
	return n, routerAddr
}

func rulesFor(name string, version int64, rules ...plan.Rule) wire.Tenant {
	return wire.Tenant{Name: name, UID: types.UID("uid-" + name), Version: version, Pass: "pass-" + name, Network: rules}
}

func holdTenant(t *testing.T, n *network, described wire.Tenant) (_ tenant.Tenant, release func()) {
	release, err := n.hold(described)
	testenv.Must(t, err)
	return tenant.Tenant{Name: described.Name, UID: described.UID}, release
}

// opened takes the results of a dial, and returns a connection that is closed with the test.
func opened(t *testing.T) func(net.Conn, error) net.Conn {
	return func(conn net.Conn, err error) net.Conn {
		t.Helper()
		testenv.Must(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
}

// sayHello sends a line, and returns the one that comes back, or "closed".
func sayHello(conn net.Conn) string {
	_, _ = io.WriteString(conn, "hello\n")
	line, err := bufio.NewReader(conn).ReadString('\n')
	if err != nil {
		return "closed"
	}
	return strings.TrimSpace(line)
}

func TestEachConnectionToTheRoutersShowsItsTenantsPass(t *testing.T) {
	n, service := networkWithRouter(t, acceptPass)
	acme, _ := holdTenant(t, n, rulesFor("acme", 1))
	blog, _ := holdTenant(t, n, rulesFor("blog", 1))
	for want, conn := range map[string]net.Conn{
		"acme by router.fission":        opened(t)(n.routerDialer(acme)(t.Context())),
		"blog by router.fission":        opened(t)(n.routerDialer(blog)(t.Context())),
		"acme by the Service's address": opened(t)(n.dialer(acme)(t.Context(), "tcp", service)),
		"blog by the Service's address": opened(t)(n.dialer(blog)(t.Context(), "tcp", service)),
	} {
		testenv.Equal(t, want, sayHello(conn), auth.PassPath+" pass-"+want[:4]+" hello")
	}
	if _, err := n.dialer(acme)(t.Context(), "udp", service); !errors.Is(err, egress.ErrRefused) {
		t.Errorf("UDP to the Service: %v", err)
	}
}

func TestATenantThatIsCutOffLosesTheRouters(t *testing.T) {
	n, _ := networkWithRouter(t, acceptPass)
	acme, _ := holdTenant(t, n, rulesFor("acme", 1))
	blog, _ := holdTenant(t, n, rulesFor("blog", 1))
	dial := n.routerDialer(acme)
	own, neighbors := opened(t)(dial(t.Context())), opened(t)(n.routerDialer(blog)(t.Context()))

	cutOff := rulesFor("acme", 3)
	cutOff.CutOff = true
	testenv.Must(t, n.put(cutOff))
	holdTenant(t, n, rulesFor("acme", 2)) // a start that was overtaken
	testenv.Equal(t, "its connection", sayHello(own), "closed")
	testenv.Equal(t, "a neighbor's", sayHello(neighbors), auth.PassPath+" pass-blog hello")
	if _, err := dial(t.Context()); !errors.Is(err, egress.ErrRefused) {
		t.Errorf("a new connection: %v", err)
	}

	testenv.Must(t, n.put(rulesFor("acme", 4)))
	testenv.Equal(t, "once it is resumed", sayHello(opened(t)(dial(t.Context()))), auth.PassPath+" pass-acme hello")
}

func TestATenantIsKeptWhileItHasInstances(t *testing.T) {
	n, _ := networkWithRouter(t, acceptPass)
	acme, releaseFirst := holdTenant(t, n, rulesFor("acme", 2))
	_, releaseSecond := holdTenant(t, n, rulesFor("acme", 1))
	testenv.Must(t, n.put(rulesFor("absent", 1)))
	releaseFirst()
	held := wire.HeldTenant{Owner: wire.Owner{Name: "acme", UID: acme.UID, Pass: "pass-acme"}, Version: 2}
	testenv.Equal(t, "the tenants", n.list(), []wire.HeldTenant{held})

	releaseSecond()
	testenv.Equal(t, "the tenants after the last instance", len(n.list()), 0)
	if _, err := n.routerDialer(acme)(t.Context()); !errors.Is(err, egress.ErrRefused) {
		t.Errorf("a tenant that is not held: %v", err)
	}
	if _, err := n.hold(wire.Tenant{Name: "acme"}); err == nil {
		t.Error("a tenant with no UID is held")
	}
}

func TestAPassIsShownAgainUntilARouterTakesIt(t *testing.T) {
	for _, tt := range []struct {
		refusals, status int
		want             string
	}{
		{routerTries - 1, http.StatusForbidden, ""},
		{routerTries, http.StatusForbidden, "403: not yet"},
		{routerTries, http.StatusOK, "--workers"},
	} {
		var tries atomic.Int64
		n, _ := networkWithRouter(t, func(w http.ResponseWriter, r *http.Request) {
			if tries.Add(1) > int64(tt.refusals) {
				acceptPass(w, r)
			} else {
				http.Error(w, "not yet", tt.status)
			}
		})
		acme, _ := holdTenant(t, n, rulesFor("acme", 1))
		conn, err := n.routerDialer(acme)(t.Context())
		if tt.want == "" {
			opened(t)(conn, err)
		} else if err == nil || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("got %v, want %q", err, tt.want)
		}
	}
}

func TestATenantsConnectionsInAWorkerAreBounded(t *testing.T) {
	n, service := networkWithRouter(t, acceptPass)
	acme, _ := holdTenant(t, n, rulesFor("acme", 1))
	blog, _ := holdTenant(t, n, rulesFor("blog", 1))
	for range maxTenantConnections - 1 {
		opened(t)(n.find(acme.UID).withinLimit(func() (net.Conn, error) {
			near, _ := net.Pipe()
			return near, nil
		}))
	}
	if _, err := n.dialer(acme)(t.Context(), "udp", service); !errors.Is(err, egress.ErrRefused) {
		t.Fatalf("a refused connection, which must not count: %v", err)
	}
	last := opened(t)(n.routerDialer(acme)(t.Context()))
	if _, err := n.dialer(acme)(t.Context(), "tcp", service); !errors.Is(err, errTooManyConnections) {
		t.Errorf("past the limit: %v", err)
	}
	opened(t)(n.routerDialer(blog)(t.Context()))
	_, _ = last.Close(), last.Close()
	opened(t)(n.routerDialer(acme)(t.Context()))
	if _, err := n.routerDialer(acme)(t.Context()); !errors.Is(err, errTooManyConnections) {
		t.Errorf("after one connection was closed twice: %v", err)
	}
}

func TestATenantsConnectionsCountAsItsInstancesMemory(t *testing.T) {
	n, _ := networkWithRouter(t, acceptPass)
	acme, _ := holdTenant(t, n, rulesFor("acme", 1))
	_, releaseSecond := holdTenant(t, n, rulesFor("acme", 1))
	blog, _ := holdTenant(t, n, rulesFor("blog", 1))
	buffers := n.buffersOf(acme)
	conn := opened(t)(n.routerDialer(acme)(t.Context()))
	testenv.Equal(t, "the share of one of two instances", buffers(), connectionSize/2)
	testenv.Equal(t, "another tenant's", n.buffersOf(blog)(), 0)
	releaseSecond()
	testenv.Equal(t, "the share of the only instance", buffers(), connectionSize)
	testenv.Must(t, conn.Close())
	testenv.Equal(t, "the share with no connection", buffers(), 0)
}
