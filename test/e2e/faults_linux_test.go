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

// TestFaults has a network of its own, for a witness that functions may reach and for ports that outlast a restart.
func TestFaults(t *testing.T) {
	if os.Getenv(insideVariable) == "" {
		t.Parallel()
		testenv.Program(t, "node")
		runInOwnNetwork(t)
		return
	}
	world, disk := http.NewServeMux(), tempDir(t)
	buildWorld(t, world)
	testenv.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=512m,mode=755"))
	t.Cleanup(func() { _ = syscall.Unmount(disk, syscall.MNT_DETACH) })
	hooks := startReceiver(t)
	s := (&server{dir: filepath.Join(disk, "data"), environ: []string{"TENON_HOOK_SECRET=" + hookSecret}, flags: []string{
		"--console-addr", "127.0.0.1:8080", "--router-addr", "127.0.0.1:8888", "--admin-addr", "127.0.0.1:9090", "--kube-addr", "127.0.0.1:6443",
		"--hook-url", hooks.url, "--usage-period", "1s",
	}}).start(t)
	tr := newTrial(t, s, s, hooks, "http://"+publicAddress)
	world.Handle("/", tr)
	tr.run(t, []fault{
		{name: "kill the server", inflict: killServer},
		{name: "fill the disk", sparesWarmCalls: true, inflict: fillDisk},
		{name: "stop the server", inflict: stopServer},
	})
}

func (s *server) routerURLs(*testing.T) []string { return []string{s.router} }

// instanceCount takes a supervisor and a runtime for one, and so does any process too many.
func (s *server) instanceCount(t *testing.T) int { return (len(s.processes(t)) + 1) / 2 }

// restartServer wants nothing left of the one that end has ended.
func restartServer(t *testing.T, tr *trial, end func()) string {
	s := tr.srv
	below := s.processes(t)
	end()
	for _, pid := range below {
		tr.await(t, func() error { return same(fmt.Sprint("process ", pid, " runs"), running(pid), false) })
	}
	state := s.cmd.ProcessState
	testenv.Must(t, errors.Join(s.stop(), s.launch()))
	return fmt.Sprintf("it ended with %s, and so did the %d processes below it", state, len(below))
}

func killServer(t *testing.T, tr *trial) string {
	return restartServer(t, tr, func() {
		tr.killRouter(t, tr.srv.router, func() {
			tr.inAChange(t)
			tr.srv.kill()
		})
		equal(t, "the signal", tr.srv.cmd.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGKILL)
	})
}

func stopServer(t *testing.T, tr *trial) string {
	return restartServer(t, tr, func() {
		tr.inAChange(t)
		testenv.Must(t, tr.srv.stop())
	})
}

func fillDisk(t *testing.T, tr *trial) string {
	ballast, err := os.Create(filepath.Join(tr.srv.dir, "..", "ballast"))
	testenv.Must(t, err)
	free := func() { _, _ = ballast.Close(), os.Remove(ballast.Name()) }
	defer free()
	block := make([]byte, 1<<20)
	evidence := tr.awaitNoStorage(t, func() {
		for err = nil; err == nil; {
			_, err = ballast.Write(block)
		}
		equal(t, "the disk is full", errors.Is(err, syscall.ENOSPC), true)
		select {
		case <-tr.srv.exited:
			t.Fatalf("the server has ended:\n%s", tail(tr.srv.output.String()))
		default:
		}
	})
	signUp := strings.NewReader(`{"token": "no-room-for-me"}`)
	fetch(t.Context(), "POST", tr.srv.env["TENON_CONSOLE_URL"]+"/console/api/auth", signUp, "Content-Type", "application/json").want(t, 503, "disk is full")
	free()
	tr.awaitStorage(t)
	return evidence
}
