package stream

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tenon-faas/tenon/internal/testenv"
)

// onOwnDisk runs a test in a process of its own, which has a small disk and may end with goroutines that are stuck.
func onOwnDisk(t *testing.T, test func(disk string)) {
	const variable = "TENON_TEST_DISK"
	if disk := os.Getenv(variable); disk != "" {
		testenv.Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=16m"))
		if test(disk); !t.Failed() {
			syscall.Exit(0)
		}
		return
	}
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=2m")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); err != nil || len(out) > 0 {
		t.Fatalf("%v\n%s", err, out)
	}
}

// manyMessages is enough that a purge of them needs another block of the disk.
const manyMessages = 300

// storeAndFill stores one message to keep, many to purge, and then fills the disk.
func storeAndFill(t *testing.T, s *Stream, disk string) (free func()) {
	_, err := s.Append(t.Context(), "kept", "", []byte("kept"))
	testenv.Must(t, err)
	for range manyMessages {
		testenv.Must(t, appendOne(t, s))
	}
	ballast := filepath.Join(disk, "ballast")
	if err := os.WriteFile(ballast, make([]byte, 16<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
	return func() { testenv.Must(t, os.Remove(ballast)) }
}

func purgesAllButOne(t *testing.T, s *Stream) {
	t.Helper()
	testenv.Must(t, s.Purge(t.Context(), "a.b", 0))
	if rest, err := s.Read(t.Context(), ">", 1); err != nil || len(rest) != 1 || string(rest[0].Data) != "kept" {
		t.Errorf("after the purge there is %v: %v", rest, err)
	}
}

func TestAPurgeWaitsForRoom(t *testing.T) {
	onOwnDisk(t, func(disk string) {
		own, err := Embed(disk, quiet())
		testenv.Must(t, err)
		s := open(t, own.Connect())
		free := storeAndFill(t, s, disk)
		testenv.Eventually(t, func() error { // a purge of nothing, until the server's own client has connected
			if err := s.Purge(t.Context(), "none", 0); err == nil || !strings.Contains(err.Error(), "make room") {
				return fmt.Errorf("a purge on a full disk gave %w", err)
			}
			return nil
		})
		if err := s.Purge(t.Context(), "a.b", 0); err == nil || !strings.Contains(err.Error(), "make room") {
			t.Fatalf("a purge on a full disk gave %v", err)
		}
		free()
		purgesAllButOne(t, s)
	})
}

// If NATS no longer jams here, askRoom can go.
func TestAJammedServerSaysSoAndLosesNothing(t *testing.T) {
	onOwnDisk(t, func(disk string) {
		own, err := start(&server.Options{StoreDir: disk, DontListen: true}, 200*time.Millisecond, quiet())
		testenv.Must(t, err)
		s := open(t, own.Connect())
		free := storeAndFill(t, s, disk)
		testenv.Must(t, s.conn.nats.PublishRequest("$JS.API.STREAM.PURGE."+s.config.Name, "nobody", []byte(`{"filter": "tenon.test.a.b"}`)))
		<-own.Jammed()
		own.Close()

		free()
		again, err := Embed(disk, quiet())
		testenv.Must(t, err)
		purgesAllButOne(t, open(t, again.Connect()))
	})
}
