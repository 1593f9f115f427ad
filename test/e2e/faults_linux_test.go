package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// TestFaults runs in a network namespace of its own. There functions can reach the observer, and the server's ports can
// be fixed, so that they outlast a restart.
func TestFaults(t *testing.T) {
	if os.Getenv(insideVariable) == "" {
		t.Parallel()
		testenv.Program(t, "node")
		runInOwnNetwork(t)
		return
	}
	world := http.NewServeMux()
	disk := tempDir(t)
	setUpOutsideNetwork(t, world)
	testenv.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=512m,mode=755"))
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	hooks := startReceiver(t)
	s := (&server{dir: filepath.Join(disk, "data"), environ: []string{"TENON_HOOK_SECRET=" + hookSecret}, flags: []string{
		"--console-addr", "127.0.0.1:8080", "--router-addr", "127.0.0.1:8888",
		"--admin-addr", "127.0.0.1:9090", "--kube-addr", "127.0.0.1:6443",
		"--hook-url", hooks.url, "--usage-period", "1s",
	}}).start(t)
	fr := newFaultRun(t, s, s, hooks, "http://"+publicAddress)
	world.Handle("/", fr)
	fr.run(t, []fault{
		{name: "kill the server", inject: killServer},
		{name: "fill the disk", sparesWarmCalls: true, inject: fillDisk},
		{name: "stop the server", inject: stopServer},
	})
}

func (s *server) routerURLs(*testing.T) []string { return []string{s.router} }

// instanceCount counts two processes, a first one and a runtime, as one instance. It rounds up, so that a stray
// process counts too.
func (s *server) instanceCount(t *testing.T) int { return (len(s.sandboxed(t)) + 1) / 2 }

func (s *server) sandboxes(*testing.T) int { return 0 }

// restartServer calls end, which must end the server. It waits until all the server's descendants are gone, and starts
// it again.
func restartServer(t *testing.T, fr *faultRun, end func()) string {
	s := fr.srv
	below := s.mustHaveProcesses(t)
	end()
	for _, pid := range below {
		fr.await(t, func() error { return same(fmt.Sprint("process ", pid, " runs"), running(pid), false) })
	}
	state := s.cmd.ProcessState
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
	return fmt.Sprintf("it ended with %s, and so did the %d processes below it", state, len(below))
}

func killServer(t *testing.T, fr *faultRun) string {
	return restartServer(t, fr, func() {
		fr.killRouter(t, fr.srv.router, func() {
			fr.awaitConsoleChange(t)
			fr.srv.kill()
		})
		equal(t, "the signal", fr.srv.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGKILL)
	})
}

func stopServer(t *testing.T, fr *faultRun) string {
	return restartServer(t, fr, func() {
		fr.awaitConsoleChange(t)
		testenv.Must(t, fr.srv.stop())
	})
}

func fillDisk(t *testing.T, fr *faultRun) string {
	ballast, err := os.Create(filepath.Join(fr.srv.dir, "..", "ballast"))
	testenv.Must(t, err)
	free := func() { _, _ = ballast.Close(), os.Remove(ballast.Name()) }
	defer free()
	block := make([]byte, 1<<20)
	evidence := fr.awaitNoStorage(t, func() {
		for err = nil; err == nil; {
			_, err = ballast.Write(block)
		}
		equal(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
		select {
		case <-fr.srv.exited:
			t.Fatalf("the server has ended:\n%s", tail(fr.srv.output.String()))
		default:
		}
	})
	signUp := strings.NewReader(`{"token": "no-room-for-me"}`)
	fetch(t.Context(), "POST", fr.srv.env["TENON_CONSOLE_URL"]+"/console/api/auth",
		signUp, "Content-Type", "application/json").want(t, 503, "disk is full")
	free()
	fr.awaitStorage(t)
	return evidence
}
