package sandbox

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenon-faas/tenon/internal/base/datadir"
	"github.com/tenon-faas/tenon/test/testenv"
)

func TestMain(m *testing.M) {
	if os.Getenv(inPodVariable) != "" && os.Getpid() == 1 {
		if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
			panic(err)
		}
	}
	goleak.VerifyTestMain(m)
}

var smallLimits = Limits{Memory: 64 << 20, Disk: 256 << 20, Processes: 64}

func newRunner(t *testing.T, hidden ...string) *Runner {
	t.Helper()
	runner, err := NewRunner(t.TempDir(), hidden)
	testenv.Must(t, err)
	t.Cleanup(runner.Close)
	if !runner.Isolated() {
		testenv.Missing(t, "user namespaces")
	}
	return runner
}

// startBox returns a sandbox with 64 MiB of memory and a larger /tmp, in which nothing runs yet.
func startBox(t *testing.T, runner *Runner, spec Spec) *Box {
	t.Helper()
	if spec.CodeRoot == "" {
		spec.CodeRoot = t.TempDir()
		testenv.Must(t, datadir.MakeReadable(spec.CodeRoot))
	}
	spec.Limits = smallLimits
	box, err := runner.Start(spec)
	testenv.Must(t, err)
	t.Cleanup(box.Kill)
	return box
}

func script(text string, args ...string) Program {
	return Program{Argv: append([]string{"/bin/sh", "-c", text, "sh"}, args...)}
}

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
	testenv.Must(t, os.Symlink("../theirs", codeRoot+"/mine/link"))

	var output strings.Builder
	box := startBox(t, newRunner(t, shown+"/data"), Spec{ReadOnly: []string{shown}, CodeRoot: codeRoot, Output: &output})
	for _, outside := range []string{"../elsewhere", "mine/link"} {
		if _, err := box.Attach(outside, "", nil); err == nil {
			t.Errorf("%s was attached", outside)
		}
	}
	code, err := box.Attach("mine", "", map[string][]byte{"/secrets/a/key": []byte("secret ")})
	testenv.Must(t, err)
	program := script(`cat "$1/runtime" "$1/data/token" "$2/code" "$2/../theirs/code" "$2/link/code" /secrets/a/key 2>/dev/null; `+
		`{ echo x >/secrets/a/new; } 2>/dev/null && echo written; printf %s "$V"; exit 9`, shown, code.Code)
	program.Env = []string{"V=it's `$x`", "not a name=1"}
	testenv.Must(t, box.Exec(program))
	<-box.Done()
	if got, want := output.String()+" "+box.Exit().String(), "runtime code secret it's `$x` exited with status 9"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSandboxesOfOneViewShareNoFiles(t *testing.T) {
	runner := newRunner(t)
	first := startBox(t, runner, Spec{Output: io.Discard})
	_, err := first.Attach(".", "", map[string][]byte{"/secrets/a/key": nil, "/configs/a/key": nil})
	testenv.Must(t, err)
	testenv.Must(t, first.Exec(script("echo x >/tmp/file")))
	<-first.Done()

	var output strings.Builder
	second := startBox(t, runner, Spec{Output: &output})
	testenv.Must(t, second.Exec(script("find /secrets /configs /tmp /userfunc/deployarchive -mindepth 1")))
	<-second.Done()
	if !first.Exit().Success() || !second.Exit().Success() || output.Len() > 0 {
		t.Errorf("the first %s; the second %s, and found %q", first.Exit(), second.Exit(), output.String())
	}
}

func TestAFileThatIsReplacedOnTheHostIsShownAnew(t *testing.T) {
	runner, dir := newRunner(t), t.TempDir()
	for _, version := range []string{"old", "new"} {
		testenv.Must(t, os.WriteFile(dir+"/next", []byte(version), 0o644))
		testenv.Must(t, datadir.MakeReadable(dir))
		testenv.Must(t, os.Rename(dir+"/next", dir+"/interpreter"))
		var output strings.Builder
		box := startBox(t, runner, Spec{ReadOnly: []string{dir + "/interpreter"}, Output: &output})
		testenv.Must(t, box.Exec(script(`cat "$1"`, dir+"/interpreter")))
		<-box.Done()
		if output.String() != version {
			t.Errorf("got %q, want %q", output.String(), version)
		}
	}
}

func TestAProgramRunsAtALowerPriority(t *testing.T) {
	runner := newRunner(t)
	niceAt := func(by int) int {
		var output strings.Builder
		box := startBox(t, runner, Spec{Nice: by, Output: &output})
		testenv.Must(t, box.Exec(script("nice")))
		<-box.Done()
		nice, err := strconv.Atoi(strings.TrimSpace(output.String()))
		testenv.Must(t, err)
		return nice
	}
	if usual, lower := niceAt(0), niceAt(5); usual < 10 || lower != max(usual, 15) {
		t.Errorf("the nice values are %d and %d", usual, lower)
	}
}

func TestAProgramThatCannotRunIsAtFault(t *testing.T) {
	box := startBox(t, newRunner(t), Spec{Output: io.Discard})
	for want, program := range map[string]Program{
		"cannot run /etc/passwd: permission denied":  {Argv: []string{"/etc/passwd"}},
		"cannot run /bin/sh: argument list too long": {Argv: []string{"/bin/sh"}, Env: []string{"V=" + strings.Repeat("x", 1<<20)}},
		"the variable V has a zero byte":             {Argv: []string{"/bin/sh"}, Env: []string{"V=\x00"}},
	} {
		err := box.Exec(program)
		if _, ok := errors.AsType[*ProgramError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a ProgramError with %q", err, want)
		}
	}
}

func TestOrphansAreReapedAndTheFirstProcessIsOutOfReach(t *testing.T) {
	var output strings.Builder
	box := startBox(t, newRunner(t), Spec{Output: &output})
	// More orphans than the sandbox may have processes.
	testenv.Must(t, box.Exec(script(`for i in $(seq 100); do (true &) || exit; done
		kill -9 1; kill -STOP 1; kill -9 -1; renice -n 19 -p 1; cat /proc/1/environ /proc/1/fd/0; ls /proc/1/root
		grep -c . /proc/1/cmdline`)))
	<-box.Done()
	if got := output.String(); strings.Count(got, "Permission denied")+strings.Count(got, "not permitted") < 4 || !box.Exit().Success() {
		t.Errorf("it %s: %s", box.Exit(), got)
	}
}

func TestFilesCountAsMemory(t *testing.T) {
	// Those that must be ended wait for it. The others outlast a round of the governor.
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
			box := startBox(t, newRunner(t), Spec{Output: &output})
			_, err := box.Attach(".", "", nil)
			testenv.Must(t, err)
			testenv.Must(t, box.Exec(script(tt.script)))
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
	box := startBox(t, newRunner(t), Spec{Output: output})
	box.Terminate() // with no program, it does nothing
	testenv.Must(t, box.Exec(script("exec sleep 600")))
	testenv.Must(t, box.Reset())
	dir, err := box.Attach(".", "", nil)
	testenv.Must(t, err)
	program := script(`trap "exit 7" TERM; pwd; sleep 600 & wait`)
	program.Dir = dir.Code
	testenv.Must(t, box.Exec(program))
	if line, err := bufio.NewReader(printed).ReadString('\n'); line != dir.Code+"\n" {
		t.Fatalf("it printed %q, %v", line, err)
	}
	box.Terminate()
	<-box.Done()
	if box.Exit().Code != 7 {
		t.Errorf("it %s", box.Exit())
	}
}

func TestSandboxesOutliveTheirLauncher(t *testing.T) {
	runner := newRunner(t)
	printed, output := io.Pipe()
	defer printed.Close()
	lines := bufio.NewReader(printed)
	running, empty := startBox(t, runner, Spec{Output: output}), startBox(t, runner, Spec{Output: io.Discard})
	testenv.Must(t, running.Exec(script(`trap "echo alive; exit" TERM; echo started; sleep 600 & wait`)))
	_, err := lines.ReadString('\n')
	testenv.Must(t, err)

	testenv.Must(t, runner.launchers.last.cmd.Process.Kill())
	if _, err := empty.Attach(".", "", nil); !errors.Is(err, ErrLauncherGone) {
		t.Errorf("a sandbox of the old launcher was given code: %v", err)
	}
	if err := empty.Exec(script("exit 3")); !errors.Is(err, ErrLauncherGone) {
		t.Errorf("a sandbox of the old launcher was given a program: %v", err)
	}
	next := startBox(t, runner, Spec{Output: io.Discard})
	testenv.Must(t, next.Exec(script("exit 3")))
	<-next.Done()
	if next.Exit().Code != 3 {
		t.Errorf("a program of the next launcher %s", next.Exit())
	}
	running.Terminate()
	if line, err := lines.ReadString('\n'); line != "alive\n" {
		t.Errorf("it printed %q, %v", line, err)
	}
	<-running.Done()
	if !running.Exit().Unknown {
		t.Errorf("it %s, which nobody can know", running.Exit())
	}
}
