package router

import (
	"bufio"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/tenon-faas/tenon/internal/auth"
	"github.com/tenon-faas/tenon/internal/base/httpserve"
	"github.com/tenon-faas/tenon/internal/base/lifecycle"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	workerAddress      = "10.1.0.1"
	otherWorkerAddress = "10.1.0.2"
	proxyAddress       = "10.1.0.9"
	passKey            = "key"
)

// workerListener takes connections in memory, each from the address that the test chooses.
type workerListener struct {
	w      *world
	conns  chan net.Conn
	closed chan struct{}
}

// withWorkers runs a test against a listener that admits two workers. Their whole range is that of trusted proxies.
func withWorkers(t *testing.T, test func(*testing.T, *world, *workerListener)) {
	settings := Settings{Proxies: auth.Proxies{netip.MustParsePrefix("10.1.0.0/16")}}
	inWorld(t, settings, func(t *testing.T, w *world) {
		w.addTenant(tenant.Tenant{Name: "blog"})
		w.route("blog", "g", "g", spec{Prefix: "/g"})
		l := &workerListener{w: w, conns: make(chan net.Conn), closed: make(chan struct{})}
		public := w.router.ByOrigin(func(string) auth.Caller { return auth.Caller{} })
		clients := httpserve.Clients{Max: 100, Timeout: clientTimeout}
		stop := clients.Serve(l, w.router.AdmitWorkers(l, []byte(passKey), public), slog.New(slog.DiscardHandler))
		defer lifecycle.StopWithin(clientTimeout, stop)
		test(t, w, l)
	})
}

func (*workerListener) Worker(remote string) types.UID {
	host, _, _ := strings.Cut(remote, ":")
	return map[string]types.UID{workerAddress: "worker-1", otherWorkerAddress: "worker-2"}[host]
}

func (l *workerListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *workerListener) Close() error {
	close(l.closed)
	return nil
}

func (*workerListener) Addr() net.Addr { return &net.TCPAddr{} }

type connFrom struct {
	net.Conn
	ip string
}

func (c connFrom) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip), Port: 4000} }

// connect returns a function that makes requests on one connection from an address.
func (l *workerListener) connect(ip string) (get func(target string, headers ...string) answer) {
	t := l.w.t
	near, far := net.Pipe()
	l.conns <- connFrom{far, ip}
	answers := bufio.NewReader(near)
	return func(target string, headers ...string) answer {
		t.Helper()
		testenv.Must(t, newRequest("GET", target, nil, headers...).Write(near))
		response, err := http.ReadResponse(answers, nil)
		testenv.Must(t, err)
		defer response.Body.Close()
		recorder := httptest.NewRecorder()
		recorder.WriteHeader(response.StatusCode)
		_, _ = io.Copy(recorder, response.Body)
		return answer{recorder, t, "GET " + target}
	}
}

// passFor returns the header with a pass of the worker at workerAddress.
func passFor(name string) []string {
	pass := auth.Pass{Worker: "worker-1", Tenant: name, UID: types.UID("uid-" + name)}
	return []string{auth.PassHeader, pass.Sign([]byte(passKey))}
}

func TestAPassGivesOneConnectionToOneTenant(t *testing.T) {
	withWorkers(t, func(t *testing.T, w *world, l *workerListener) {
		shop, blog := l.connect(workerAddress), l.connect(workerAddress)
		shop(auth.PassPath, passFor("shop")...).want(204)
		blog(auth.PassPath, passFor("blog")...).want(204)

		shop("/fission-function/shop/f").want(200)
		shop("/g").want(404)
		blog("/fission-function/blog/g").want(200)
		blog("/f").want(404)

		// No later pass changes the connection's tenant, nor reaches a function.
		shop(auth.PassPath, passFor("blog")...).want(200)
		shop("/fission-function/blog/g").want(404)
		shop("/f", append(passFor("blog"), "X-Forwarded-For", "192.0.2.7")...).want(200)
		wantHeaders(t, w.received().Header, auth.PassHeader, "", "X-Forwarded-For", workerAddress)

		w.addTenant(tenant.Tenant{Name: "shop", UID: "made-again"})
		shop("/f").want(403, "no longer a tenant")
	})
}

func TestAPassIsRefusedFromAnywhereElse(t *testing.T) {
	withWorkers(t, func(_ *testing.T, w *world, l *workerListener) {
		pass := passFor("shop")
		l.connect(otherWorkerAddress)(auth.PassPath, pass...).want(403, "not this worker's")
		l.connect(proxyAddress)(auth.PassPath, append(pass, "X-Forwarded-For", workerAddress)...).want(403, "no worker")
		l.connect(workerAddress)(auth.PassPath, passFor("unknown")...).want(403, "does not serve")
		w.addTenant(tenant.Tenant{Name: "shop", UID: "made-again"})
		l.connect(workerAddress)(auth.PassPath, pass...).want(403, "does not serve")
	})
}

func TestAWorkerWithNoPassIsThePublicAndNoProxy(t *testing.T) {
	withWorkers(t, func(t *testing.T, w *world, l *workerListener) {
		forwarding := []string{"X-Forwarded-For", "192.0.2.7", "X-Real-Ip", "192.0.2.7", "Forwarded", "for=192.0.2.7"}
		get := l.connect(workerAddress)
		get("/f", forwarding...).want(200)
		wantHeaders(t, w.received().Header,
			"X-Forwarded-For", workerAddress, "X-Real-Ip", "", "Forwarded", "host=router.test;")
		testenv.Equal(t, "a call by name", get("/fission-function/shop/f").Code, w.get("/fission-function/shop/f").Code)

		l.connect(proxyAddress)("/f", forwarding...).want(200)
		wantHeaders(t, w.received().Header, "X-Forwarded-For", "192.0.2.7, "+proxyAddress)
	})
}

func TestARouterWithoutWorkersHandsAPassToNoFunction(t *testing.T) {
	inWorld(t, Settings{}, func(t *testing.T, w *world) {
		w.route("shop", "all", "f", spec{Prefix: "/"})
		w.get(auth.PassPath, passFor("shop")...).want(200)
		testenv.Equal(t, "the requests that reached a function", len(w.requests), 0)
	})
}
