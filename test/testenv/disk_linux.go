package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// OnOwnDisk runs a test in a child process, which has a small tmpfs mounted at disk. The child exits without cleanup,
// so the test may leave goroutines that are stuck on the full disk.
func OnOwnDisk(t *testing.T, mebibytes int, test func(disk string)) {
	const variable = "TENON_TEST_DISK"
	if disk := os.Getenv(variable); disk != "" {
		Must(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, fmt.Sprintf("size=%dm", mebibytes)))
		test(disk)
		if !t.Failed() {
			syscall.Exit(0)
		}
		return
	}
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=3m")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	out, err := cmd.CombinedOutput()
	if err != nil || len(out) > 0 {
		t.Fatalf("%v\n%s", err, out)
	}
}

// FillDisk fills a small tmpfs until only leave bytes are free, as another program might. The result frees the space.
func FillDisk(t testing.TB, dir string, leave int64) (free func()) {
	t.Helper()
	const tmpfsMagic, largest = 0x01021994, 1 << 30
	var disk syscall.Statfs_t
	Must(t, syscall.Statfs(dir, &disk))
	if disk.Type != tmpfsMagic || disk.Blocks*uint64(disk.Bsize) > largest {
		t.Fatalf("%s is not on a small disk of the test's own", dir)
	}
	ballast, err := os.CreateTemp(dir, "ballast")
	Must(t, err)
	var size int64
	for block := make([]byte, 1<<20); err == nil; {
		var n int
		n, err = ballast.Write(block)
		size += int64(n)
	}
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk is not full: %v", err)
	}
	Must(t, errors.Join(ballast.Truncate(max(size-leave, 0)), ballast.Close()))
	return func() { Must(t, os.Remove(ballast.Name())) }
}
