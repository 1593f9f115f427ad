package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenon-faas/tenon/internal/tenant"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestDataDirectory(t *testing.T) {
	t.Parallel()
	// Too long for a socket's path, and awkward for a shell.
	s := (&server{dir: filepath.Join(tempDir(t), strings.Repeat("long ", 30), "it's here")}).start(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "f", code: says("hi")})
	ns.get("/f").want(t, 200, "hi")

	for _, name := range []string{"env", "kubeconfig", "admin-token", "api-server.pem", "tenant-token-key"} {
		info, err := os.Stat(filepath.Join(s.dir, name))
		testenv.Must(t, err)
		equal(t, "the mode of "+name, info.Mode().Perm(), 0o600)
	}
	for _, name := range []string{
		"KUBECONFIG", "TENON_CONSOLE_URL", "TENON_ROUTER_URL", "TENON_ADMIN_URL",
		"TENON_ADMIN_TOKEN", "FISSION_ROUTER_URL", "FISSION_STORAGESVC_URL",
	} {
		sourced, err := s.shell(t.Context(), "sh", "-c",
			`unset `+name+`; . "$0"; printf %s "$`+name+`"`, filepath.Join(s.dir, "env")).Output()
		if err != nil || len(sourced) == 0 || string(sourced) != s.env[name] {
			t.Errorf("after sourcing the env file, %s = %q, %v", name, sourced, err)
		}
	}
	fetch(t.Context(), "GET", s.env["TENON_CONSOLE_URL"], nil).want(t, 200, "kubectl label")

	contains(t, (&server{dir: s.dir}).startFails(t), "another tenon serve is using", "--data-dir")
	if _, err := os.Stat(filepath.Join(s.dir, "env")); err != nil {
		t.Errorf("the refused server disturbed the first: %v", err)
	}
	taken := strings.TrimPrefix(s.router, "http://")
	contains(t, (&server{flags: []string{"--router-addr", taken}}).startFails(t), "address already in use", "--router-addr")

	sockets, err := os.Readlink(filepath.Join(s.dir, "scratch", "sockets"))
	testenv.Must(t, cmp.Or(err, s.stop()))
	for _, path := range []string{sockets, filepath.Join(s.dir, "env"), filepath.Join(s.dir, "scratch")} {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s is left after a stop", path)
		}
	}
	testenv.Must(t, os.WriteFile(filepath.Join(s.dir, "VERSION"), []byte("2\n"), 0o600))
	contains(t, (&server{dir: s.dir}).startFails(t), `format version "2"`)
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	for want, s := range map[string]*server{
		"dispatch-remove, track-only": {flags: []string{"--removal-strategy", "keep"}},
		"such as 256Mi":               {flags: []string{"--max-body", "lots"}},
		"--queue-depth must be above": {flags: []string{"--queue-depth", "0"}},
		"write it as host:port":       {flags: []string{"--admin-addr", "9090"}},
		"write a DNS name":            {flags: []string{"--domain", "http://x"}},
		"cannot be a tenant":          {environ: []string{"FISSION_RESOURCE_NAMESPACES=a,kube-system"}},
	} {
		contains(t, s.startFails(t), want)
	}

	home := tempDir(t)
	testenv.Must(t, os.Mkdir(filepath.Join(home, "env"), 0o755))
	contains(t, (&server{dir: home}).startFails(t), "is no Tenon data directory")
}

func TestKillNineLosesNothingAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s := startPlain(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "built", language: golang, code: goSays("built")})
	ns.deploy(function{name: "daemon", code: `
		require("child_process").spawn("sleep", ["600"], { detached: true, stdio: "ignore" }).unref();` + says("daemon")})
	ns.get("/built").want(t, 200, "built")
	ns.get("/daemon").want(t, 200, "daemon")
	instances := s.processes(t)
	token := ns.token()
	if count := len(s.sandboxed(t)); count < 5 {
		t.Fatalf("%d processes run in sandboxes, want two first ones, two runtimes and the daemon", count)
	}

	var acknowledged atomic.Int64
	written := make(chan struct{})
	kube := s.kube
	go func() {
		defer close(written)
		for kube.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: ns.meta(fmt.Sprint("c", acknowledged.Load()))}) == nil {
			acknowledged.Add(1)
		}
	}()
	testenv.Eventually(t, func() error { return same("writes are under way", acknowledged.Load() > 20, true) })
	s.kill()
	<-written
	for _, pid := range instances {
		testenv.Eventually(t, func() error { return same(fmt.Sprint("process ", pid, " runs"), running(pid), false) })
	}

	testenv.Must(t, s.launch())
	for i := range acknowledged.Load() {
		testenv.Must(t, ns.read(&corev1.ConfigMap{ObjectMeta: ns.meta(fmt.Sprint("c", i))}))
	}
	ns.get("/built").want(t, 200, "built")
	ns.get("/daemon").want(t, 200, "daemon")
	equal(t, "the tenant's token", ns.token(), token)
	omits(t, fetch(t.Context(), "GET", s.admin.URL+"/metrics", nil).want(t, 200, "go_goroutines").body, "tenon_builds_total{")
	ns.awaitPhase(tenant.Active)
}

func TestShutdownLetsCallsFinish(t *testing.T) {
	t.Parallel()
	s := start(t)
	ns := s.tenant(t)
	ns.deploy(function{name: "w", code: testdata(t, "actions.js")})
	call := ns.hold("/w")
	instances := s.mustHaveProcesses(t)
	watch, err := s.kube.Watch(t.Context(), &corev1.SecretList{}) // an open watch must not hold the server up
	testenv.Must(t, err)
	defer watch.Stop()

	testenv.Must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	testenv.Eventually(t, func() error { return fetch(t.Context(), "GET", s.admin.URL+"/readyz", nil).is(503) })
	call.release().want(t, 200)
	<-s.exited
	equal(t, "exit code", s.cmd.ProcessState.ExitCode(), 0)
	for _, pid := range instances {
		equal(t, "an instance runs", running(pid), false)
	}
}
