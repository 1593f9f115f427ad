package runtimes

import (
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/tenon-faas/tenon/internal/instance/runtimes/goserver"
	"github.com/tenon-faas/tenon/test/testenv"
)

const pythonKeepsAConnection = `
import asyncio
connection = None

async def echo(reader, writer):
    while line := await reader.readline():
        writer.write(line)

async def ask():
    global connection, server
    if connection is None:
        server = await asyncio.start_server(echo, "127.0.0.1", 0)
        connection = await asyncio.open_connection(*server.sockets[0].getsockname())
    connection[1].write(b"pong\n")
    return (await connection[0].readline()).decode().strip()
`

func TestPythonHasOneEventLoop(t *testing.T) {
	t.Parallel()
	needsModule(t, "flask")
	kept := func(name, code string) form {
		return form{name: name, want: has("status 200", "<pong>"), code: pythonKeepsAConnection + code}
	}
	checkForms(t, Python, []form{
		kept("async def", "async def main(event): return await ask()"),
		kept("Flask's form", "import flask\nasync def main(): return flask.request.json and await ask()"),
		kept("a plain wrapper", "def main(event): return ask()"),
		kept("an object", "class Handler:\n async def __call__(self, event): return await ask()\nmain = Handler()"),
		kept("an async generator", "async def main(event): yield await ask()"),
		kept("connected at import", "asyncio.get_event_loop().run_until_complete(ask())\nasync def main(): return await ask()"),
		{name: "on the importing thread", want: has("<[1]>"), code: `
import sqlite3
db = sqlite3.connect(":memory:")
async def main(event): return list(db.execute("select 1").fetchone())`},
		{name: "an error", want: has("status 500"), logged: has("KeyError"), code: "async def main(event): raise KeyError(1)"},
	})
}

func TestThePackagesOwnFrameworkWins(t *testing.T) {
	t.Parallel()
	needsModule(t, "flask")
	checkForms(t, Python, []form{{name: "python", want: has("<pinned>"), archive: tree{
		"main.py":             "import blinker\ndef main(event): return blinker.WHOSE",
		"blinker/__init__.py": "WHOSE = 'pinned'",
	}}})
}

func TestThePackagesOwnDefaultGemWins(t *testing.T) {
	t.Parallel()
	version := output(t, testenv.Program(t, "ruby"), "-e", "print RbConfig::CONFIG['ruby_version']")
	checkForms(t, Ruby, []form{{name: "ruby", want: has("<pinned grüß>"), archive: tree{
		"main.rb": "require 'logger'\ndef handler = \"#{Logger::WHOSE} #{ENV['GREETING']}\"",
		"vendor/bundle/ruby/" + version + "/gems/logger-9.0.0/lib/logger.rb": "class Logger\n" +
			"WHOSE = 'pinned'\ndef initialize(*, **) = nil\nend",
	}}})
}

// Each function starts work that waits for its own handler of SIGTERM, and has a hook for the exit.
func TestBackgroundWorkEndsAfterSIGTERM(t *testing.T) {
	t.Parallel()
	const python = `
import asyncio, atexit, signal, threading, time
told = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: told.set())
atexit.register(print, "exit hook")
`
	// Python runs handlers on the main thread, which a signal that another thread takes does not wake.
	const signalToAnotherThread = python + `
def work():
    told.wait()
    print("work done")
threading.Thread(target=work, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
`
	for name, tt := range map[string]struct {
		language Language
		code     string
	}{
		"a Python thread": {Python, python + `
def work():
    told.wait()
    time.sleep(0.1)
    print("work done")
def main(event): threading.Thread(target=work, daemon=True).start()`},
		"a Python task": {Python, python + `
async def work():
    while not told.is_set():
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.1)
    print("work done")
async def main(event):
    global task
    task = asyncio.create_task(work())`},
		"Python, with the signal taken by another thread":       {Python, signalToAnotherThread + "def main(event): pass"},
		"async Python, with the signal taken by another thread": {Python, signalToAnotherThread + "async def main(event): pass"},
		"Node.js": {NodeJS, `
			process.on("SIGTERM", () => setTimeout(() => console.log("work done"), 100));
			process.on("exit", () => console.log("exit hook"));
			module.exports = () => ({ status: 204 });`},
		"Ruby": {Ruby, `
			trap('TERM') { $told = true }
			at_exit { puts 'exit hook' }
			def handler = Thread.new { sleep 0.01 until $told; sleep 0.1; puts 'work done' } && nil`},
		"PHP": {PHP, `<?php
			pcntl_signal(SIGTERM, function () { echo "work done\n"; });
			register_shutdown_function(function () { echo "exit hook\n"; });
			function handler() { http_response_code(204); }`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if tt.language == PHP && output(t, testenv.Program(t, "php"), "-r", `echo extension_loaded("pcntl");`) == "" {
				testenv.Missing(t, "PHP's extension pcntl")
			}
			p := mustStart(t, tt.language, tt.code)
			contains(t, p.get("/"), "status 204")
			testenv.Must(t, p.cmd.Process.Signal(syscall.SIGTERM))
			p.prints("exit hook")
			if err := p.cmd.Wait(); err != nil || p.printed() != "work done\nexit hook\n" {
				t.Errorf("it ended with %v, and printed:\n%s", err, p.printed())
			}
		})
	}
}

// goFunction is the argument with which the test's binary is a built Go function.
const goFunction = "go-function"

func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != goFunction {
		os.Exit(runTests(m))
	}
	signalled := make(chan os.Signal, 1)
	signal.Notify(signalled, syscall.SIGTERM)
	goserver.Main(map[string]any{"Waits": goWaits, "Prints": goPrints, "Handler": func(http.ResponseWriter, *http.Request) {
		go func() {
			<-signalled
			time.Sleep(100 * time.Millisecond)
			fmt.Println("work done")
		}()
	}})
	os.Exit(0)
}

// startGo runs the test's binary as a Go function.
func startGo(t *testing.T, entrypoint string) *process {
	t.Helper()
	p := newProcess(t)
	p.loadGo(entrypoint)
	return p
}

func (p *process) loadGo(entrypoint string) {
	p.t.Helper()
	self, err := os.Executable()
	testenv.Must(p.t, err)
	control := p.run([]string{self, goFunction})
	testenv.Must(p.t, control.Started(p.ctx))
	testenv.Must(p.t, control.Load(p.ctx, Load{Path: p.dir, Entrypoint: entrypoint}))
}

func TestGoroutinesEndAfterSIGTERM(t *testing.T) {
	t.Parallel()
	p := startGo(t, "")
	contains(t, p.get("/"), "status 200")
	testenv.Must(t, p.cmd.Process.Signal(syscall.SIGTERM))
	if err := p.cmd.Wait(); err != nil || p.printed() != "work done\n" {
		t.Errorf("it ended with %v, and printed:\n%s", err, p.printed())
	}
}

func TestNeedsRestart(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		language Language
		variable string
		want     bool
	}{
		{Python, "TZ", true}, {Python, "PYTHONPATH", true}, {Python, "PYTHONUNBUFFERED", false}, {Python, "NODE_OPTIONS", false},
		{NodeJS, "NODE_OPTIONS", true}, {NodeJS, "NODE_ENV", false}, {NodeJS, "TZX", false}, {PHP, "TZ", true},
		{Ruby, "RUBYOPT", true}, {Ruby, "LC_ALL", true}, {Ruby, "DATABASE_URL", false}, {Go, "TZ", false},
	} {
		if got := tt.language.NeedsRestart(map[string]string{tt.variable: "1"}); got != tt.want {
			t.Errorf("%s in %s: got %v", tt.variable, tt.language, got)
		}
	}
}
