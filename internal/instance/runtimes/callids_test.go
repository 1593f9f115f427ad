package runtimes

import (
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	marks "github.com/tenon-faas/tenon/internal/base/output"
	"github.com/tenon-faas/tenon/test/testenv"
)

const parallelCalls = 6

// printer is a function that prints in many ways. Each line has the way, and the id that the function has read from the
// request, as in "print=<id>;". It prints "half=" before it waits, and the rest of that line afterwards. Its last line on
// standard output, "open", has no end. Then it fails with "error=<id>;".
type printer struct {
	name     string
	language Language
	code     string
	// ways are those beside commonWays.
	ways []string
}

var commonWays = []string{"print", "second", "stderr", "logger", "half", "open", "error", "waitUntil", "long"}

const pythonPrinter = `
import asyncio, logging, sys, threading, time
from concurrent.futures import ThreadPoolExecutor
from tenon import wait_until
pool, together = ThreadPoolExecutor(1), threading.Barrier(6)
def fail(text): raise ValueError(text)
def begin(id):
    print(f"print={id};\nsecond={id};")
    print(f"stderr={id};", file=sys.stderr)
    sys.stdout.buffer.write(f"bytes={id};\n".encode())
    logging.warning("logger=%s;", id)
    print(f"long={id};" + "é" * 20000)
    pool.submit(print, f"pool={id};").result()
    thread = threading.Thread(target=fail, args=[f"thread={id};"])
    thread.start()
    thread.join()
    print("half=", end="", flush=True)
def end(id):
    print(f"{id};")
    wait_until(lambda: (time.sleep(0.05), fail(f"waitUntil={id};")))
    print(f"open={id};", end="")
    fail(f"error={id};")
`

var printers = []printer{
	{name: "Python", language: Python, ways: has("bytes", "pool", "thread"), code: pythonPrinter + `
def main(event):
    id = event.headers["X-Fission-Request-ID"]
    begin(id)
    together.wait()
    end(id)`},
	{name: "async Python", language: Python, ways: has("pool", "thread", "task", "executor"), code: pythonPrinter + `
async def stray(id): fail(f"task={id};")
async def main(event):
    id = event.headers["X-Fission-Request-ID"]
    asyncio.create_task(stray(id))
    await asyncio.get_running_loop().run_in_executor(pool, print, f"executor={id};")
    begin(id)
    await asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(1), together.wait)
    end(id)`},
	{name: "Node.js", language: NodeJS, ways: has("bytes", "timer", "rejection", "event"), code: `
		let release, arrived = 0;
		const together = new Promise((resolve) => (release = resolve));
		module.exports = async ({ request, response, waitUntil }) => {
			const id = request.get("X-Fission-Request-ID");
			console.log("print=%s;\nsecond=%s;", id, id);
			process.stderr.write("stderr=" + id + ";\n");
			process.stdout.write(Buffer.from("bytes=" + id + ";\n"));
			console.warn("logger=%s;", id);
			console.log("long=%s;" + "é".repeat(20000), id);
			setTimeout(() => { throw new Error("timer=" + id + ";"); });
			Promise.reject(new Error("rejection=" + id + ";"));
			response.on("finish", () => console.error("event=%s;", id));
			process.stdout.write("half=");
			if (++arrived === 6) release();
			await together;
			console.log("%s;", id);
			waitUntil(new Promise((resolve) => setTimeout(resolve, 50)).then(() => { throw new Error("waitUntil=" + id + ";"); }));
			process.stdout.write("open=" + id + ";");
			throw Object.assign(new Error("error=" + id + ";"), { code: 1 });
		};`},
	{name: "Ruby", language: Ruby, ways: has("inspect", "constant", "thread", "fiber"), code: `
		ARRIVED = Queue.new
		def handler(event, context)
			id = event.headers['X-Fission-Request-ID']
			puts "print=#{id};\nsecond=#{id};"
			warn "stderr=#{id};"
			$stdout << "inspect=#{id};" << "\n"
			STDERR.puts "constant=#{id};"
			context.logger.info("logger=#{id};")
			puts "long=#{id};#{'é' * 20000}"
			Fiber.new { puts "fiber=#{id};" }.resume
			Thread.new { raise "thread=#{id};" }
			print 'half='
			ARRIVED << id
			sleep 0.005 while ARRIVED.size < 6
			puts "#{id};"
			Tenon.wait_until { sleep 0.05; raise "waitUntil=#{id};" }
			print "open=#{id};"
			raise "error=#{id};"
		end`},
	{name: "PHP", language: PHP, ways: has("warning", "child"), code: `<?php
		function handler($event, $context) {
			$id = $event["headers"]["x-fission-request-id"];
			echo "print=$id;\nsecond=$id;\n";
			error_log("stderr=$id;");
			$context["logger"]->info("logger=$id;");
			echo "long=$id;", str_repeat("é", 20000), "\n";
			trigger_error("warning=$id;", E_USER_WARNING);
			proc_close(proc_open(["echo", "child=$id;"], [], $pipes));
			Tenon\waitUntil(fn () => throw new Exception("waitUntil=$id;"));
			return (function () use ($id) {
				echo "half=";
				yield "Other calls have their turns here.";
				yield "And here.";
				echo "$id;\nopen=$id;";
				throw new Exception("error=$id;");
			})();
		}`},
	{name: "Go", language: Go, ways: has("string", "slog", "goroutine")},
}

var goArrived = struct {
	sync.WaitGroup
	sync.Once
}{}

func goPrints(_ http.ResponseWriter, r *http.Request) {
	id := r.Header.Get("X-Fission-Request-ID")
	goArrived.Do(func() { goArrived.Add(parallelCalls) })
	fmt.Printf("print=%s;\nsecond=%s;\n", id, id)
	fmt.Fprintln(os.Stderr, "stderr="+id+";")
	_, _ = io.WriteString(os.Stdout, "string="+id+";\n")
	log.Printf("logger=%s;", id)
	slog.New(slog.NewJSONHandler(os.Stdout, nil)).Info("slog=" + id + ";")
	fmt.Println("long=" + id + ";" + strings.Repeat("é", 20000))
	go func() {
		fmt.Fprintln(os.Stderr, "goroutine="+id+";")
		_ = pprof.Lookup("goroutine").WriteTo(io.Discard, 1) // the profiler reads the labels
	}()
	fmt.Print("half=")
	goArrived.Done()
	goArrived.Wait()
	fmt.Println(id + ";")
	r.Context().Value("tenon.waitUntil").(func(func()))(func() { panic("waitUntil=" + id + ";") })
	fmt.Print("open=" + id + ";")
	panic("error=" + id + ";")
}

// linesByCall returns the whole lines that a process has printed so far.
func (p *process) linesByCall() map[string][]string {
	lines := map[string][]string{}
	for _, name := range []string{p.log, p.errorLog} {
		printed, err := os.ReadFile(name)
		testenv.Must(p.t, err)
		demux := marks.NewDemux(marks.MaxLine, io.Discard, func(id string, line []byte) { lines[id] = append(lines[id], string(line)) })
		_, _ = demux.Write(printed)
	}
	return lines
}

func TestEachLineHasTheIDOfItsCall(t *testing.T) {
	t.Parallel()
	for _, f := range printers {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			p := newProcess(t)
			p.errorLog = p.log + ".errors"
			if f.language == Go {
				p.loadGo("Prints")
			} else {
				testenv.Must(t, p.load(f.language, "", f.code, nil))
			}
			p.client.Timeout = time.Minute
			var ids []string
			var calls sync.WaitGroup
			for i := range parallelCalls {
				id := fmt.Sprintf("call-%d-%%s%s", i, strings.Repeat("~", 30*i))
				ids = append(ids, id)
				calls.Go(func() { p.get("/", "X-Fission-Request-ID", id) })
			}
			calls.Wait()

			var lines map[string][]string
			testenv.Eventually(t, func() error {
				lines = p.linesByCall()
				return missingLines(lines, ids, slices.Concat(commonWays, f.ways))
			})
			for id, own := range lines {
				text := strings.Join(own, "\n")
				if id == "" || strings.Count(text, "=call-") != strings.Count(text, "="+id+";") || strings.Count(text, "é") < 20000 {
					t.Errorf("the call %q has:\n%s", id, strings.ReplaceAll(text, "é", ""))
				}
				for _, foreign := range []string{runtimesDir, "/goserver/", "net/http", "node:internal"} {
					if strings.Contains(text, foreign) {
						t.Errorf("a trace names %s:\n%s", foreign, strings.ReplaceAll(text, "é", ""))
					}
				}
			}
		})
	}
}

func missingLines(lines map[string][]string, ids, ways []string) error {
	for _, id := range ids {
		for _, way := range ways {
			if !slices.ContainsFunc(lines[id], func(line string) bool { return strings.Contains(line, way+"="+id+";") }) {
				return fmt.Errorf("%s has no line %q: %.200q\nNo call has: %.200q", id, way, lines[id], lines[""])
			}
		}
	}
	return nil
}

func TestAPythonTraceBeginsInTheFunction(t *testing.T) {
	t.Parallel()
	for name, head := range map[string]string{"plain": "def main(event):", "async": "async def main(event):", "Flask": "def main():"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := mustStart(t, Python, head+"\n    return 1 / 0")
			contains(t, p.get("/"), "status 500")
			_, trace, _ := strings.Cut(p.printed(), "Traceback (most recent call last):\n")
			if !strings.HasPrefix(trace, `  File "`+p.dir+`/code/main.py", line 2`) || strings.Count(trace, "File ") != 1 {
				t.Errorf("it printed:\n%s", p.printed())
			}
		})
	}
}
