package host

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant/egress"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// InOwnNetwork reports whether the test is in a network namespace that leads nowhere, and in which every address is
// local. If it is not, it has run the test again in one.
func InOwnNetwork(t *testing.T) bool {
	const variable = "TENON_TEST_OWN_NETWORK"
	testenv.Program(t, "ip")
	if os.Getenv(variable) != "" {
		setUp := exec.CommandContext(t.Context(), "ip", "-batch", "-")
		setUp.Stdin = strings.NewReader("link set lo up\naddr add 10.9.0.1/32 dev lo\nroute add local default dev lo\n")
		testenv.Must(t, setUp.Run())
		return true
	}
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root")
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	again.Env = append(os.Environ(), variable+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET}
	out, err := again.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// echoEverywhere starts a server on every address, and returns its port.
func echoEverywhere(t *testing.T) string {
	listener, err := net.Listen("tcp4", ":0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func TestASandboxInAWorkerIsHeldToItsTenantsRules(t *testing.T) {
	if !InOwnNetwork(t) {
		return
	}
	const public, private, apiServer, ownAddress = "203.0.113.5", "10.1.0.5", "203.0.113.1", "10.9.0.1"
	internet, all := plan.Rule{Zone: plan.Internet}, []plan.Rule{{Zone: plan.Internet}, {Zone: plan.Private}}
	n, _ := networkWithRouter(t, acceptPass)
	port := echoEverywhere(t)
	acme, _ := holdTenant(t, n, rulesFor("acme", 1, all...))
	blog, _ := holdTenant(t, n, rulesFor("blog", 1, all...))
	dial := func(host string) (net.Conn, error) { return n.dialer(acme)(t.Context(), "tcp", host+":"+port) }
	wantRefused := func(hosts ...string) {
		t.Helper()
		for _, host := range hosts {
			if _, err := dial(host); !errors.Is(err, egress.ErrRefused) {
				t.Errorf("%s: %v", host, err)
			}
		}
	}
	wantRefused(ownAddress, "127.0.0.1", "169.254.7.7")
	toPublic, toPrivate, toAPIServer := opened(t)(dial(public)), opened(t)(dial(private)), opened(t)(dial(apiServer))
	neighbors := opened(t)(n.dialer(blog)(t.Context(), "tcp", private+":"+port))

	narrowed := rulesFor("acme", 2, internet)
	narrowed.APIServer = []netip.Addr{netip.MustParseAddr(apiServer)}
	testenv.Must(t, n.put(narrowed))
	wantRefused(private, apiServer)
	testenv.Equal(t, "the public connection", sayHello(toPublic), "hello")
	testenv.Equal(t, "the private one", sayHello(toPrivate), "closed")
	testenv.Equal(t, "the one to the API server", sayHello(toAPIServer), "closed")

	testenv.Must(t, n.put(rulesFor("acme", 3)))
	wantRefused(public)
	testenv.Equal(t, "the public connection with no rules", sayHello(toPublic), "closed")
	testenv.Equal(t, "a neighbor's", sayHello(neighbors), "hello")
}

func TestShortConnectionsToTheRoutersDoNotUseUpTheWorkersPorts(t *testing.T) {
	if !InOwnNetwork(t) {
		return
	}
	n, _ := networkWithRouter(t, acceptPass)
	acme, _ := holdTenant(t, n, rulesFor("acme", 1))
	const sandbox = "@sandbox"
	listener, err := net.Listen("unix", sandbox)
	testenv.Must(t, err)
	defer lifecycle.Start(t.Context(), func(ctx context.Context) { n.routerDialer(acme).Forward(ctx, listener) })()
	defer listener.Close()
	for range 20 {
		conn := opened(t)(net.Dial("unix", sandbox))
		testenv.Equal(t, "the answer", strings.HasSuffix(sayHello(conn), "hello"), true)
		testenv.Must(t, conn.Close())
	}
	testenv.Eventually(t, func() error {
		sockets, err := os.ReadFile("/proc/net/tcp")
		if strings.Contains(string(sockets), " 06 ") {
			t.Fatalf("ports are in TIME_WAIT:\n%s", sockets)
		}
		if lines := strings.Count(string(sockets), "\n"); lines > 2 { // the heading, and the router's listener
			return errors.New("these sockets are left:\n" + string(sockets))
		}
		return err
	})
}
