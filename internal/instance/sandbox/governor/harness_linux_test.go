package governor

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(reportVariable) != "" {
		reportOnV2()
		return
	}
	goleak.VerifyTestMain(m)
}

const (
	python = "/usr/bin/python3"
	spin   = "while :; do :; done"
	// echo answers each line of input with the same line.
	echo = "while read -r line; do echo $line; done"
)

// modes returns a way to open each set of cgroups, and to open none.
func modes() map[string]func(*tree) error {
	return map[string]func(*tree) error{
		"no cgroups": func(*tree) error { return nil },
		"v1":         (*tree).addV1,
		"v2":         func(t *tree) error { return t.add(openV2(false)) },
		"all":        func(t *tree) error { return t.open(false) },
		"container":  func(t *tree) error { return t.open(true) },
	}
}

// inEachMode leaves out the modes that cannot be had, since no machine has them all.
func inEachMode(t *testing.T, test func(t *testing.T, g *Governor)) {
	t.Parallel()
	for name, open := range modes() {
		var cgroups tree
		if err := open(&cgroups); err != nil {
			cgroups.close()
			t.Logf("not run with %s: %v", name, err)
			continue
		}
		g := newGovernor(cgroups)
		t.Cleanup(g.Close)
		t.Run(name, func(t *testing.T) { test(t, g) })
	}
}

// box is a sandbox in the launcher's shape: process 1 is a cat, and the program is a shell script.
type box struct {
	*Group
	init, program int
	input         io.Writer
	output        *bufio.Reader
	outOfMemory   chan struct{}
	// kill ends the processes, and does not tell the group.
	kill func()
}

// startBox returns a sandbox with 64 MiB of memory.
func startBox(t testing.TB, g *Governor, tenant string, script string) *box {
	t.Helper()
	group, err := g.Open(tenant, 64*mebibyte)
	testenv.Must(t, err)
	const launch = `mount -t proc proc /proc && mount -t tmpfs tmpfs /tmp || exit
		exec 3<&0
		(for file; do echo 0 >$file || exit; done; echo joined; read -r go; exec sh -c "$0") <&3 &
		exec env --ignore-signal=CHLD cat <&4 >/dev/null`
	lifeline, held, err := os.Pipe()
	testenv.Must(t, err)
	defer lifeline.Close()
	cmd := exec.Command("sh", append([]string{"-c", launch, script}, group.JoinFiles()...)...)
	cmd.ExtraFiles, cmd.Stderr = []*os.File{nil, lifeline}, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	input, err := cmd.StdinPipe()
	testenv.Must(t, err)
	output, err := cmd.StdoutPipe()
	testenv.Must(t, err)
	if err := cmd.Start(); err != nil {
		testenv.Missing(t, "user namespaces: "+err.Error())
	}
	b := &box{Group: group, init: cmd.Process.Pid, input: input, output: bufio.NewReader(output), outOfMemory: make(chan struct{})}
	b.kill = sync.OnceFunc(func() {
		_ = held.Close()
		_ = cmd.Wait()
	})
	t.Cleanup(b.end)
	b.expect(t, "joined")
	b.program = childrenOf(b.init)[0]
	testenv.Must(t, group.Watch(b.init, b.program, func() { close(b.outOfMemory) }))
	b.send(t, "go")
	return b
}

func (b *box) end() {
	b.Stop()
	b.kill()
	b.Close()
}

func (b *box) send(t testing.TB, line string) {
	t.Helper()
	_, err := fmt.Fprintln(b.input, line)
	testenv.Must(t, err)
}

func (b *box) expect(t testing.TB, want string) {
	t.Helper()
	if line, err := b.output.ReadString('\n'); strings.TrimSpace(line) != want {
		t.Fatalf("the program printed %q, %v; want %q", line, err, want)
	}
}

// trueCPU reads the clocks of the live processes, apart from the group's meter.
func (b *box) trueCPU() (sum time.Duration) {
	for _, pid := range (&processes{init: b.init, program: b.program}).hostPids(maxClocks) {
		used, _ := readClock(pid)
		sum += used
	}
	return sum
}

func (b *box) awaitCPU(t testing.TB, more time.Duration) {
	t.Helper()
	want := b.trueCPU() + more
	until(t, "the program has run", func() bool { return b.trueCPU() >= want })
}

// awaitHalt returns once no process can run.
func (b *box) awaitHalt(t testing.TB) {
	t.Helper()
	until(t, "all processes are halted", func() bool {
		if freezer := b.governor.tree.freezer; freezer != nil {
			events, _ := os.ReadFile(freezer.dir(b.place.path) + "/cgroup.events")
			return strings.Contains(string(events), "frozen 1")
		}
		for _, pid := range (&processes{init: b.init, program: b.program}).hostPids(maxClocks) {
			if stat, _ := os.ReadFile(fmt.Sprint("/proc/", pid, "/stat")); !strings.Contains(string(stat), ") T ") {
				return false
			}
		}
		return true
	})
}

func until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testenv.Eventually(t, func() error {
		if !holds() {
			return errors.New("waiting until " + what)
		}
		return nil
	})
}

func pythonScript(t testing.TB, source string) string {
	return "exec " + testenv.Program(t, python) + " -uSc '" + source + "'"
}
