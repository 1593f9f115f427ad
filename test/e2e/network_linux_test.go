package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	fissionv1 "github.com/tenon-faas/tenon/api/fission/v1"
	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/internal/tenant/plan"
	"github.com/tenon-faas/tenon/test/testenv"
)

// These addresses exist only inside the network namespaces that the test makes.
const (
	machineAddress   = "203.0.113.1"
	publicAddress    = "203.0.113.2"
	privateAddress   = "10.99.0.2"
	linkLocalAddress = "169.254.99.2"
	insideVariable   = "TENON_TEST_OWN_NETWORK"
)

func TestEgress(t *testing.T) {
	if os.Getenv(insideVariable) == "" {
		t.Parallel()
		runInOwnNetwork(t)
		return
	}
	// For each request for /hold the site sends a channel, and answers when that is closed.
	held := make(chan chan struct{})
	setUpOutsideNetwork(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hold" {
			release := make(chan struct{})
			held <- release
			select {
			case <-release:
			case <-r.Context().Done():
			}
		}
		serveOutsideSite(w, r)
	}))
	flags := []string{"--admin-addr", ":0"}
	asEachUser(t, flags, func(t *testing.T, s *server) { checkEgress(t, s, s.attr != nil, held) })
	t.Run("as an ordinary user who may open the tun device", func(t *testing.T) {
		testenv.Must(t, os.Chmod("/dev/net/tun", 0o666)) // the test's own copy
		checkEgress(t, startAsOrdinaryUser(t, flags), false, held)
	})
}

func checkEgress(t *testing.T, s *server, proxied bool, held <-chan chan struct{}) {
	s.awaitOutput(t, "To add a tenant")
	equal(t, "it warns that there is only the proxy", strings.Contains(s.output.String(), "Warning: no network stack"), proxied)
	ns := s.tenant(t)
	try := deployProbe(ns, "p", nil)
	reaches := func(host string) error { return try("get", "http://"+host+"/").is(200, "outside") }
	refused := func(host string) error {
		a := try("get", "http://"+host+"/healthz")
		// Through the proxy a refusal is a 403. Through the network stack it is a refused connection.
		isRefusal := a.body == "status 403" || strings.Contains(a.body, "Connection refused")
		return same("the answer from "+host+", "+a.body+", is a refusal", isRefusal, true)
	}
	admin := s.admin.URL[strings.LastIndex(s.admin.URL, ":"):]
	fetch(t.Context(), "GET", "http://"+machineAddress+admin+"/healthz", nil).want(t, 200)
	fetch(t.Context(), "GET", "http://"+linkLocalAddress, nil).want(t, 200)

	for _, err := range []error{
		reaches(publicAddress), reaches("public.test"), reaches(privateAddress),
		refused(linkLocalAddress), refused("link-local.test"), refused(machineAddress + admin), refused("loopback.test" + admin),
	} {
		if err != nil {
			t.Error(err)
		}
	}
	try("tunnel", "public.test:80").want(t, 200, fmt.Sprint(8<<20))
	try("tunnel", linkLocalAddress+":80").want(t, 200, "failed: ECONNREFUSED")
	if !proxied {
		try("sh", "for i in $(seq 300); do getent ahostsv4 public.test; done | grep -c STREAM").want(t, 200, "300")
	}

	for name, want := range map[string]string{"code": "downloaded", "redirect": "not allowed"} {
		objects := ns.objects(function{name: name})
		objects[1].(*fissionv1.Package).Spec.Deployment = fissionv1.Archive{Type: "url", URL: "http://public.test/" + name}
		ns.create(objects...)
		testenv.Eventually(t, func() error { return lacks(ns.getAsOperator("/"+name).body, want) })
	}

	hold := func(host string) (release chan struct{}, result chan answer) {
		result = make(chan answer, 1)
		go func() { result <- try("get", "http://"+host+"/hold") }()
		select {
		case release = <-held:
		case a := <-result:
			t.Fatalf("the connection to %s did not last: %s", host, a.body)
		}
		return release, result
	}
	release, kept := hold(publicAddress)
	_, cut := hold(privateAddress)
	ns.label(tenant.PlanLabel, plan.Standard)
	omits(t, (<-cut).want(t, 200).body, "outside", "timed out")
	close(release)
	(<-kept).want(t, 200, "outside")
	testenv.Must(t, cmp.Or(refused(privateAddress), reaches(publicAddress)))

	ns.setOwnPlan(object{"network": []any{object{"to": "10.99.0.0/24", "ports": []int{81}}, "169.254.0.0/16", "127.0.0.0/8"}})
	testenv.Eventually(t, func() error { return reaches(privateAddress + ":81") })
	testenv.Must(t,
		cmp.Or(refused(privateAddress), refused(publicAddress+":81"), refused(linkLocalAddress), refused("loopback.test"+admin)))
}

// runInOwnNetwork runs the test again in a child process, with new network and mount namespaces that lead nowhere.
func runInOwnNetwork(t *testing.T) {
	t.Helper()
	testenv.Program(t, "ip")
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), insideVariable+"=1", binaryVariable+"="+binary, raceBinaryVariable+"=")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	out, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+" ") {
		t.Fatalf("%v\n%s", err, out)
	}
	t.Logf("%s", out)
}

// setUpOutsideNetwork links this network namespace, which plays the machine, to a second one that has a web server and a DNS
// server.
func setUpOutsideNetwork(t *testing.T, site http.Handler) {
	t.Helper()
	ip := func(commands string) error {
		cmd := exec.Command("ip", "-batch", "-")
		cmd.Stdin = strings.NewReader(commands)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("ip: %w: %s", err, out)
		}
		return nil
	}
	var web, otherPort net.Listener
	var names net.PacketConn
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	machine := syscall.Gettid()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, because the thread moves to the second namespace
		err := syscall.Unshare(syscall.CLONE_NEWNET)
		if err == nil {
			err = ip(fmt.Sprintf("link add world type veth peer name machine netns %d\n"+
				"addr add %s/24 dev world\naddr add %s/32 dev world\naddr add %s/32 dev world\nlink set world up\n",
				machine, publicAddress, privateAddress, linkLocalAddress))
		}
		if err == nil {
			web, err = net.Listen("tcp4", ":80")
		}
		if err == nil {
			otherPort, err = net.Listen("tcp4", ":81")
		}
		if err == nil {
			names, err = net.ListenPacket("udp4", publicAddress+":53")
		}
		done <- err
	}()
	testenv.Must(t, <-done)
	t.Cleanup(func() { _, _, _ = web.Close(), otherPort.Close(), names.Close() })
	testenv.Must(t, ip(fmt.Sprintf("link set lo up\naddr add %s/24 dev machine\nlink set machine up\nroute add default via %s\n",
		machineAddress, publicAddress)))

	// Private copies, so that the test decides who resolves names and who may open the tun device.
	resolver := filepath.Join(tempDir(t), "resolv.conf")
	testenv.Must(t, os.WriteFile(resolver, []byte("nameserver "+publicAddress+"\n"), 0o644))
	testenv.Must(t, syscall.Mount(resolver, "/etc/resolv.conf", "", syscall.MS_BIND, ""))
	testenv.Must(t, syscall.Mount("tmpfs", "/dev/net", "tmpfs", 0, "mode=0755"))
	testenv.Must(t, syscall.Mknod("/dev/net/tun", syscall.S_IFCHR|0o600, 10<<8|200))

	go func() { _ = http.Serve(web, site) }()
	go func() { _ = http.Serve(otherPort, site) }()
	go serveDNS(names)
}

func serveOutsideSite(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/large":
		_, _ = w.Write(make([]byte, 8<<20))
	case "/code":
		_, _ = io.WriteString(w, says("downloaded"))
	case "/redirect":
		http.Redirect(w, r, "http://"+linkLocalAddress+"/code", http.StatusFound)
	default:
		_, _ = io.WriteString(w, "outside")
	}
}

func serveDNS(conn net.PacketConn) {
	addresses := map[string]string{"public.test.": publicAddress, "link-local.test.": linkLocalAddress, "loopback.test.": "127.0.0.1"}
	for packet := make([]byte, 1500); ; {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var m dnsmessage.Message
		if m.Unpack(packet[:n]) != nil || len(m.Questions) != 1 {
			continue
		}
		m.Response, m.RecursionAvailable, m.Additionals = true, true, nil
		if q := m.Questions[0]; q.Type == dnsmessage.TypeA && addresses[q.Name.String()] != "" {
			m.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(addresses[q.Name.String()]).To4())},
			}}
		}
		if reply, err := m.Pack(); err == nil {
			_, _ = conn.WriteTo(reply, from)
		}
	}
}
