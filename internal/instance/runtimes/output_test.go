package runtimes

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/tenon-faas/tenon/test/testenv"
)

// Each function prints more than a pipe holds, to a reader that is slower than it, and is then killed. What a runtime
// holds back like this is also missing from the log for as long as its instance is paused.
func TestWhatWasPrintedOutlivesTheProcess(t *testing.T) {
	t.Parallel()
	const linesToEachStream = 100
	for language, code := range map[Language]string{
		NodeJS: `module.exports = () => {
			for (let i = 0; i < 100; i++) {
				console.log("x".repeat(1000));
				console.error("x".repeat(1000));
			}
			process.kill(process.pid, "SIGKILL");
		};`,
		Python: `
import os, sys
def main(event):
    for _ in range(100):
        print("x" * 1000)
        print("x" * 1000, file=sys.stderr)
    os.kill(os.getpid(), 9)`,
		Ruby: `def handler
			100.times { [$stdout, $stderr].each { |stream| stream.puts 'x' * 1000 } }
			Process.kill(:KILL, Process.pid)
		end`,
		PHP: `<?php function handler() {
			for ($i = 0; $i < 100; $i++) {
				echo str_repeat("x", 1000), "\n";
				fwrite(STDERR, str_repeat("x", 1000) . "\n");
			}
			exec("kill -9 " . getmypid());
		}`,
	} {
		t.Run(string(language), func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, probeFor(language).program)
			p := newProcess(t)
			testenv.Must(t, syscall.Mkfifo(p.log, 0o600))
			file := filepath.Join(p.dir, language.FileName())
			testenv.Must(t, os.WriteFile(file, []byte(code), 0o644))
			control := p.run(Stock(language).Argv(filepath.Join(runtimesDir, string(language))))
			pipe, err := os.Open(p.log)
			testenv.Must(t, err)
			defer pipe.Close()
			testenv.Must(t, control.Started(t.Context()))
			testenv.Must(t, control.Load(t.Context(), Load{Path: file}))

			var call sync.WaitGroup
			defer call.Wait()
			call.Go(func() { p.get("/") })
			printed, err := io.ReadAll(iotest.OneByteReader(pipe))
			testenv.Must(t, err)
			if lines := bytes.Count(printed, []byte("x\n")); lines != 2*linesToEachStream {
				t.Errorf("%d lines arrived, want %d", lines, 2*linesToEachStream)
			}
		})
	}
}
