package runtimes

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Each script prints what a function could notice, before and after the rehearsal, if the two differ.
func TestARehearsalLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for language, arguments := range map[Language][]string{
		Python: {"-I", "-B", "-c", `
import os, signal, sys
sys.path.insert(0, sys.argv[1])
from tenon_runtime.main import prepare
def state():
    return (os.listdir("/proc/self/fd"), os.listdir("/proc/self/task"), os.getcwd(), sys.path[:], sys.meta_path[:],
            dict(os.environ), signal.getsignal(signal.SIGTERM), signal.set_wakeup_fd(-1), {"main", "samples"} & set(sys.modules))
prepare(rehearse=False)
before = state()
prepare(rehearse=True)
print("same" if state() == before else (before, state()), end="")`},
		Ruby: {"-rjson", "-rlogger", "-rsocket", "-rstringio", "-e", `
require "#{ARGV[0]}/tenon/main"
def state = [Dir.children('/proc/self/fd'), Thread.list, Dir.pwd, $LOAD_PATH.uniq, ENV.to_h, Object.private_instance_methods(false)]
Tenon::Main.prepare(rehearse: false)
before = state
Tenon::Main.prepare(rehearse: true)
print state == before ? 'same' : [before, state]`},
	} {
		t.Run(string(language), func(t *testing.T) {
			t.Parallel()
			program := testenv.Program(t, probeFor(language).program)
			if got := output(t, program, append(arguments, filepath.Join(runtimesDir, string(language)))...); got != "same" {
				t.Error(got)
			}
		})
	}
}

func TestARehearsedPythonEndsItsWorkBeforeItExits(t *testing.T) {
	t.Parallel()
	const serve = `
import sys
sys.path.insert(0, sys.argv[1])
from tenon_runtime.main import prepare, serve
serve(prepare(rehearse=True))`
	const code = `
import atexit, concurrent.futures, signal, threading
told = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: (print("told"), told.set()))
atexit.register(print, "exit hook", end="")
pool = concurrent.futures.ThreadPoolExecutor()
def main(event): pool.submit(lambda: told.wait() and print("work done"))`
	p := newProcess(t)
	file := filepath.Join(p.dir, Python.FileName())
	testenv.Must(t, os.WriteFile(file, []byte(code), 0o644))
	control := p.run([]string{testenv.Program(t, "python3"), "-I", "-u", "-B", "-c", serve, filepath.Join(runtimesDir, "python")})
	testenv.Must(t, control.Started(t.Context()))
	testenv.Must(t, control.Load(t.Context(), Load{Path: file}))
	contains(t, p.get("/"), "status 204")
	testenv.Must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	if err := p.cmd.Wait(); err != nil || p.printed() != "told\nwork done\nexit hook" {
		t.Errorf("it ended with %v, and printed:\n%s", err, p.printed())
	}
}
