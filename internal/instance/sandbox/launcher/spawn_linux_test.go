package launcher

import (
	"io"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/test/testenv"
)

// outputOf spawns a process whose output is a socket, and returns what it writes and how it exits.
func outputOf(t *testing.T, calls []call) (string, unix.WaitStatus, error) {
	t.Helper()
	ours, theirs, err := SocketPair(unix.SOCK_STREAM)
	testenv.Must(t, err)
	defer ours.Close()
	var child process
	err = onOwnThread(func() (err error) {
		child, err = spawn(0, []int{theirs}, slices.Concat(placeDescriptors(passed{0}, passed{0}, passed{0}), calls))
		return err
	})
	CloseAll(theirs)
	printed, readErr := io.ReadAll(ours)
	testenv.Must(t, readErr)
	var status unix.WaitStatus
	_, waitErr := unix.Wait4(-1, &status, 0, nil)
	testenv.Must(t, waitErr)
	if err == nil {
		CloseAll(child.pidfd)
	}
	return string(printed), status, err
}

func TestANewProcessMakesItsCalls(t *testing.T) {
	send := newCall("send", unix.SYS_SENDTO, 1, "sent, ", 6, 0, 0, 0)
	script := []string{"sh", "-c", `printf '%s %s' "$V" "$0"; exit 4`}
	printed, status, err := outputOf(t, append([]call{send}, execute("/bin/sh", script, []string{"V=value"})...))
	if printed != "sent, value sh" || status.ExitStatus() != 4 || err != nil {
		t.Errorf("it printed %q, and exited with %d, %v", printed, status.ExitStatus(), err)
	}
}

func TestANewProcessStopsAtTheFirstCallThatFails(t *testing.T) {
	printed, status, err := outputOf(t, []call{
		newCall("write", unix.SYS_WRITE, 1, "before", 6),
		newCall("change directory", unix.SYS_CHDIR, "/no/such/directory"),
		newCall("write", unix.SYS_WRITE, 1, "after", 5),
	})
	if printed != "before" || status.ExitStatus() != 127 {
		t.Errorf("it printed %q, and exited with %d", printed, status.ExitStatus())
	}
	if err == nil || err.Error() != "cannot change directory: no such file or directory" {
		t.Errorf("got the error %v", err)
	}
}
