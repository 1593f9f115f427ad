package sandbox

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// As when the data directory is under /usr/local, or inside an interpreter's prefix.
func TestHiddenDirectoriesAreCoveredAndOtherCodeIsUnmounted(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	shown, codeRoot := t.TempDir(), t.TempDir()
	for _, path := range []string{shown + "/runtime", shown + "/data/token", codeRoot + "/mine/code", codeRoot + "/theirs/code"} {
		testenv.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		testenv.Must(t, os.WriteFile(path, []byte(filepath.Base(path)+" "), 0o644))
	}
	testenv.Must(t, datadir.MakeReadable(shown))
	testenv.Must(t, datadir.MakeReadable(codeRoot))
	runner, err := NewRunner(t.TempDir(), []string{shown + "/data"})
	testenv.Must(t, err)
	if !runner.Isolated() {
		testenv.Missing(t, "user namespaces")
	}

	var output strings.Builder
	box, err := runner.Start(Spec{
		ReadOnly: []string{shown}, CodeRoot: codeRoot, Output: &output, Limits: Limits{Memory: 64 << 20, Disk: 1 << 20, Processes: 64},
	})
	testenv.Must(t, err)
	defer box.Kill()
	if _, err := box.Attach("../elsewhere", "", nil); err == nil {
		t.Error("a directory outside the code root was attached")
	}
	code, err := box.Attach("mine", "", map[string][]byte{"/secrets/a/key": []byte("secret ")})
	testenv.Must(t, err)
	const script = `cat "$1/runtime" "$1/data/token" "$2/code" "$2/../theirs/code" /.shelf/theirs/code /secrets/a/key 2>/dev/null; ` +
		`printf %s "$V"; exit 9`
	testenv.Must(t, box.Exec([]string{"/bin/sh", "-c", script, "sh", shown, code.Code}, []string{"V=it's `$x`", "not a name=1"}))
	<-box.Done()
	if got, want := output.String()+" "+box.Exit().String(), "runtime code secret it's `$x` exited with status 9"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAProgramRunsAtALowerPriority(t *testing.T) {
	codeRoot := t.TempDir()
	testenv.Must(t, datadir.MakeReadable(codeRoot))
	runner, err := NewRunner(t.TempDir(), nil)
	testenv.Must(t, err)
	if !runner.Isolated() {
		testenv.Missing(t, "user namespaces")
	}
	niceAt := func(by int) int {
		var output strings.Builder
		box, err := runner.Start(Spec{
			CodeRoot: codeRoot, Nice: by, Output: &output, Limits: Limits{Memory: 64 << 20, Disk: 1 << 20, Processes: 64},
		})
		testenv.Must(t, err)
		defer box.Kill()
		testenv.Eventually(t, func() error {
			session, _ := os.ReadFile(fmt.Sprintf("/proc/%d/autogroup", box.supervisor.Pid))
			if len(session) > 0 && os.Geteuid() == 0 && !strings.HasSuffix(string(session), fmt.Sprintln(" nice", by)) {
				return fmt.Errorf("its session is %s", session)
			}
			return nil
		})
		_, err = box.Attach(".", "", nil)
		testenv.Must(t, err)
		testenv.Must(t, box.Exec([]string{"nice"}, nil))
		<-box.Done()
		nice, err := strconv.Atoi(strings.TrimSpace(output.String()))
		testenv.Must(t, err)
		return nice
	}
	if usual, lower := niceAt(0), niceAt(10); lower != max(usual, 15) {
		t.Errorf("the nice values are %d and %d", usual, lower)
	}
}

// startBox returns a sandbox with 64 MiB of memory and a larger /tmp, in which nothing runs yet.
func startBox(t *testing.T, output io.Writer) *Box {
	t.Helper()
	codeRoot := t.TempDir()
	testenv.Must(t, datadir.MakeReadable(codeRoot))
	runner, err := NewRunner(t.TempDir(), nil)
	testenv.Must(t, err)
	if !runner.Isolated() {
		testenv.Missing(t, "user namespaces")
	}
	box, err := runner.Start(Spec{CodeRoot: codeRoot, Output: output, Limits: Limits{Memory: 64 << 20, Disk: 256 << 20, Processes: 64}})
	testenv.Must(t, err)
	t.Cleanup(box.Kill)
	return box
}

func TestFilesCountAsMemory(t *testing.T) {
	// Those that must be ended wait for it. The others outlast a round of the watchdog.
	for name, tt := range map[string]struct {
		script string
		ended  bool
	}{
		"/tmp":             {"head -c 80M /dev/zero >/tmp/f; sleep 600", true},
		"/dev/shm":         {"head -c 80M /dev/zero >/dev/shm/f; sleep 600", true},
		"a deleted file":   {"exec 3>/tmp/f; rm /tmp/f; head -c 80M /dev/zero >&3; sleep 600", true},
		"within the limit": {"head -c 40M /dev/zero >/tmp/f; sleep 0.6", false},
		"a mapped file counts once": {`head -c 40M /dev/zero >/tmp/f; /usr/bin/python3 -c "
import mmap, time
with open('/tmp/f', 'r+b') as f:
    m = mmap.mmap(f.fileno(), 0)
    sum(m[::4096])
    time.sleep(0.6)"`, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if strings.Contains(tt.script, "python3") {
				testenv.Program(t, "/usr/bin/python3")
			}
			var output strings.Builder
			box := startBox(t, &output)
			_, err := box.Attach(".", "", nil)
			testenv.Must(t, err)
			testenv.Must(t, box.Exec([]string{"/bin/sh", "-c", tt.script}, nil))
			select {
			case <-box.Done():
			case <-time.After(time.Minute):
				t.Fatal("it runs on")
			}
			if exit := box.Exit(); exit.OutOfMemory != tt.ended || exit.Success() == tt.ended {
				t.Errorf("it %s: %s", exit, output.String())
			}
		})
	}
}

func TestAProgramCanBeReplacedAndTerminated(t *testing.T) {
	printed, output := io.Pipe()
	defer printed.Close()
	box := startBox(t, output)
	box.Terminate() // with no program, it does nothing
	testenv.Must(t, box.Exec([]string{"sleep", "600"}, nil))
	testenv.Must(t, box.Reset())
	dir, err := box.Attach(".", "", nil)
	testenv.Must(t, err)
	testenv.Must(t, box.ExecIn(dir.Code, []string{"/bin/sh", "-c", `trap "exit 7" TERM; pwd; sleep 600 & wait`}, nil))
	if line, err := bufio.NewReader(printed).ReadString('\n'); line != dir.Code+"\n" {
		t.Fatalf("it printed %q, %v", line, err)
	}
	box.Terminate()
	<-box.Done()
	if box.Exit().Code != 7 {
		t.Errorf("it %s", box.Exit())
	}
}

func TestSeccompFilter(t *testing.T) {
	encoded, err := seccompFilter()
	testenv.Must(t, err)
	raw := make([]bpf.RawInstruction, len(encoded)/unix.SizeofSockFilter)
	_, err = binary.Decode(encoded, binary.NativeEndian, raw)
	testenv.Must(t, err)
	program, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(program)
	testenv.Must(t, err)

	native := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH]
	for name, tt := range map[string]struct {
		arch, call, argument uint32
		want                 unix.Errno
	}{
		"read":                     {native, unix.SYS_READ, 0, 0},
		"a thread":                 {native, unix.SYS_CLONE, unix.CLONE_VM | unix.CLONE_THREAD, 0},
		"a user namespace":         {native, unix.SYS_CLONE, unix.CLONE_NEWUSER, unix.EPERM},
		"clone3":                   {native, unix.SYS_CLONE3, 0, unix.ENOSYS},
		"ptrace":                   {native, unix.SYS_PTRACE, 0, unix.EPERM},
		"its own limits":           {native, unix.SYS_PRLIMIT64, 0, 0},
		"the supervisor's limits":  {native, unix.SYS_PRLIMIT64, 1, unix.EPERM},
		"an IPv4 socket":           {native, unix.SYS_SOCKET, unix.AF_INET, 0},
		"a socket to a hypervisor": {native, unix.SYS_SOCKET, unix.AF_VSOCK, unix.EAFNOSUPPORT},
		"the x32 ABI":              {native, 0x40000000 | unix.SYS_READ, 0, unix.ENOSYS},
		"the 32-bit ABI":           {unix.AUDIT_ARCH_I386, unix.SYS_READ, 0, unix.ENOSYS},
	} {
		data := make([]byte, 64) // this machine reads words as big-endian
		for offset, value := range map[int]uint32{offsetNumber: tt.call, offsetArch: tt.arch, offsetArg0: tt.argument} {
			binary.BigEndian.PutUint32(data[offset:], value)
		}
		want := unix.SECCOMP_RET_ERRNO | int(tt.want)
		if tt.want == 0 {
			want = unix.SECCOMP_RET_ALLOW
		}
		if got, err := vm.Run(data); got != want || err != nil {
			t.Errorf("%s: got %#x, %v; want %#x", name, got, err, want)
		}
	}
}
