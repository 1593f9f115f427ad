package runtimes

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tenon-faas/tenon/test/testenv"
)

// watched is a runtime whose descriptor 4 the test reads line by line.
type watched struct {
	*process
	control net.Conn
	lines   *bufio.Scanner
}

func startWatched(t *testing.T, language Language, code string) watched {
	t.Helper()
	testenv.Program(t, probeFor(language).program)
	p := newProcess(t)
	file := filepath.Join(p.dir, language.FileName())
	testenv.Must(t, os.WriteFile(file, []byte(code), 0o644))
	control := p.run(Stock(language).Argv(filepath.Join(runtimesDir, string(language)))).conn
	t.Cleanup(func() { _ = control.Close() })
	w := watched{process: p, control: control, lines: bufio.NewScanner(control)}
	w.reports("{}")
	testenv.Must(t, json.NewEncoder(control).Encode(Load{Path: file}))
	w.reports("{}")
	return w
}

func (w watched) reports(want string) {
	w.t.Helper()
	if !w.lines.Scan() || w.lines.Text() != want {
		w.t.Fatalf("descriptor 4 has %q, want %s\n%s", w.lines.Text(), want, w.printed())
	}
}

// release lets the work of afterRelease finish.
func (w watched) release() {
	testenv.Must(w.t, os.WriteFile(filepath.Join(w.dir, "released"), nil, 0o644))
}

func (w watched) exitsWith(want string) {
	w.t.Helper()
	if err := w.cmd.Wait(); err != nil || !strings.HasSuffix(w.printed(), want) {
		w.t.Errorf("it ended with %v, and printed:\n%s", err, w.printed())
	}
}

const (
	// The timers of this work do not keep Node.js alive by themselves.
	nodeAfterRelease = `
		process.on("SIGTERM", () => console.log("told"));
		process.on("exit", () => console.log("exit hook"));
		async function work() {
			while (!require("fs").existsSync("released")) await new Promise((done) => setTimeout(done, 1).unref());
			waitUntil(async () => console.log("work done"));
		}`
	phpAfterRelease = `<?php
		set_error_handler(function ($level, $message) { throw new Exception($message); });
		function work() {
			while (!file_exists("released")) usleep(1000);
			Tenon\waitUntil(fn () => print("work done\n"));
		}
		function hooks() {
			pcntl_signal(SIGTERM, fn () => print("told\n"));
			register_shutdown_function(fn () => print("exit hook\n"));
		}`
	nodeWaits = nodeAfterRelease + `
		module.exports = (context) => { context.waitUntil(Promise.reject(new Error("lost"))); waitUntil(work()); return "answered"; };`
	phpRegisters = `Tenon\waitUntil(fn () => throw new Exception("lost")); Tenon\waitUntil("work");`
	phpWaits     = phpAfterRelease + `hooks(); function handler() {` + phpRegisters + `return "answered"; }`
)

func needsPcntl(t *testing.T, language Language) {
	t.Helper()
	if language == PHP && output(t, testenv.Program(t, "php"), "-r", `echo extension_loaded("pcntl");`) == "" {
		testenv.Missing(t, "PHP's extension pcntl")
	}
}

func eachWatched(t *testing.T, code map[Language]string, check func(*testing.T, watched)) {
	t.Helper()
	for language, source := range code {
		t.Run(string(language), func(t *testing.T) {
			t.Parallel()
			needsPcntl(t, language)
			check(t, startWatched(t, language, source))
		})
	}
}

func TestNodeAndPHPReportPendingWork(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, w watched) {
		contains(t, w.get("/"), "<answered>")
		w.reports(`{"pending":true}`)
		w.release()
		w.reports(`{"pending":false}`)
		contains(t, w.printed(), "lost", "work done")
		contains(t, w.get("/"), "<answered>")
		w.reports(`{"pending":true}`)
		w.reports(`{"pending":false}`)
	}
	eachWatched(t, map[Language]string{NodeJS: nodeWaits, PHP: phpWaits}, check)
	eachWatched(t, map[Language]string{PHP: phpAfterRelease + phpRegisters + `echo "answered";`}, check)
}

func TestNodeAndPHPReportWorkOfTheLoadAfterIt(t *testing.T) {
	t.Parallel()
	eachWatched(t, map[Language]string{
		NodeJS: nodeAfterRelease + `waitUntil(work); module.exports = () => "";`,
		PHP:    phpAfterRelease + `Tenon\waitUntil("work"); function handler() {}`,
	}, func(t *testing.T, w watched) {
		w.reports(`{"pending":true}`)
		w.release()
		w.reports(`{"pending":false}`)
		contains(t, w.printed(), "work done")
	})
}

func TestNodeAndPHPFinishPendingWorkAtSIGTERM(t *testing.T) {
	t.Parallel()
	eachWatched(t, map[Language]string{NodeJS: nodeWaits, PHP: phpWaits}, func(t *testing.T, w watched) {
		testenv.Must(t, w.control.Close()) // so every report fails
		contains(t, w.get("/"), "<answered>")
		w.prints("lost")
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGTERM))
		w.prints("told")
		w.release()
		w.exitsWith("told\nwork done\nexit hook\n")
	})
}

func TestNodeAndPHPGiveUpOnEndlessWorkAtSIGTERM(t *testing.T) {
	t.Parallel()
	eachWatched(t, map[Language]string{NodeJS: nodeWaits, PHP: phpWaits}, func(t *testing.T, w watched) {
		contains(t, w.get("/"), "<answered>")
		w.prints("lost")
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGTERM))
		w.exitsWith("told\nexit hook\n")
	})
}

// shows waits until a file of the process in /proc matches a pattern.
func (w watched) shows(file, pattern string) {
	w.t.Helper()
	path := fmt.Sprintf("/proc/%d/%s", w.cmd.Process.Pid, file)
	if _, err := os.ReadFile(path); err != nil {
		testenv.Missing(w.t, "/proc/PID/"+file)
	}
	testenv.Eventually(w.t, func() error {
		if text, _ := os.ReadFile(path); !regexp.MustCompile(pattern).Match(text) {
			return fmt.Errorf("%s has %s", path, text)
		}
		return nil
	})
}

func TestNodeAndPHPGoOnAfterAPause(t *testing.T) {
	t.Parallel()
	eachWatched(t, map[Language]string{
		NodeJS: nodeAfterRelease + `process.on("SIGCONT", () => console.log("resumed")); module.exports = () => "answered";`,
		PHP:    phpAfterRelease + `hooks(); pcntl_signal(SIGCONT, fn () => print("resumed\n")); function handler() { return "answered"; }`,
	}, func(t *testing.T, w watched) {
		contains(t, w.get("/"), "<answered>")
		w.shows("status", `State:\s+S`)
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGSTOP))
		w.shows("status", `State:\s+T`)
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGCONT))
		w.prints("resumed")
		contains(t, w.get("/"), "<answered>")
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGTERM))
		w.exitsWith("resumed\ntold\nexit hook\n")
	})
}

func TestAnIdlePHPWaitsWithNoTimeout(t *testing.T) {
	t.Parallel()
	eachWatched(t, map[Language]string{PHP: phpAfterRelease + `hooks(); function handler() {}`}, func(t *testing.T, w watched) {
		contains(t, w.get("/"), "status 200")
		w.shows("syscall", `^\d+( 0x\w+){4} 0x0 `) // the fifth argument of select is its timeout
		testenv.Must(t, w.cmd.Process.Signal(syscall.SIGTERM))
		w.exitsWith("told\nexit hook\n")
	})
}
