package sandbox

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/test/testenv"
)

const (
	python = "/usr/bin/python3"
	// inPodVariable is set for a test binary that runs in an imitation of a pod with a user namespace.
	inPodVariable = "SANDBOX_TEST_IN_POD"
)

func newContainerRunner(t *testing.T) *Runner {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("a worker is its container's root")
	}
	runner, err := NewContainerRunner(t.TempDir(), nil)
	testenv.Must(t, err)
	t.Cleanup(runner.Close)
	if !runner.Isolated() {
		testenv.Missing(t, "user namespaces: "+strings.Join(runner.Missing(), "; "))
	}
	return runner
}

func needMemoryCgroups(t *testing.T, runner *Runner) {
	t.Helper()
	if missing := strings.Join(runner.Missing(), "; "); strings.Contains(missing, "no cgroups for memory") {
		t.Skip(missing)
	}
}

func pythonProgram(t *testing.T, source string) Program {
	t.Helper()
	return Program{Argv: []string{testenv.Program(t, python), "-uISc", source}}
}

// startUntilLine starts a program, and returns once it has printed a line.
func startUntilLine(t *testing.T, runner *Runner, program Program) (box *Box, line string) {
	t.Helper()
	printed, output := io.Pipe()
	box = startBox(t, runner, Spec{Output: output})
	defer printed.Close()
	go func() {
		<-box.Done()
		_ = output.Close()
	}()
	testenv.Must(t, box.Exec(program))
	line, _ = bufio.NewReader(printed).ReadString('\n')
	return box, strings.TrimSpace(line)
}

func awaitEnd(t *testing.T, box *Box) {
	t.Helper()
	select {
	case <-box.Done():
	case <-time.After(2 * time.Minute):
		t.Fatal("it runs on")
	}
}

func TestInAContainerASandboxSeesNothingOfIt(t *testing.T) {
	runner := newContainerRunner(t)
	runner.ResolverLines = "search svc.example\n"
	var output strings.Builder
	box := startBox(t, runner, Spec{Output: &output})
	testenv.Must(t, box.Exec(script(`
		echo /dev/*; echo /sys/* /sys/fs/*; echo /var/* /var/cache/*; ls -d /run /root /home /opt 2>/dev/null
		grep -v ':/$' /proc/self/cgroup; grep ^Cap /proc/self/status | grep -v 0000000000000000
		echo /proc/[0-9]*
		touch /usr/x /etc/x /sys/x 2>&1 | grep -c Read-only; tail -n 1 /etc/resolv.conf`)))
	awaitEnd(t, box)
	testenv.Equal(t, "what it sees", output.String(),
		"/dev/fd /dev/full /dev/null /dev/random /dev/shm /dev/stderr /dev/stdin /dev/stdout /dev/urandom /dev/zero\n"+
			"/sys/fs /sys/fs/cgroup\n/var/cache /var/cache/tenon\n/proc/1 /proc/2\n3\nsearch svc.example\n")
}

func TestInAContainerEachSandboxIsAUserOfItsOwn(t *testing.T) {
	runner := newContainerRunner(t)
	var seen []string
	for range 3 {
		_, mapping := startUntilLine(t, runner, script("cat /proc/self/uid_map; exec sleep 600"))
		user := strings.Fields(mapping)[1]
		if slices.Contains(seen, user) || user == "0" || user == fmt.Sprint(nobody) {
			t.Errorf("after %v, a sandbox is the user %s", seen, user)
		}
		seen = append(seen, user)
	}
}

func TestAnIDIsNotHandedOutTwice(t *testing.T) {
	ids := newHostIDs(100, 2)
	first, _, err := ids.take()
	testenv.Must(t, err)
	for range 3 {
		id, release, err := ids.take()
		testenv.Must(t, err)
		testenv.Equal(t, "the other ID", id, 201-first)
		if _, _, err := ids.take(); err == nil {
			t.Error("a third ID was handed out")
		}
		release()
	}
}

// Each of these is limited for a user, or for the whole machine.
func TestInAContainerASandboxUsesUpNothingOfAnother(t *testing.T) {
	const take = `
import ctypes, os, signal, time
libc = ctypes.CDLL(None)
def count(step):
    n = 0
    while n < 100000 and step(): n += 1
    return n
def fork():
    try: return os.fork() or os.execv("/bin/sleep", ["sleep", "600"])
    except OSError: return False
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
print(count(lambda: libc.sigqueue(os.getpid(), signal.SIGRTMIN, 0) == 0), count(lambda: libc.inotify_init1(0) > 0),
      count(lambda: libc.inotify_init() > 0), count(lambda: libc.unshare(0x10000000) == 0), count(fork) > 50,
      count(lambda: libc.dup(0) > 0) > 4000)
time.sleep(600)`
	runner := newContainerRunner(t)
	for range 2 {
		_, taken := startUntilLine(t, runner, pythonProgram(t, take))
		testenv.Equal(t, "signals, inotify twice, namespaces, processes, descriptors", taken, "512 0 0 0 True True")
	}
}

func TestInAContainerTheKernelsMemoryCounts(t *testing.T) {
	runner := newContainerRunner(t)
	const fillSockets = `
import _socket, time
held = []
for _ in range(%d):
    held.append(_socket.socketpair())
    for end in held[-1]: end.send(bytes(128 << 10))
print("held")
time.sleep(600)`
	within, _ := startUntilLine(t, runner, pythonProgram(t, fmt.Sprintf(fillSockets, 112)))
	testenv.Eventually(t, func() error {
		if within.Memory() < 28<<20 {
			return fmt.Errorf("28 MiB in sockets count as %d bytes", within.Memory())
		}
		return nil
	})
	over, _ := startUntilLine(t, runner, pythonProgram(t, fmt.Sprintf(fillSockets, 800)))
	awaitEnd(t, over)
	testenv.Equal(t, "it "+over.Exit().String()+", for memory", over.Exit().OutOfMemory, true)
	select {
	case <-within.Done():
		t.Errorf("its neighbour %s", within.Exit())
	default:
	}
}

func TestInAContainerSandboxesCannotOutgrowItTogether(t *testing.T) {
	runner := newContainerRunner(t)
	needMemoryCgroups(t, runner)
	small, _ := startUntilLine(t, runner, script("echo; exec sleep 600"))
	grow := pythonProgram(t, "import time; held = b'x' * (45 << 20); print('held'); time.sleep(600)")
	testenv.Must(t, runner.LimitGrowth(30<<20))
	large, line := startUntilLine(t, runner, grow)
	testenv.Equal(t, "what it printed past the limit of all", line, "")
	awaitEnd(t, large)
	testenv.Equal(t, "how it ended", large.Exit().String(),
		"was ended by a signal: killed, because its worker was running out of memory")
	testenv.Must(t, runner.LimitGrowth(100<<20))
	_, line = startUntilLine(t, runner, grow)
	testenv.Equal(t, "what it printed within the limit", line, "held")
	select {
	case <-small.Done():
		t.Errorf("the small one %s", small.Exit())
	default:
	}
}

// The tests of a container run again as the root of 65,536 IDs, who owns no cgroup.
func TestInAPodWithAUserNamespace(t *testing.T) {
	if mapping, _ := os.ReadFile("/proc/self/uid_map"); os.Geteuid() != 0 || !strings.Contains(string(mapping), "4294967295") {
		t.Skip("only the machine's root can map that many IDs")
	}
	dir, err := os.MkdirTemp("", "pod")
	testenv.Must(t, err)
	defer os.RemoveAll(dir)
	testenv.Must(t, datadir.MakeReadable(dir))
	const firstID = 2_000_000_000
	testenv.Must(t, os.Chown(dir, firstID, firstID))
	ids := []syscall.SysProcIDMap{{HostID: firstID, Size: 1 << 16}}
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.run=^TestInAContainer")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "TMPDIR="+dir, "GOCOVERDIR="+dir, inPodVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{},
	}
	output, err := cmd.CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: TestInAContainerEachSandboxIsAUserOfItsOwn") {
		t.Errorf("%v: %s", err, output)
	}
}
