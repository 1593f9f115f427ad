package runtimes

import (
	"strings"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// The work of these functions waits for its release, and then fails.
const (
	pythonWork = `
import asyncio, atexit, concurrent.futures, os, signal, threading, time
from tenon import wait_until
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
signal.signal(signal.SIGTERM, lambda *_: print("told"))
atexit.register(print, "exit hook")
pool = concurrent.futures.ThreadPoolExecutor()

def work():
    while not os.path.exists("released"):
        time.sleep(0.001)
    raise KeyError("work" + " done")

async def async_work():
    while not os.path.exists("released"):
        await asyncio.sleep(0.001)
    work()
`
	rubyWork = `
trap('PIPE', 'SYSTEM_DEFAULT')
trap('TERM') { puts 'told' }
at_exit { puts 'exit hook' }
def work
  sleep 0.001 until File.exist?('released')
  raise 'work done'
end
`
)

type registering struct {
	language Language
	code     string
}

func eachRegistering(t *testing.T, functions []registering, check func(*testing.T, watched)) {
	t.Helper()
	for _, f := range functions {
		t.Run(f.code, func(t *testing.T) {
			t.Parallel()
			check(t, startWatched(t, f.language, map[Language]string{Python: pythonWork, Ruby: rubyWork}[f.language]+f.code))
		})
	}
}

func reportsWorkOfTwoCalls(t *testing.T, w watched) {
	t.Helper()
	contains(t, w.get("/"), "status 20")
	w.reports(`{"pending":true}`)
	if w.printed() != "" {
		t.Errorf("before the release it printed:\n%s", w.printed())
	}
	w.release()
	w.reports(`{"pending":false}`)
	contains(t, w.printed(), "work done")
	contains(t, w.get("/"), "status 20")
	w.reports(`{"pending":true}`)
	w.reports(`{"pending":false}`)
}

func TestPythonAndRubyReportPendingWork(t *testing.T) {
	t.Parallel()
	eachRegistering(t, []registering{
		{Python, "def main(event): wait_until(work); wait_until(work)"},
		{Python, "def main(event): wait_until(async_work())"},
		{Python, "def main(event): wait_until(pool.submit(work))"},
		{Python, "def main(event): wait_until(threading.Thread(target=work))"},
		{Python, "async def register(): wait_until(async_work)\ndef main(event): asyncio.run(register())"},
		{Python, "async def main(event): wait_until(async_work())"},
		{Python, "async def main(event): wait_until(asyncio.create_task(async_work()))"},
		{Ruby, "def handler = Tenon.wait_until { work } && Tenon.wait_until { work } && nil"},
		{Ruby, "def handler = Tenon.wait_until(Thread.new { work }) && nil"},
	}, reportsWorkOfTwoCalls)
}

func TestTheFastAPIFormReportsPendingWork(t *testing.T) {
	needsModule(t, "fastapi")
	t.Setenv("TENON_PYTHON_FORM", "fastapi")
	reportsWorkOfTwoCalls(t, startWatched(t, Python, pythonWork+"def main(request): wait_until(async_work)"))
}

func TestPythonAndRubyReportWorkOfTheLoadAfterIt(t *testing.T) {
	t.Parallel()
	eachRegistering(t, []registering{
		{Python, "wait_until(async_work())\nasync def main(event): pass"},
		{Python, "wait_until(async_work())\ndef main(event): pass"},
		{Ruby, "Tenon.wait_until { work }\ndef handler = nil"},
	}, func(t *testing.T, w watched) {
		w.reports(`{"pending":true}`)
		contains(t, w.get("/"), "status 204")
		w.release()
		w.reports(`{"pending":false}`)
		contains(t, w.printed(), "work done")
	})
}

func TestPythonAndRubyFinishPendingWorkAtSIGTERM(t *testing.T) {
	t.Parallel()
	eachRegistering(t, []registering{
		{Python, "def main(event): wait_until(work)"},
		{Python, "async def main(event): wait_until(work)"},
		{Ruby, "def handler = Tenon.wait_until { work } && nil"},
	}, func(t *testing.T, w watched) {
		testenv.Must(t, w.control.Close()) // so every report fails
		contains(t, w.get("/"), "status 204")
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGTERM))
		w.prints("told")
		w.release()
		w.exitsWith("exit hook\n")
		contains(t, w.printed(), "work done")
	})
}

func TestKilledRubyWorkIsNotPending(t *testing.T) {
	t.Parallel()
	w := startWatched(t, Ruby, "def handler = Tenon.wait_until { sleep }.kill && nil")
	contains(t, w.get("/"), "status 204")
	w.reports(`{"pending":true}`)
	w.reports(`{"pending":false}`)
}

func TestWaitUntilRefusesWhatIsNoWork(t *testing.T) {
	t.Parallel()
	for language, code := range map[Language]string{
		Python: "import tenon\ndef main(event): tenon.wait_until(None)", Ruby: "def handler = Tenon.wait_until(1)",
	} {
		checkForms(t, language, []form{{name: string(language), code: code, want: has("status 500"), logged: has("wait_until takes")}})
	}
}

func TestAFunctionsOwnModuleNamedTenonWins(t *testing.T) {
	t.Parallel()
	for _, file := range []string{"tenon.py", "tenon/__init__.py"} {
		checkForms(t, Python, []form{{name: strings.ReplaceAll(file, "/", " "), want: has("<own>"), archive: tree{
			file: "WHOSE = 'own'", "main.py": "import tenon\ndef main(event): return tenon.WHOSE",
		}}})
	}
}
